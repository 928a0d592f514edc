//! Writes to a terminal without breaking a progress bar, and without letting users' text control it.

use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;

/// Bars that are added here are cleared before each message, and drawn again after it.
pub static PROGRESS_BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Standard error, shared with [`PROGRESS_BARS`].
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        PROGRESS_BARS.suspend(|| io::stderr().write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Spells out control characters, so that a file's name or content cannot start a line or send an escape code.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
