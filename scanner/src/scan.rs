//! One scan of one shard: queues the files that differ from the ledger, and those that are gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use blobsluice_config::{OnDeletion, Pipeline, Route, delta_warning};
use blobsluice_model::digest::digest;
use blobsluice_model::event::{EVENT_FILES, FileChange, FileEvent, Queue, Ticket, listed_write};
use blobsluice_model::file::{FileId, FileVersion, Shard};
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{Loader, PendingFile};
use blobsluice_model::prefixes::Prefixes;
use blobsluice_model::report::{FileFailure, Summary};
use blobsluice_model::status_change::{StatusChange, change_statuses_as_seen, change_statuses_if};
use blobsluice_model::storage::Storage;
use blobsluice_model::{Fault, Result};
use blobsluice_storage::Markers;
use blobsluice_storage::listing::{Page, RoutedFile, list_prefixes};
use blobsluice_storage::moves::Moves;
use futures::{StreamExt, TryStreamExt};

use crate::deletions::Deletions;
use crate::events::gather;
use crate::exposure::Exposure;
use crate::folders::FolderChanges;
use crate::ledger_pages::ledger_pages;
use crate::listed::ListedFiles;
use crate::queued::QueuedWrites;
use crate::warnings::Warnings;

/// With two, the next page is listed while the ledger answers for the current one.
const PAGES_AT_ONCE: usize = 2;
const MAX_DELTA_WARNINGS: usize = 20;

#[derive(Clone)]
pub struct Scanner {
    pub pipeline: Arc<Pipeline>,
    pub storage: Arc<dyn Storage>,
    pub loader: Arc<dyn Loader>,
    pub queue: Arc<dyn Queue>,
}

/// The result of a scan.
#[derive(Debug, Default)]
pub struct Scanned {
    /// Counts the files that needed no event, and holds the fault that stopped the scan, if one did.
    pub summary: Summary,
    pub files_queued: u64,
    /// The files that were left out, because an earlier scan's event for them is not finished.
    pub files_waiting: u64,
    /// How many of the queued files are new or changed, and not already being loaded.
    pub files_discovered: u64,
    /// The ticket of the last event that the scan published.
    pub ticket: Option<Ticket>,
    /// Every scan finds the same warnings again, so the caller decides which to log.
    pub warnings: BTreeSet<String>,
    /// A fault for each rule that has lost more files than its `max_deleted`. The scan went on.
    pub held_deletions: Vec<Fault>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ScanOptions {
    /// A file that failed is queued even if it has not changed.
    pub retry_failed: bool,
    /// `max_deleted` does not apply.
    pub allow_deletes: bool,
}

impl Scanner {
    /// Readies the Destination for scans. Only a process's first call moves the files of renamed sources.
    pub async fn prepare(&self, is_first: bool) -> Result<()> {
        self.loader.prepare().await?;
        Moves { pipeline: &self.pipeline, storage: &*self.storage, loader: &*self.loader }
            .follow_sources(is_first)
            .await
    }

    /// With `retry_failed`, a file that failed is queued even if it has not changed.
    pub async fn scan(&self, shard: &Shard, retry_failed: bool) -> Scanned {
        self.scan_with(shard, ScanOptions { retry_failed, ..ScanOptions::default() }).await
    }

    pub async fn scan_with(&self, shard: &Shard, options: ScanOptions) -> Scanned {
        self.scan_again(shard, &Prefixes::ALL, options, &mut QueuedWrites::default()).await
    }

    /// Leaves out what earlier scans of the shard have `queued`, and adds to it.
    pub(crate) async fn scan_again(
        &self,
        shard: &Shard,
        prefixes: &Prefixes,
        options: ScanOptions,
        queued: &mut QueuedWrites,
    ) -> Scanned {
        let started = Instant::now();
        let mut scan = Scan::new(self, shard, prefixes, queued);
        if let Err(fault) = scan.run(options).await {
            scan.result.summary.add_error(fault);
        }
        let labels = [("pipeline", self.pipeline.name.clone()), ("stage", "scan".to_owned())];
        metrics::histogram!("blobsluice_stage_seconds", &labels).record(started.elapsed());
        scan.finish()
    }
}

/// A file that differs from the ledger.
struct Finding {
    change: FileChange,
    route: Route,
    /// `None` for a file that the listing did not have.
    listed: Option<FileVersion>,
}

impl Finding {
    /// Whether the file's entry is still the one that the scan saw.
    fn is_based_on(&self, entry: &LedgerEntry) -> bool {
        let write = match &self.listed {
            Some(version) => listed_write(&self.route.fingerprint, version, entry.revision),
            None => deletion_write(entry),
        };
        write == self.change.write
    }
}

fn deletion_write(entry: &LedgerEntry) -> String {
    digest(["deleted", &entry.revision.to_string()])
}

/// For a file of no dataset, with the revision that the scan saw.
fn status_change(file: &FileId, entry: &LedgerEntry, outcome: Outcome) -> (StatusChange, u64) {
    let fingerprint = entry.fingerprint.clone();
    (StatusChange { file: file.clone(), fingerprint, dataset: String::new(), outcome }, entry.revision)
}

struct Scan<'a> {
    scanner: &'a Scanner,
    shard: &'a Shard,
    prefixes: &'a Prefixes,
    queued: &'a mut QueuedWrites,
    result: Scanned,
    listed: ListedFiles,
    markers: Markers<'a>,
    /// By their markers' paths.
    folders: BTreeMap<String, FolderChanges>,
    /// Changes by dataset. They wait for the end of the listing, so that no part of an export seems to be missing.
    dataset_changes: BTreeMap<String, Vec<Finding>>,
    warnings: Warnings,
}

