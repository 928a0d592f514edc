//! Decides when to scan. A watcher finds one pipeline's shards, and keeps scanning those assigned to this node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use blobsluice_model::event::Queue;
use blobsluice_model::file::Shard;
use blobsluice_model::prefixes::Prefixes;
use blobsluice_model::report::counted;
use blobsluice_model::{Fault, Result};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::faults::{Job, JobFaults};
use crate::queued::QueuedWrites;
use crate::scan::{ScanOptions, Scanner};
use crate::splits::Splits;

/// More listings than this would only wait for room in the queue.
const LISTINGS_AT_ONCE: usize = 4;
/// Scans that start within this time of one another prepare the Destination only once.
const PREPARED_FOR: Duration = Duration::from_secs(1);
/// Each pause between scans is shortened by a random part of up to this fraction, which spreads the shards' scans.
const SCAN_JITTER: f64 = 0.1;
/// A shard with fewer files fits on one page of any cloud's listing.
const PAGE_FILES: u64 = 1000;
/// So many go into each heartbeat. The log has them all.
const MAX_WARNINGS: usize = 20;

pub struct Watcher {
    pub scanner: Scanner,
    /// The queue for the files that notifications name.
    pub(crate) notified: Arc<dyn Queue>,
    pub(crate) job_faults: JobFaults,
    /// Ends every task of this watcher.
    stop: CancellationToken,
    shards_changed: Arc<Notify>,
    scan_requests: watch::Sender<()>,
    /// For the first scan of each shard, which may be a back-fill that waits long for room in the queue.
    first_scan_slots: Semaphore,
    later_scan_slots: Semaphore,
    split_slots: Semaphore,
    /// When the Destination was last prepared.
    prepared_at: tokio::sync::Mutex<Option<Instant>>,
    scanned_at: AtomicI64,
    splits: Splits,
    /// Whether the cluster has other scanners to share a shard with.
    has_peers: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The shards of each source, by the source's name.
    discovered: BTreeMap<String, Vec<Shard>>,
    /// This node's part of each shard that it has a part in, and the task that scans it.
    assigned: BTreeMap<Shard, (Prefixes, AbortOnDropHandle<Option<()>>)>,
    schedules: BTreeMap<Shard, Arc<Schedule>>,
    /// Those of each shard's last scan.
    warnings: BTreeMap<Shard, BTreeSet<String>>,
}

/// What the regular scans and the rescans of one shard share.
#[derive(Default)]
struct Schedule {
    /// Locked during a scan, so that two scans of the shard never overlap.
    scanning: tokio::sync::Mutex<EarlierScans>,
    /// An entry for each task that is rescanning the shard, by the delay that the task waits before a scan.
    rescans: Mutex<BTreeMap<Duration, Rescan>>,
}

/// What a shard's scans leave for the next.
#[derive(Default)]
struct EarlierScans {
    has_succeeded: bool,
    queued: QueuedWrites,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rescan {
    /// A notification has asked for a scan that has yet to start.
    Requested,
    /// No notification has come since the task's last scan started.
    Started,
}

impl Schedule {
    fn rescans(&self) -> MutexGuard<'_, BTreeMap<Duration, Rescan>> {
        self.rescans.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct ScanOutcome {
    /// Whether some file is queued, or has yet to settle.
    found_changes: bool,
    files_listed: u64,
    /// The new or changed files that no load had yet taken up.
    files_discovered: u64,
}

impl Watcher {
    /// Starts finding the pipeline's shards, and wakes `shards_changed` whenever they differ from before. No shard is
    /// scanned until it is assigned.
    pub fn start(
        scanner: Scanner,
        notified: Arc<dyn Queue>,
        shards_changed: Arc<Notify>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let watcher = Arc::new(Self {
            job_faults: JobFaults::new(scanner.pipeline.clone()),
            scanner,
            notified,
            stop,
            shards_changed,
            scan_requests: watch::Sender::default(),
            first_scan_slots: Semaphore::new(LISTINGS_AT_ONCE),
            later_scan_slots: Semaphore::new(LISTINGS_AT_ONCE),
            split_slots: Semaphore::new(LISTINGS_AT_ONCE),
            prepared_at: tokio::sync::Mutex::default(),
            scanned_at: AtomicI64::default(),
            splits: Splits::default(),
            has_peers: AtomicBool::new(false),
            state: Mutex::default(),
        });
        for source in watcher.scanner.pipeline.sources.keys() {
            watcher.spawn("finding a source's containers", watcher.clone().keep_discovering(source.clone()));
        }
        watcher
    }

