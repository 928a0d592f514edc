//! Finds the prefixes by which the cluster's scanners can share a large shard.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_model::Result;
use blobsluice_model::file::Shard;

use crate::scan::Scanner;

/// New prefixes start the shard's scans again, so they are looked for seldom. Until then, its own scanner lists any new
/// folder.
const INTERVAL: Duration = Duration::from_secs(600);
/// The ledger finds files by the first 1,024 bytes of their paths.
const LONGEST_PREFIX: usize = 512;

#[derive(Default)]
pub struct Splits(Mutex<BTreeMap<Shard, Split>>);

struct Split {
    prefixes: Vec<String>,
    found_at: Instant,
}

impl Splits {
    /// Looks for the shard's prefixes if that is due, and says whether they have changed.
    pub async fn refresh(&self, scanner: &Scanner, shard: &Shard) -> Result<bool> {
        if self.known().get(shard).is_some_and(|split| split.found_at.elapsed() < INTERVAL) {
            return Ok(false);
        }
        let mut prefixes = Vec::new();
        for scope in scanner.pipeline.scopes() {
            prefixes.extend(scanner.storage.split(shard, &scope).await?);
        }
        prefixes.retain(|prefix| prefix.len() <= LONGEST_PREFIX && scanner.pipeline.may_split_off(prefix));
        let split = Split { prefixes: prefixes.clone(), found_at: Instant::now() };
        let before = self.known().insert(shard.clone(), split);
        Ok(before.map(|split| split.prefixes).unwrap_or_default() != prefixes)
    }

    pub fn retain(&self, is_kept: impl Fn(&Shard) -> bool) {
        self.known().retain(|shard, _| is_kept(shard));
    }

    pub fn all(&self) -> BTreeMap<Shard, Vec<String>> {
        let known = self.known();
        let split = known.iter().filter(|(_, split)| !split.prefixes.is_empty());
        split.map(|(shard, split)| (shard.clone(), split.prefixes.clone())).collect()
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<Shard, Split>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
