//! What every role's asynchronous work shares: one way to retry, and one way to run in the background.

mod background;
mod retry;

pub use self::background::{panic_message, panics, spawn, supervised};
pub use self::retry::{Backoff, Retries};
