//! The keys of a single process.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use async_trait::async_trait;

use super::{CLAIM_LASTS, DONE_LASTS, KeyState, Keys};

/// Past this many, the keys that are done are forgotten, so that memory does not follow the backlog.
const MOST_KEYS: usize = 50_000;

/// Each key's holder, which is `None` once it is done, and its expiry.
type Entries = HashMap<String, (Option<String>, Instant)>;

#[derive(Default)]
pub struct MemoryKeys(Mutex<Entries>);

impl MemoryKeys {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn state(entries: &Entries, key: &str, own: Option<&str>) -> KeyState {
    match entries.get(key).filter(|(_, expiry)| *expiry > Instant::now()) {
        Some((None, _)) => KeyState::Done,
        Some((holder, _)) if holder.as_deref() != own => KeyState::Claimed,
        _ => KeyState::Free,
    }
}

#[async_trait]
impl Keys for MemoryKeys {
    async fn claim(&self, keys: &[String], holder: &str) -> Vec<KeyState> {
        let mut entries = self.entries();
        let claim = |key: &String| {
            let state = state(&entries, key, Some(holder));
            if state == KeyState::Free {
                entries.insert(key.clone(), (Some(holder.to_owned()), Instant::now() + CLAIM_LASTS));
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
        let (mut entries, now) = (self.entries(), Instant::now());
        if entries.len() > MOST_KEYS {
            entries.retain(|_, (holder, expiry)| holder.is_some() && *expiry > now);
        }
        entries.extend(keys.iter().map(|key| (key.clone(), (None, now + DONE_LASTS))));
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
