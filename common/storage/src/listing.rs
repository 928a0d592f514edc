//! Pages through a pipeline's files, and matches each against the rules. Scans, operations and `sync --from` all
//! list through here, so they agree on which files a pipeline has.

use blobsluice_config::{Pipeline, Route};
use blobsluice_model::Result;
use blobsluice_model::file::{FileVersion, ObjectName, Shard};
use blobsluice_model::load::{Loader, MatchedFile, PendingFile};
use blobsluice_model::storage::{Listed, Storage};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

/// One page of a listing.
pub struct Page {
    pub shard: Shard,
    /// The files that a rule takes.
    pub matched: Vec<RoutedFile>,
    /// The names of the files that no rule takes.
    pub unmatched: Vec<String>,
}

/// A listed file, with what the rules make of it.
pub struct RoutedFile {
    pub object: ObjectName,
    pub version: FileVersion,
    pub route: Route,
}

/// Lists the folders of one shard that the rules cover. The listing is complete only if no item is a fault.
pub fn list_shard<'a>(
    pipeline: &'a Pipeline,
    storage: &'a dyn Storage,
    shard: Shard,
) -> BoxStream<'a, Result<Page>> {
    let list_scope = move |scope| {
        let shard = shard.clone();
        storage.list(&shard, &scope).map_ok(move |files| Page::new(pipeline, shard.clone(), files))
    };
    stream::iter(pipeline.scopes()).flat_map(list_scope).boxed()
}

/// Lists every shard of every source, one after another. After a fault, the stream goes on with the next of them.
pub fn list_pipeline<'a>(pipeline: &'a Pipeline, storage: &'a dyn Storage) -> BoxStream<'a, Result<Page>> {
    let sources: Vec<String> = pipeline.sources.keys().cloned().collect();
    stream::iter(sources)
        .then(move |source| async move { storage.shards(&source).await })
        .map_ok(move |shards| {
            stream::iter(shards).flat_map(move |shard| list_shard(pipeline, storage, shard))
        })
        .try_flatten()
        .boxed()
}

impl Page {
    fn new(pipeline: &Pipeline, shard: Shard, files: Vec<Listed>) -> Self {
        let mut page = Self { shard, matched: Vec::with_capacity(files.len()), unmatched: Vec::new() };
        for Listed { object, version } in files {
            match pipeline.route(&page.shard, &object.name) {
                Some(route) => page.matched.push(RoutedFile { object, version, route }),
                None => page.unmatched.push(object.name),
            }
        }
        page
    }

    /// The name of every file, matched or not.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.matched.iter().map(|file| &file.object.name).chain(&self.unmatched).map(String::as_str)
    }

    /// Asks the ledger which matched files have yet to be loaded as they are listed. Each answer's `position` is an
    /// index into [`Self::matched`]. With `retry_failed`, a failed file is pending even if it has not changed.
    pub async fn pending(&self, loader: &dyn Loader, retry_failed: bool) -> Result<Vec<PendingFile>> {
        if self.matched.is_empty() {
            return Ok(Vec::new());
        }
        let files = self.matched.iter().map(|file| MatchedFile {
            file: self.shard.file_id(&file.object),
            version: file.version.clone(),
            fingerprint: file.route.fingerprint.clone(),
        });
        loader.changed(files.collect(), retry_failed).await
    }
}