impl<'a> Scan<'a> {
    fn new(
        scanner: &'a Scanner,
        shard: &'a Shard,
        prefixes: &'a Prefixes,
        queued: &'a mut QueuedWrites,
    ) -> Self {
        Self {
            scanner,
            shard,
            prefixes,
            queued,
            result: Scanned::default(),
            listed: ListedFiles::default(),
            markers: Markers::new(&*scanner.storage, shard),
            folders: BTreeMap::new(),
            dataset_changes: BTreeMap::new(),
            warnings: Warnings::default(),
        }
    }

    async fn run(&mut self, ScanOptions { retry_failed, allow_deletes }: ScanOptions) -> Result<()> {
        let Scanner { pipeline, storage, loader, queue } = self.scanner;
        self.queued.forget_finished(&**queue).await?;
        let deletions = Deletions {
            pipeline,
            storage: &**storage,
            loader: &**loader,
            shard: self.shard,
            prefixes: self.prefixes,
        };
        let counts = deletions.count_files().await?;
        let compare = |page: Result<Page>| async move {
            let page = page?;
            let pending = page.pending(&**loader, retry_failed).await?;
            Result::<_>::Ok((page, pending))
        };
        let mut pages = list_prefixes(pipeline, &**storage, self.shard.clone(), self.prefixes.clone())
            .map(compare)
            .buffered(PAGES_AT_ONCE);
        while let Some((page, pending)) = pages.try_next().await? {
            self.queue_page(page, pending).await?;
        }
        self.listed.finish();
        self.result.held_deletions =
            deletions.judge(counts, &self.listed, &mut self.markers, allow_deletes).await?;
        self.queue_deleted().await?;
        for (marker, changes) in std::mem::take(&mut self.folders) {
            self.queue_folder(marker, changes).await?;
        }
        for changes in std::mem::take(&mut self.dataset_changes).into_values() {
            self.queue_dataset(changes).await?;
        }
        Ok(())
    }

    fn finish(mut self) -> Scanned {
        self.result.warnings.extend(self.warnings.lines());
        self.result
    }

    async fn queue_page(&mut self, page: Page, pending: Vec<PendingFile>) -> Result<()> {
        for name in &page.unmatched {
            self.count_unmatched(name);
        }
        let mut pending: BTreeMap<_, _> = pending.into_iter().map(|file| (file.position, file)).collect();
        let mut changes = Vec::new();
        for (position, RoutedFile { object, version, route, unreadable }) in
            page.matched.into_iter().enumerate()
        {
            self.listed.add(&self.shard.file_id(&object));
            let Some(PendingFile { write, status, .. }) = pending.remove(&position) else {
                self.result.summary.files_unchanged += 1;
                continue;
            };
            if let Some(why) = unreadable.filter(|_| status == FileStatus::Failed) {
                let failures =
                    vec![FileFailure { file: self.shard.path(&object.name), error: why.fault().to_string() }];
                self.result.summary.add(Summary { files_failed: 1, failures, ..Summary::default() });
                continue;
            }
            let change = FileChange { object, size: version.size, write };
            if let Some(marker) = &route.marker {
                let folder = self.folders.entry(marker.clone()).or_default();
                folder.listed += 1;
                folder.is_held_back |= !route.has_settled(&version);
                folder.add(change, status == FileStatus::Failed);
                continue;
            }
            if route.dataset().is_empty() && !route.has_settled(&version) {
                self.result.summary.files_deferred += 1;
                continue;
            }
            if status == FileStatus::Queued && !self.queued.contains(&change) {
                self.result.files_discovered += 1;
            }
            changes.push(Finding { change, route, listed: Some(version) });
        }
        self.queue_changes(changes).await
    }

