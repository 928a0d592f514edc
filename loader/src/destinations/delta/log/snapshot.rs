//! What a table's log adds up to at one version. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::actions::{Action, Add, DeletionVector, Metadata, Protocol, Remove, Txn};

#[derive(Clone, Default)]
pub struct Snapshot {
    pub version: u64,
    /// Of this version's commit. It tells the table from one that has since been made in its place.
    pub digest: Option<blake3::Hash>,
    /// The version of the latest checkpoint that is known.
    pub checkpointed: u64,
    pub protocol: Protocol,
    pub metadata: Metadata,
    /// By the id of the application that wrote each.
    pub txns: BTreeMap<String, Txn>,
    /// The live data files, by their paths.
    pub files: BTreeMap<String, Arc<Add>>,
    pub tombstones: BTreeMap<(String, Option<DeletionVector>), Arc<Remove>>,
}

impl Snapshot {
    /// Moves on to `version`, whose commit has these bytes and actions.
    pub fn advance(&mut self, version: u64, commit: &[u8], actions: Vec<Action>) {
        (self.version, self.digest) = (version, Some(blake3::hash(commit)));
        actions.into_iter().for_each(|action| self.apply(action));
    }

    pub fn apply(&mut self, action: Action) {
        if let Some(protocol) = action.protocol {
            self.protocol = protocol;
        }
        if let Some(metadata) = action.meta_data {
            self.metadata = metadata;
        }
        if let Some(txn) = action.txn {
            self.txns.insert(txn.app_id.clone(), txn);
        }
        if let Some(add) = action.add {
            self.tombstones.remove(&(add.path.clone(), add.deletion_vector.clone()));
            self.files.insert(add.path.clone(), Arc::new(add));
        }
        if let Some(remove) = action.remove {
            // A commit that gives a file a new deletion vector may add it before it removes it with the old one.
            if self.files.get(&remove.path).is_some_and(|file| file.deletion_vector == remove.deletion_vector)
            {
                self.files.remove(&remove.path);
            }
            self.tombstones.insert((remove.path.clone(), remove.deletion_vector.clone()), Arc::new(remove));
        }
    }

    /// The number of the last change that the table has from the outbox of this marker, or 0.
    pub fn published(&self, marker: &str) -> u64 {
        self.txns.get(marker).map_or(0, |txn| txn.version.try_into().unwrap_or(0))
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.metadata.configuration.get(name)?.as_deref()
    }
}
