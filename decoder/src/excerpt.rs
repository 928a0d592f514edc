//! Quotes values in messages.

use std::cell::Cell;

thread_local! {
    /// Messages are made all over the readers, and a flag that had to be passed to each could be forgotten.
    static IS_WITHHOLDING: Cell<bool> = const { Cell::new(false) };
}

/// The most of a value that a message shows.
const EXCERPT_BYTES: usize = 80;

/// A value for a message to show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Example {
    pub line: u64,
    /// The value, quoted by [`excerpt`].
    pub text: String,
}

impl Example {
    pub fn new(line: u64, text: &str) -> Self {
        Self { line, text: excerpt(text) }
    }

    /// The value itself, unless it was withheld, or quoting may have changed it.
    pub fn value(&self) -> Option<&str> {
        self.text.strip_prefix('`')?.strip_suffix('`').filter(|text| !text.contains(['\'', '…']))
    }
}

/// A value for a message, unless this thread is [withholding] them.
pub fn excerpt(text: &str) -> String {
    if is_withholding() { "a withheld value".to_owned() } else { quoted(text) }
}

pub fn is_withholding() -> bool {
    IS_WITHHOLDING.get()
}

/// With `withholds`, no message that `work` makes shows a value. That goes for every column, since a masked value
/// turns up in another one as soon as a row has a cell too few.
pub fn withholding<T>(withholds: bool, work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_WITHHOLDING.set(self.0);
        }
    }
    let _restore = Restore(IS_WITHHOLDING.replace(withholds));
    work()
}

/// The start of a name, between backticks.
pub fn quoted(text: &str) -> String {
    let text = text.trim();
    let kept = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    format!("`{}{}`", kept.replace('`', "'"), if kept.len() < text.len() { "…" } else { "" })
}
