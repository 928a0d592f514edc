//! The idempotency keys of a single process.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use async_trait::async_trait;

use super::idempotency::{CLAIM_LIFETIME, DONE_LIFETIME, IdempotencyKeys, KeyState};

/// Past this many, the keys that are done are forgotten, so that memory does not grow with the backlog.
const MAX_KEYS: usize = 50_000;

struct Entry {
    /// `None` once the key is done.
    holder: Option<String>,
    expires_at: Instant,
}

type Entries = HashMap<String, Entry>;

#[derive(Default)]
pub struct MemoryKeys(Mutex<Entries>);

impl MemoryKeys {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The key's state as `asker` sees it, to whom its own claim is free.
fn state(entries: &Entries, key: &str, asker: Option<&str>) -> KeyState {
    let Some(entry) = entries.get(key).filter(|entry| entry.expires_at > Instant::now()) else {
        return KeyState::Free;
    };
    match entry.holder.as_deref() {
        None => KeyState::Done,
        holder if holder == asker => KeyState::Free,
        Some(_) => KeyState::Claimed,
    }
}

#[async_trait]
impl IdempotencyKeys for MemoryKeys {
    async fn claim(&self, keys: &[String], holder: &str) -> Vec<KeyState> {
        let mut entries = self.entries();
        let claim = |key: &String| {
            let state = state(&entries, key, Some(holder));
            if state == KeyState::Free {
                let expires_at = Instant::now() + CLAIM_LIFETIME;
                entries.insert(key.clone(), Entry { holder: Some(holder.to_owned()), expires_at });
            }
            state
        };
        keys.iter().map(claim).collect()
    }

    async fn release(&self, keys: &[String], holder: &str) {
        let mut entries = self.entries();
        for key in keys {
            if state(&entries, key, Some(holder)) == KeyState::Free {
                entries.remove(key);
            }
        }
    }

    async fn finish(&self, keys: &[String]) {
        let mut entries = self.entries();
        let now = Instant::now();
        if entries.len() > MAX_KEYS {
            entries.retain(|_, entry| entry.holder.is_some() && entry.expires_at > now);
        }
        for key in keys {
            entries.insert(key.clone(), Entry { holder: None, expires_at: now + DONE_LIFETIME });
        }
    }

    async fn undo(&self, keys: &[String]) -> Vec<KeyState> {
        let mut entries = self.entries();
        let undo = |key: &String| {
            let state = state(&entries, key, None);
            if state == KeyState::Done {
                entries.remove(key);
            }
            state
        };
        keys.iter().map(undo).collect()
    }
}
