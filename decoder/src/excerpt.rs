//! Quotes values in messages.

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
}

/// The start of the text, between backticks.
pub fn excerpt(text: &str) -> String {
    let text = text.trim();
    let kept = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    format!("`{}{}`", kept.replace('`', "'"), if kept.len() < text.len() { "…" } else { "" })
}