    /// Runs `task` in the background until it ends or the watcher is stopped.
    pub(crate) fn spawn(
        &self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<Option<()>> {
        let stop = self.stop.clone();
        blobsluice_tasks::spawn(name, async move {
            stop.run_until_cancelled(task).await;
        })
    }

    /// All the shards of the pipeline's sources, whichever node they are assigned to.
    pub fn discovered_shards(&self) -> Vec<Shard> {
        self.state().discovered.values().flatten().cloned().collect()
    }

    /// The faults that now stop a source, a shard or a trigger.
    pub fn faults(&self) -> Vec<Fault> {
        self.job_faults.all()
    }

    /// The first warnings from the last scans of this node's shards.
    pub fn warnings(&self) -> Vec<String> {
        let state = self.state();
        let own = state.warnings.iter().filter(|(shard, _)| state.assigned.contains_key(shard));
        own.flat_map(|(_, warnings)| warnings).take(MAX_WARNINGS).cloned().collect()
    }

    /// When a scan last succeeded, in microseconds since 1970, or 0 if none has.
    pub fn scanned_at(&self) -> i64 {
        self.scanned_at.load(Ordering::Relaxed)
    }

    /// Whether some shard is being listed, or its scan waits for room in the queue.
    pub fn is_scanning(&self) -> bool {
        [&self.first_scan_slots, &self.later_scan_slots]
            .iter()
            .any(|slots| slots.available_permits() < LISTINGS_AT_ONCE)
    }

    /// Starts scanning those of `shards` that are new to this node, and stops scanning all others.
    pub fn assign_shards(self: &Arc<Self>, shards: BTreeSet<Shard>) {
        self.assign(shards.into_iter().map(|shard| (shard, Prefixes::ALL)).collect(), false);
    }

    /// Like [`Self::assign_shards`], for parts of shards. A scan whose part changes starts again. With `has_peers`,
    /// it looks for the prefixes of the shards that are its own.
    pub fn assign(self: &Arc<Self>, parts: BTreeMap<Shard, Prefixes>, has_peers: bool) {
        self.has_peers.store(has_peers, Ordering::Relaxed);
        // The prefixes may have been found under other rules.
        let allowed =
            |prefixes: Prefixes| prefixes.retain(|prefix| self.scanner.pipeline.may_split_off(prefix));
        let parts: BTreeMap<_, _> =
            parts.into_iter().map(|(shard, prefixes)| (shard, allowed(prefixes))).collect();
        self.splits.retain(|shard| matches!(parts.get(shard), Some(Prefixes::AllBut(_))));
        let assigned = &mut self.state().assigned;
        for (lost, _task) in
            assigned.extract_if(.., |shard, (prefixes, _)| parts.get(shard) != Some(prefixes))
        {
            self.job_faults.clear(&Job::Delete(lost.clone()));
            self.job_faults.clear(&Job::Scan(lost));
        }
        for (shard, prefixes) in parts {
            assigned.entry(shard.clone()).or_insert_with(|| {
                let scanning = self.clone().keep_scanning(shard, prefixes.clone());
                (prefixes, AbortOnDropHandle::new(self.spawn("scanning a container", scanning)))
            });
        }
    }

    /// The prefixes that this node has found in its large shards, for the coordinator to deal out.
    pub fn splits(&self) -> BTreeMap<Shard, Vec<String>> {
        self.splits.all()
    }

    /// Scans every assigned shard now, and has its failed files tried again.
    pub fn request_scans(&self) {
        self.scan_requests.send_replace(());
    }

    /// Scans one shard after `delay`, even if it is assigned to another node. Requests with the same delay share a
    /// scan that has yet to start.
    pub(crate) fn rescan(self: &Arc<Self>, shard: Shard, delay: Duration) {
        let schedule = self.schedule(&shard);
        let has_task = schedule.rescans().insert(delay, Rescan::Requested).is_some();
        if !has_task {
            self.spawn("scanning after a notification", self.clone().keep_rescanning(shard, schedule, delay));
        }
    }

    /// Ends once a scan has succeeded, and no notification is left to serve.
    async fn keep_rescanning(self: Arc<Self>, shard: Shard, schedule: Arc<Schedule>, delay: Duration) {
        let job = Job::Rescan(shard.clone());
        let mut pause = delay;
        loop {
            tokio::time::sleep(pause).await;
            let mut earlier = schedule.scanning.lock().await;
            let was_requested = schedule.rescans().insert(delay, Rescan::Started) == Some(Rescan::Requested);
            let started = Instant::now();
            let found_changes = match self.scan(&shard, &Prefixes::ALL, false, &mut earlier).await {
                Ok(outcome) => outcome.found_changes,
                Err(fault) if self.discovered_shards().contains(&shard) => {
                    pause = self.job_faults.record(job.clone(), &fault);
                    continue;
                }
                // The source has no such container, so trying again would not help.
                Err(_) => false,
            };
            self.job_faults.clear(&job);
            // A stream of notifications must not keep a large container under one listing after another.
            pause = if delay.is_zero() { delay } else { delay.max(3 * started.elapsed()) };
            // A file that arrived during the delay has not settled yet, and needs one more scan.
            let may_have_unsettled_files = was_requested && !delay.is_zero() && found_changes;
            let mut rescans = schedule.rescans();
            if !may_have_unsettled_files && rescans.get(&delay) != Some(&Rescan::Requested) {
                rescans.remove(&delay);
                return;
            }
        }
    }

    async fn keep_discovering(self: Arc<Self>, source: String) {
        let job = Job::Discover(source.clone());
        let mut requests = self.scan_requests.subscribe();
        loop {
            let pause = match self.scanner.storage.shards(&source).await {
                Ok(shards) => {
                    self.job_faults.clear(&job);
                    let previous = self.state().discovered.insert(source.clone(), shards.clone());
                    if previous != Some(shards) {
                        self.shards_changed.notify_one();
                    }
                    self.scanner.pipeline.interval
                }
                Err(fault) => self.job_faults.record(job.clone(), &fault),
            };
            // A request for scans ends the pause early.
            let _ = timeout(pause, requests.changed()).await;
        }
    }

    async fn keep_scanning(self: Arc<Self>, shard: Shard, prefixes: Prefixes) {
        let pipeline = &self.scanner.pipeline;
        let job = Job::Scan(shard.clone());
        let schedule = self.schedule(&shard);
        let mut requests = self.scan_requests.subscribe();
        // The first scan and each requested one also try failed files again.
        let mut retry_failed = true;
        let mut may_be_large = true;
        loop {
            if may_be_large && matches!(prefixes, Prefixes::AllBut(_)) {
                self.look_for_prefixes(&shard).await;
            }
            let result =
                self.scan(&shard, &prefixes, retry_failed, &mut *schedule.scanning.lock().await).await;
            let pause = match result {
                Ok(outcome) => {
                    self.job_faults.clear(&job);
                    if outcome.found_changes && !retry_failed {
                        self.count_unannounced(&schedule, outcome.files_discovered);
                    }
                    retry_failed = false;
                    may_be_large = outcome.files_listed >= PAGE_FILES || prefixes != Prefixes::ALL;
                    if outcome.found_changes && !pipeline.settle().is_zero() {
                        pipeline.interval.min(pipeline.settle())
                    } else {
                        pipeline.interval
                    }
                }
                Err(fault) => self.job_faults.record(job.clone(), &fault),
            };
            let pause = pause.mul_f64(1.0 - SCAN_JITTER * fastrand::f64());
            let is_requested = timeout(pause, requests.changed()).await.is_ok();
            retry_failed |= is_requested;
        }
    }

    /// A fault is left to the scan that follows, which meets it too.
    async fn look_for_prefixes(&self, shard: &Shard) {
        if !self.has_peers.load(Ordering::Relaxed) {
            return;
        }
        let _slot = self.split_slots.acquire().await;
        if self.splits.refresh(&self.scanner, shard).await == Ok(true) {
            self.shards_changed.notify_one();
        }
    }

    /// Counts files that a regular scan found although the pipeline's triggers should have announced them.
    fn count_unannounced(&self, schedule: &Schedule, files: u64) {
        let pipeline = &self.scanner.pipeline;
        // A waiting rescan means that a notification has come, perhaps for these very files.
        if !pipeline.triggers.is_empty() && schedule.rescans().is_empty() {
            metrics::counter!("blobsluice_unannounced_files_total", "pipeline" => pipeline.name.clone())
                .increment(files);
        }
    }

    /// Scans the shard, and waits for none of the loads that it queues.
    async fn scan(
        &self,
        shard: &Shard,
        prefixes: &Prefixes,
        retry_failed: bool,
        earlier: &mut EarlierScans,
    ) -> Result<ScanOutcome> {
        let slots = if earlier.has_succeeded { &self.later_scan_slots } else { &self.first_scan_slots };
        let slot = slots.acquire().await;
        self.prepare_destination().await?;
        let scanned = self
            .scanner
            .scan_again(
                shard,
                prefixes,
                ScanOptions { retry_failed, allow_deletes: false },
                &mut earlier.queued,
            )
            .await;
        drop(slot);
        let logged = self.state().warnings.insert(shard.clone(), scanned.warnings.clone());
        for warning in scanned.warnings.difference(&logged.unwrap_or_default()) {
            tracing::warn!(pipeline = self.scanner.pipeline.name, "{warning}");
        }
        if scanned.files_queued > 0 {
            let mut text = format!("a scan found {} to look at", counted(scanned.files_queued, "file"));
            let shard_path = shard.path("");
            if !shard_path.is_empty() {
                text += &format!(" in {shard_path}");
            }
            tracing::info!(pipeline = self.scanner.pipeline.name, "{text}");
        }
        if let Some(fault) = scanned.summary.errors.into_iter().next() {
            return Err(fault);
        }
        match scanned.held_deletions.first() {
            // Only the shard's own scanner goes on scanning it, and so could clear the fault.
            Some(fault) if matches!(self.state().assigned.get(shard), Some((Prefixes::AllBut(_), _))) => {
                _ = self.job_faults.record(Job::Delete(shard.clone()), fault)
            }
            _ => self.job_faults.clear(&Job::Delete(shard.clone())),
        }
        earlier.has_succeeded = true;
        self.scanned_at.store(chrono::Utc::now().timestamp_micros(), Ordering::Relaxed);
        let changes = scanned.files_queued + scanned.files_waiting + scanned.summary.files_deferred;
        Ok(ScanOutcome {
            found_changes: changes > 0,
            files_listed: changes + scanned.summary.files_unchanged + scanned.summary.files_unmatched,
            files_discovered: scanned.files_discovered,
        })
    }

    async fn prepare_destination(&self) -> Result<()> {
        let mut prepared_at = self.prepared_at.lock().await;
        if prepared_at.is_none_or(|time| time.elapsed() > PREPARED_FOR) {
            self.scanner.prepare(prepared_at.is_none()).await?;
            *prepared_at = Some(Instant::now());
        }
        Ok(())
    }

    fn schedule(&self, shard: &Shard) -> Arc<Schedule> {
        self.state().schedules.entry(shard.clone()).or_default().clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
