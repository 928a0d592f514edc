//! Receives the clouds' notifications of changed files. A notification is only a hint that a path may have changed,
//! and a URL in one is never requested.

mod bearer;
mod dispatch;
#[cfg(feature = "event-hubs")]
mod kafka;
mod listen;
mod notification;
mod webhook;

pub use self::webhook::{Hook, Hooks, webhook};
