//! One scan of one shard.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Instant;

use blobsluice_config::{DeletedFiles, Pipeline, Route, delta_warning};
use blobsluice_model::Result;
use blobsluice_model::digest::digest;
use blobsluice_model::event::{EVENT_FILES, FileChange, FileEvent, Queue, Ticket};
use blobsluice_model::file::{FileId, Shard};
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{FileQuery, Group, Loader, MatchedFile, PendingFile, pages};
use blobsluice_model::report::{Summary, counted};
use blobsluice_model::status_change::{StatusChange, change_statuses};
use blobsluice_model::storage::{Listed, Storage};
use futures::{StreamExt, TryStreamExt};

use crate::events::gather;

const MOST_DELTA_TABLES: usize = 20;

#[derive(Clone)]
pub struct Scanner {
    pub pipeline: Arc<Pipeline>,
    pub storage: Arc<dyn Storage>,
    pub loader: Arc<dyn Loader>,
    pub queue: Arc<dyn Queue>,
}

#[derive(Debug, Default)]
pub struct Scanned {
    /// Of the files that needed no event, and of what stopped the scan.
    pub summary: Summary,
    pub files_queued: u64,
    /// Those of them that are new or changed, and that no load had taken up.
    pub files_discovered: u64,
    /// The last event's.
    pub ticket: Option<Ticket>,
    /// Each scan finds them again, so it is for the caller to log them.
    pub warnings: BTreeSet<String>,
}

/// Some files that one warning speaks of.
#[derive(Default)]
struct Mentioned {
    first: String,
    count: u64,
}

impl Mentioned {
    fn add(&mut self, path: String) {
        if self.count == 0 {
            self.first = path;
        }
        self.count += 1;
    }

    fn warning(&self, text: &str) -> Option<String> {
        let all =
            if self.count > 1 { format!(" ({} in all)", counted(self.count, "file")) } else { String::new() };
        (self.count > 0).then(|| format!("{}: {text}{all}", self.first))
    }
}

struct Scan<'a> {
    scanner: &'a Scanner,
    shard: &'a Shard,
    scanned: Scanned,
    /// A hash of each listed file. A collision only puts off noticing a deletion until the next scan.
    listed: Vec<u64>,
    hasher: RandomState,
    /// A dataset's files wait for the end of the listing, so that no part seems to be missing.
    datasets: BTreeMap<String, Vec<(FileChange, Route)>>,
    near_misses: Mentioned,
    /// Files that are no data, and whose rows an earlier release or rule has loaded.
    loaded_scratch: Mentioned,
}

/// The files of a page that a rule takes, each with its write if it has changed.
type Compared = Vec<(Listed, Option<Route>, Option<PendingFile>)>;

impl Scanner {
    /// With `retry_failed`, a file that failed is queued even if it has not changed.
    pub async fn scan(&self, shard: &Shard, retry_failed: bool) -> Scanned {
        let (scanned, listed, hasher, datasets, near_misses, loaded_scratch) = Default::default();
        let mut scan =
            Scan { scanner: self, shard, scanned, listed, hasher, datasets, near_misses, loaded_scratch };
        let started = Instant::now();
        if let Err(fault) = scan.run(retry_failed).await {
            scan.scanned.summary.add_error(fault);
        }
        let warnings = [
            scan.near_misses
                .warning("not loaded: the name nearly fits {dataset}_{yyyyMMddHHmmss}_{full|inc}[_partN]"),
            scan.loaded_scratch.warning(
                "this is some program's own file and no data, but its rows were loaded earlier; \
                 `resync --rebuild --force` takes them out",
            ),
        ];
        scan.scanned.warnings.extend(warnings.into_iter().flatten());
        let labels = [("pipeline", self.pipeline.name.clone()), ("stage", "scan".to_owned())];
        metrics::histogram!("blobsluice_stage_seconds", &labels).record(started.elapsed());
        scan.scanned
    }

    async fn compare(&self, shard: &Shard, page: Vec<Listed>, retry_failed: bool) -> Result<Compared> {
        let route = |listed: Listed| {
            let route = self.pipeline.route(shard, &listed.object.name);
            (listed, route, None)
        };
        let mut page: Compared = page.into_iter().map(route).collect();
        let mut taken: Vec<_> = page.iter_mut().filter(|(_, route, _)| route.is_some()).collect();
        let seen = taken.iter().filter_map(|(listed, route, _)| {
            let fingerprint = route.as_ref()?.fingerprint.clone();
            Some(MatchedFile {
                file: shard.file_id(&listed.object),
                version: listed.version.clone(),
                fingerprint,
            })
        });
        let seen: Vec<_> = seen.collect();
        if !seen.is_empty() {
            for changed in self.loader.changed(seen, retry_failed).await? {
                let position = changed.position;
                taken[position].2 = Some(changed);
            }
        }
        Ok(page)
    }
}