    fn count_unmatched(&mut self, name: &str) {
        let pipeline = &self.scanner.pipeline;
        if pipeline.is_marker(name) {
            return self.markers.add_listed(name);
        }
        self.result.summary.files_unmatched += 1;
        if pipeline.is_left_out_as_scratch(name) {
            if self.result.warnings.len() < MAX_DELTA_WARNINGS {
                self.result.warnings.extend(delta_warning(&self.shard.path(name)));
            }
        } else if pipeline.nearly_takes(name) {
            let text = "not loaded: the name nearly fits {dataset}_{yyyyMMddHHmmss}_{full|inc}[_partN]";
            self.warnings.add(self.shard.path(name), text);
        } else if pipeline.would_take_decrypted(self.shard, name) {
            let text = "not loaded: it seems to be encrypted; give its source a `pgp` key, or leave it out with `exclude`";
            self.warnings.add(self.shard.path(name), text);
        }
    }

    /// Queues the ledger's files that the listing did not have, so it needs a complete listing. Like any event, these
    /// only say where to look: a decoder asks the storage again before it removes a row.
    async fn queue_deleted(&mut self) -> Result<()> {
        let Scanner { pipeline, loader, .. } = self.scanner;
        let mut exposure = Exposure::of(pipeline);
        let mut pages = ledger_pages(&**loader, self.shard, self.prefixes);
        while let Some(mut page) = pages.try_next().await? {
            if let Some(exposure) = &mut exposure {
                for (file, entry) in &page {
                    let is_listed = self.listed.contains(file);
                    exposure.review(file, entry, is_listed, &mut self.markers, &mut self.warnings).await?;
                }
            }
            self.queue_last_lines(&page).await?;
            page.retain(|(file, _)| !self.listed.contains(file));
            self.review_untaken_files(&page).await?;
            let changes = page.iter().filter_map(|(file, entry)| self.deletion(file, entry)).collect();
            self.queue_changes(changes).await?;
        }
        match exposure {
            Some(exposure) => exposure.finish(&**loader, &mut self.warnings).await,
            None => Ok(()),
        }
    }

