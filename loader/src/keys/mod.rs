//! Idempotency keys: one for each write to a file, first claimed and then done. They only save work. The ledger
//! outranks them, so a store may lose any key, and one that is down answers that every key is free.

mod memory;
mod redis;

use std::time::Duration;

use async_trait::async_trait;

pub use self::memory::MemoryKeys;
pub use self::redis::RedisKeys;

/// A decoder renews its claims several times within this.
const CLAIM_LASTS: Duration = Duration::from_secs(10);
/// Event Grid repeats an event for up to a day, though nearly always within minutes.
const DONE_LASTS: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyState {
    #[default]
    Free,
    /// By another holder.
    Claimed,
    Done,
}

#[async_trait]
pub trait Keys: Send + Sync {
    /// Gives `holder` each key that is free or its own, and tells how each was found.
    async fn claim(&self, keys: &[String], holder: &str) -> Vec<KeyState>;
    /// Frees those that `holder` has claimed.
    async fn release(&self, keys: &[String], holder: &str);
    async fn finish(&self, keys: &[String]);
    /// Frees those that are done, and tells how each was found.
    async fn undo(&self, keys: &[String]) -> Vec<KeyState>;
}