impl Scan<'_> {
    async fn run(&mut self, retry_failed: bool) -> Result<()> {
        let (scanner, shard, scopes) = (self.scanner, self.shard, self.scanner.pipeline.scopes());
        for scope in &scopes {
            // The next page is listed while the ledger answers for this one.
            let pages = scanner
                .storage
                .list(shard, scope)
                .map(|page| async move { scanner.compare(shard, page?, retry_failed).await });
            let mut pages = pages.buffered(2);
            while let Some(page) = pages.try_next().await? {
                self.take(page).await?;
            }
        }
        self.find_deleted().await?;
        for changes in std::mem::take(&mut self.datasets).into_values() {
            self.publish_dataset(changes).await?;
        }
        Ok(())
    }

    async fn take(&mut self, page: Compared) -> Result<()> {
        let mut changes = Vec::new();
        for (Listed { object, version }, route, write) in page {
            let Some(route) = route else {
                self.note_unmatched(&object.name);
                continue;
            };
            self.listed.push(self.hasher.hash_one(self.shard.file_id(&object)));
            match write {
                None => self.scanned.summary.files_unchanged += 1,
                Some(_) if route.dataset().is_empty() && !route.has_settled(&version) => {
                    self.scanned.summary.files_deferred += 1
                }
                Some(PendingFile { write, status, .. }) => {
                    self.scanned.files_discovered += u64::from(status == FileStatus::Queued);
                    changes.push((FileChange { object, size: version.size, write }, route));
                }
            }
        }
        self.publish(changes).await
    }

    fn note_unmatched(&mut self, name: &str) {
        let pipeline = &self.scanner.pipeline;
        self.scanned.summary.files_unmatched += 1;
        if pipeline.is_left_out_as_scratch(name) {
            if self.scanned.warnings.len() < MOST_DELTA_TABLES {
                self.scanned.warnings.extend(delta_warning(&self.shard.path(name)));
            }
        } else if pipeline.nearly_takes(name) {
            self.near_misses.add(self.shard.path(name));
        }
    }

    /// Of the ledger's files that are no data, notes those with rows, and clears the failures of the others.
    async fn review_scratch(&mut self, unlisted: &[(FileId, LedgerEntry)]) -> Result<()> {
        let (Scanner { pipeline, loader, .. }, mut failed) = (self.scanner, Vec::new());
        let start = self.shard.path("");
        for (file, entry) in unlisted {
            if !file.path.strip_prefix(&start).is_some_and(|name| pipeline.is_left_out_as_scratch(name)) {
                continue;
            }
            if entry.contents.rows_loaded() > 0 {
                self.loaded_scratch.add(file.path.clone());
            } else if entry.status == FileStatus::Failed {
                let (file, fingerprint) = (file.clone(), entry.fingerprint.clone());
                failed.push(StatusChange {
                    file,
                    fingerprint,
                    dataset: String::new(),
                    outcome: Outcome::Absent,
                });
            }
        }
        let has_failed = |entry: &LedgerEntry| entry.status == FileStatus::Failed;
        change_statuses(&**loader, &pipeline.settings(), &failed, has_failed).await.map(drop)
    }

    /// Only after a complete listing. The event is a hint like any other: a decoder asks the store again.
    async fn find_deleted(&mut self) -> Result<()> {
        let Scanner { pipeline, loader, .. } = self.scanner;
        self.listed.sort_unstable();
        let mut pages = pages(&**loader, FileQuery::of(Group::Under(self.shard.path(""))));
        while let Some(mut missing) = pages.try_next().await? {
            missing.retain(|(file, _)| self.listed.binary_search(&self.hasher.hash_one(file)).is_err());
            self.review_scratch(&missing).await?;
            let changes = missing.into_iter().filter_map(|(file, entry)| {
                // A file that the rules or the filters no longer take was not looked for.
                let (shard, object, route) = pipeline.locate(&file)?;
                let filter = pipeline.sources.get(&shard.source)?.filter();
                let removes = pipeline.deleted_files == DeletedFiles::Remove && route.dataset().is_empty();
                let is_noted = match entry.status {
                    FileStatus::Deleted => !(removes && entry.contents.is_in_place()),
                    // It goes on standing for its part.
                    FileStatus::Skipped => !route.dataset().is_empty() && !entry.contents.is_in_place(),
                    _ => false,
                };
                let is_due = !is_noted
                    && (!entry.contents.is_in_place()
                        || filter.takes(&object.name, entry.version.modified_at));
                let write = digest(["deleted", &entry.revision.to_string()]);
                is_due.then_some((FileChange { object, size: 0, write }, route))
            });
            self.publish(changes.collect()).await?;
        }
        Ok(())
    }

    async fn publish(&mut self, changes: Vec<(FileChange, Route)>) -> Result<()> {
        let (ordered, loose): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|(_, route)| !route.dataset().is_empty());
        for (change, route) in ordered {
            self.datasets.entry(route.dataset().to_owned()).or_default().push((change, route));
        }
        for files in gather(loose) {
            self.send(files).await?;
        }
        Ok(())
    }

    /// Files past what one event can name are queued in the ledger, where the decoder finds them.
    async fn publish_dataset(&mut self, mut changes: Vec<(FileChange, Route)>) -> Result<()> {
        let queued = changes.drain(EVENT_FILES.min(changes.len())..).map(|(change, route)| StatusChange {
            file: self.shard.file_id(&change.object),
            dataset: route.dataset().to_owned(),
            fingerprint: route.fingerprint,
            outcome: Outcome::Requeued,
        });
        let queued: Vec<_> = queued.collect();
        change_statuses(&*self.scanner.loader, &self.scanner.pipeline.settings(), &queued, |_| true).await?;
        self.send(changes.into_iter().map(|(change, _)| change).collect()).await
    }

    async fn send(&mut self, files: Vec<FileChange>) -> Result<()> {
        self.scanned.files_queued += files.len() as u64;
        self.scanned.ticket =
            Some(self.scanner.queue.publish(FileEvent { shard: self.shard.clone(), files }).await?);
        Ok(())
    }
}