    /// Queues the files whose last lines wait, though their rule no longer has `append_only`.
    async fn queue_last_lines(&mut self, page: &[(FileId, LedgerEntry)]) -> Result<()> {
        let Scanner { pipeline, loader, .. } = self.scanner;
        let (mut requeued, mut changes) = (Vec::new(), Vec::new());
        for (file, entry) in page {
            if entry.status != FileStatus::Loaded
                || !entry.contents.is_waiting()
                || !self.listed.contains(file)
            {
                continue;
            }
            if let Some((_, object, route)) =
                pipeline.locate(file).filter(|(.., route)| !pipeline.appends(route))
            {
                requeued.push(status_change(file, entry, Outcome::Requeued));
                let write = listed_write(&route.fingerprint, &entry.version, entry.revision + 1);
                changes.push((FileChange { object, size: entry.version.size, write }, route));
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        let count = change_statuses_as_seen(&**loader, &pipeline.settings(), requeued).await?;
        self.result.summary.files_unchanged = self.result.summary.files_unchanged.saturating_sub(count);
        for files in gather(changes) {
            self.publish(files).await?;
        }
        Ok(())
    }

    /// The change to queue for a file that was not listed, if it can be queued by itself.
    fn deletion(&mut self, file: &FileId, entry: &LedgerEntry) -> Option<Finding> {
        let pipeline = &self.scanner.pipeline;
        let (shard, object, route) = pipeline.deletion_to_record(file, entry)?;
        let on_deletion = pipeline.on_deletion(&shard, &object.name, &route, &entry.contents);
        let is_held = on_deletion.waits_for_count(entry);
        let change = FileChange { object, size: 0, write: deletion_write(entry) };
        let Some(marker) = &route.marker else {
            return (!is_held).then_some(Finding { change, route, listed: None });
        };
        let folder = self.folders.entry(marker.clone()).or_default();
        folder.is_held_back |= is_held;
        folder.has_kept_deletion |= on_deletion == OnDeletion::KeepRows;
        folder.removals += u64::from(on_deletion != OnDeletion::KeepRows && entry.contents.is_in_place());
        folder.add(change, false);
        None
    }

    async fn queue_folder(&mut self, marker: String, changes: FolderChanges) -> Result<()> {
        let has_marker = self.markers.is_ready(Some(&marker)).await?;
        if !has_marker && changes.listed > 0 && self.markers.has_one_above(&marker) {
            let text = "its folder waits for this marker, and a folder above has one; if that is the one to wait for, \
                        put `../` before the name in `ready_when` for each level";
            self.warnings.add(self.shard.path(&marker), text);
        } else if !has_marker && changes.listed == 0 && changes.removals > 0 {
            let text = "this marker is missing, so the rows of its folder's deleted files stay; if the folder is gone \
                        for good, put an empty marker there";
            self.warnings.add(self.shard.path(&marker), text);
        }
        if changes.is_held_back || !(has_marker || changes.has_kept_deletion) {
            self.result.summary.files_deferred += changes.listed;
            return Ok(());
        }
        let (count, files) = (changes.listed + changes.removals, changes.files());
        if files.iter().all(|change| self.queued.contains(change)) {
            self.result.files_waiting += count;
            return Ok(());
        }
        self.result.files_queued += count.saturating_sub(files.len() as u64);
        self.publish(files).await
    }

    /// Finds scratch files in the ledger. It warns of those that have rows, and clears the failures of the others, and of
    /// any file without rows that no rule takes any more.
    async fn review_untaken_files(&mut self, unlisted: &[(FileId, LedgerEntry)]) -> Result<()> {
        let Scanner { pipeline, loader, .. } = self.scanner;
        let shard_prefix = self.shard.path("");
        let mut failed = Vec::new();
        for (file, entry) in unlisted {
            let name = file.path.strip_prefix(&shard_prefix);
            if !name.is_some_and(|name| pipeline.is_left_out_as_scratch(name)) {
                if entry.failure.is_some() && !entry.contents.is_in_place() && pipeline.locate(file).is_none()
                {
                    failed.push(status_change(file, entry, Outcome::Absent));
                }
                continue;
            }
            if entry.contents.rows_loaded() > 0 {
                let text = "this is a program's working file and not data, but its rows were loaded earlier; \
                            `resync --rebuild --force` takes them out";
                self.warnings.add(file.path.clone(), text);
            } else if entry.status == FileStatus::Failed {
                failed.push(status_change(file, entry, Outcome::Absent));
            }
        }
        change_statuses_as_seen(&**loader, &pipeline.settings(), failed).await?;
        Ok(())
    }

    /// Publishes the changes, except those of datasets, which it keeps for the end of the scan.
    async fn queue_changes(&mut self, findings: Vec<Finding>) -> Result<()> {
        let mut independent = Vec::new();
        for finding in findings {
            if let Some(dataset) = finding.route.dataset_id() {
                self.dataset_changes.entry(dataset.to_owned()).or_default().push(finding);
            } else if self.queued.contains(&finding.change) {
                self.result.files_waiting += 1;
            } else {
                independent.push((finding.change, finding.route));
            }
        }
        for files in gather(independent) {
            self.publish(files).await?;
        }
        Ok(())
    }

    /// A dataset gets one event, with all its changes even if an earlier event has some. The files that do not fit into
    /// it are queued in the ledger, where the decoder finds them.
    async fn queue_dataset(&mut self, mut findings: Vec<Finding>) -> Result<()> {
        let Scanner { pipeline, loader, .. } = self.scanner;
        let overflow = findings.split_off(EVENT_FILES.min(findings.len()));
        let files: Vec<_> = findings.into_iter().map(|finding| finding.change).collect();
        if files.iter().all(|change| self.queued.contains(change)) {
            self.result.files_waiting += files.len() as u64;
            return Ok(());
        }
        let (mut requeued, mut by_file) = (Vec::new(), HashMap::new());
        for finding in overflow {
            let file = self.shard.file_id(&finding.change.object);
            requeued.push(StatusChange {
                file: file.clone(),
                dataset: finding.route.dataset().to_owned(),
                fingerprint: finding.route.fingerprint.clone(),
                outcome: Outcome::Requeued,
            });
            by_file.insert(file, finding);
        }
        // Rule 1: a file that was loaded since the scan saw it must not be queued again.
        let is_as_seen =
            |file: &FileId, entry: &LedgerEntry| by_file.get(file).is_some_and(|it| it.is_based_on(entry));
        change_statuses_if(&**loader, &pipeline.settings(), &requeued, is_as_seen).await?;
        self.publish(files).await
    }

    async fn publish(&mut self, files: Vec<FileChange>) -> Result<()> {
        let hashes = files.iter().map(|change| self.queued.hash(change)).collect();
        self.result.files_queued += files.len() as u64;
        let event = FileEvent { shard: self.shard.clone(), files };
        let size = event.size();
        let ticket = self.scanner.queue.publish(event).await?;
        self.queued.add(size, ticket, hashes);
        self.result.ticket = Some(ticket);
        Ok(())
    }
}
