//! Messages on standard error: in a compiler's style for commands, and as lines of text or JSON for servers.

mod command;
mod json;
mod setup;
mod terminal;

pub use self::setup::{LogFormat, Style, fault, start};
pub use self::terminal::{PROGRESS_BARS, escape_controls};
