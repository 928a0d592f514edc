//! The former names of public items, which released programs may use.

use std::collections::BTreeSet;
use std::sync::Arc;

use blobsluice_model::file::Shard;

use crate::watch::Watcher;

impl Watcher {
    #[deprecated(note = "renamed to `discovered_shards`")]
    pub fn found(&self) -> Vec<Shard> {
        self.discovered_shards()
    }

    #[deprecated(note = "renamed to `assign_shards`")]
    pub fn hold(self: &Arc<Self>, shards: BTreeSet<Shard>) {
        self.assign_shards(shards);
    }
}
