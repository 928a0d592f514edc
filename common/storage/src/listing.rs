//! Pages through a pipeline's files, and matches each against the rules. Scans, operations and `sync --from` all
//! list through here, so they agree on which files a pipeline has.

use blobsluice_config::{Pipeline, Route};
use blobsluice_model::file::{FileVersion, ObjectName, Shard};
use blobsluice_model::ledger::FileStatus;
use blobsluice_model::load::{Loader, MatchedFile, PendingFile};
use blobsluice_model::prefixes::Prefixes;
use blobsluice_model::storage::{Listed, Storage, Unreadable};
use blobsluice_model::{Fault, Result};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::silence::unless_silent;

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
    /// Why it cannot be read now, if the listing shows that.
    pub unreadable: Option<Unreadable>,
}

impl RoutedFile {
    /// If the ledger has this pending file as failed, and the listing shows that it still cannot be read: the fault
    /// that a request for it would give.
    pub fn standing_failure(&self, status: FileStatus) -> Option<Fault> {
        self.unreadable.filter(|_| status == FileStatus::Failed).map(Unreadable::fault)
    }
}

/// Lists the folders of one shard that the rules cover. The listing is complete only if no item is a fault.
pub fn list_shard<'a>(
    pipeline: &'a Pipeline,
    storage: &'a dyn Storage,
    shard: Shard,
) -> BoxStream<'a, Result<Page>> {
    list_prefixes(pipeline, storage, shard, Prefixes::ALL)
}

/// Like [`list_shard`], for the names that `prefixes` takes.
pub fn list_prefixes<'a>(
    pipeline: &'a Pipeline,
    storage: &'a dyn Storage,
    shard: Shard,
    prefixes: Prefixes,
) -> BoxStream<'a, Result<Page>> {
    let list_scope = move |scope| {
        let shard = shard.clone();
        storage
            .list_prefixes(&shard, &scope, &prefixes)
            .map_ok(move |files| Page::new(pipeline, shard.clone(), files))
    };
    // Without it, every masked file would seem to need loading again.
    if let Err(fault) = pipeline.mask_key() {
        return stream::iter([Err(fault)]).boxed();
    }
    stream::iter(pipeline.scopes()).flat_map(list_scope).boxed()
}

/// Lists every shard of every source, one after another. After a fault, the stream goes on with the next of them.
/// Someone waits for this listing, so a source that falls silent is given up as a whole, with one fault.
pub fn list_pipeline<'a>(pipeline: &'a Pipeline, storage: &'a dyn Storage) -> BoxStream<'a, Result<Page>> {
    let sources: Vec<String> = pipeline.sources.keys().cloned().collect();
    stream::iter(sources).flat_map(move |source| list_source(pipeline, storage, source)).boxed()
}

fn list_source<'a>(
    pipeline: &'a Pipeline,
    storage: &'a dyn Storage,
    source: String,
) -> BoxStream<'a, Result<Page>> {
    let pages = stream::iter([source.clone()])
        .then(move |source| async move { storage.shards(&source).await })
        .map_ok(move |shards| {
            stream::iter(shards).flat_map(move |shard| list_shard(pipeline, storage, shard))
        })
        .try_flatten()
        .boxed();
    stream::unfold(Some((source, pages)), move |listing| async move {
        let (source, mut pages) = listing?;
        match unless_silent(storage, &source, pages.next()).await {
            Ok(page) => Some((page?, Some((source, pages)))),
            Err(fault) => Some((Err(fault), None)),
        }
    })
    .boxed()
}

impl Page {
    fn new(pipeline: &Pipeline, shard: Shard, files: Vec<Listed>) -> Self {
        let mut page = Self { shard, matched: Vec::with_capacity(files.len()), unmatched: Vec::new() };
        for Listed { object, version, unreadable } in files {
            match pipeline.route(&page.shard, &object.name) {
                Some(route) => page.matched.push(RoutedFile { object, version, route, unreadable }),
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
    /// Without it, a failed file is left alone while it is archived.
    pub async fn pending(&self, loader: &dyn Loader, retry_failed: bool) -> Result<Vec<PendingFile>> {
        if self.matched.is_empty() {
            return Ok(Vec::new());
        }
        let files = self.matched.iter().map(|file| MatchedFile {
            file: self.shard.file_id(&file.object),
            version: file.version.clone(),
            fingerprint: file.route.fingerprint.clone(),
        });
        let mut pending = loader.changed(files.collect(), retry_failed).await?;
        if !retry_failed {
            pending.retain(|file| self.matched[file.position].standing_failure(file.status).is_none());
        }
        Ok(pending)
    }
}
