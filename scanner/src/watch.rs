//! Keeps scanning the shards of one pipeline that this node holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use blobsluice_model::event::Queue;
use blobsluice_model::file::Shard;
use blobsluice_model::report::counted;
use blobsluice_model::{Class, Fault, Result};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::Scanner;

/// More would only wait for room in the queue.
const LISTINGS_AT_ONCE: usize = 4;
/// Shards that are scanned together share one preparation of the Destination.
const PREPARED_FOR: Duration = Duration::from_secs(1);
const AFTER_PASSING_FAULT: Duration = Duration::from_secs(1);
const AFTER_OTHER_FAULT: Duration = Duration::from_secs(30);

pub struct Watcher {
    pub scanner: Scanner,
    pub(crate) notified: Arc<dyn Queue>,
    /// Ends every task of this watcher.
    pub(crate) stop: CancellationToken,
    /// Woken when the shards found have changed.
    news: Arc<Notify>,
    requests: watch::Sender<()>,
    listings: Semaphore,
    prepared_at: tokio::sync::Mutex<Option<Instant>>,
    scanned_at: AtomicI64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By source.
    found: BTreeMap<String, Vec<Shard>>,
    held: BTreeMap<Shard, AbortOnDropHandle<Option<()>>>,
    turns: BTreeMap<Shard, Arc<Turn>>,
    /// By what they stop: a source, a shard or a trigger.
    faults: BTreeMap<String, Fault>,
    /// Those of each shard's last scan, which are not logged again.
    warnings: BTreeMap<Shard, BTreeSet<String>>,
}

/// Scans of one shard never overlap.
#[derive(Default)]
struct Turn {
    scanning: tokio::sync::Mutex<()>,
    /// The rescans that wait, by their delays, each with whether a notification has asked for it.
    rescans: Mutex<BTreeMap<Duration, bool>>,
}

impl Turn {
    fn rescans(&self) -> MutexGuard<'_, BTreeMap<Duration, bool>> {
        self.rescans.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What one scan came to.
struct Found {
    /// Some file was queued, or has yet to settle.
    is_busy: bool,
    discovered: u64,
}

impl Watcher {
    pub fn start(
        scanner: Scanner,
        notified: Arc<dyn Queue>,
        news: Arc<Notify>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (requests, prepared_at, scanned_at, state) = Default::default();
        let listings = Semaphore::new(LISTINGS_AT_ONCE);
        let watcher = Arc::new(Self {
            scanner,
            notified,
            stop,
            news,
            requests,
            listings,
            prepared_at,
            scanned_at,
            state,
        });
        for source in watcher.scanner.pipeline.sources.keys() {
            watcher.spawn(watcher.clone().discover(source.clone()));
        }
        watcher
    }

    pub(crate) fn spawn(
        &self,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<()>> {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task))
    }

    /// The shards that the sources have, whoever holds them.
    pub fn found(&self) -> Vec<Shard> {
        self.state().found.values().flatten().cloned().collect()
    }

    pub fn faults(&self) -> Vec<Fault> {
        self.state().faults.values().cloned().collect()
    }

    /// When a scan last ended well, in microseconds since 1970.
    pub fn scanned_at(&self) -> i64 {
        self.scanned_at.load(Ordering::Relaxed)
    }

    pub fn hold(self: &Arc<Self>, shards: BTreeSet<Shard>) {
        let State { held, faults, .. } = &mut *self.state();
        for (lost, _) in held.extract_if(.., |shard, _| !shards.contains(shard)) {
            faults.remove(&format!("{lost:?}"));
        }
        for shard in shards {
            held.entry(shard.clone())
                .or_insert_with(|| AbortOnDropHandle::new(self.spawn(self.clone().keep_scanning(shard))));
        }
    }

    /// Scans every shard that this node holds now, failed files included.
    pub fn request_scans(&self) {
        self.requests.send_replace(());
    }

    /// Scans one shard after `delay`, whoever holds it. Requests with one delay share a scan that has yet to start.
    pub(crate) fn rescan(self: &Arc<Self>, shard: Shard, delay: Duration) {
        let turn = self.turn(&shard);
        if turn.rescans().insert(delay, true).is_none() {
            self.spawn(self.clone().keep_rescanning(shard, turn, delay));
        }
    }

    async fn keep_rescanning(self: Arc<Self>, shard: Shard, turn: Arc<Turn>, delay: Duration) {
        let mut pause = delay;
        loop {
            tokio::time::sleep(pause).await;
            let _scanning = turn.scanning.lock().await;
            let was_asked_for = turn.rescans().insert(delay, false) == Some(true);
            let found = self.scan(&shard, false).await;
            let fault = found.as_ref().err().filter(|_| self.found().contains(&shard));
            let retry = self.note(format!("rescan {shard:?}"), fault);
            pause = if fault.is_some() { retry } else { delay };
            // A file that came during the wait has not settled yet.
            let may_settle = was_asked_for && !delay.is_zero() && found.as_ref().is_ok_and(|it| it.is_busy);
            let mut rescans = turn.rescans();
            if fault.is_none() && !may_settle && rescans.get(&delay) != Some(&true) {
                rescans.remove(&delay);
                return;
            }
        }
    }

    async fn discover(self: Arc<Self>, source: String) {
        let mut requests = self.requests.subscribe();
        loop {
            let found = self.scanner.storage.shards(&source).await;
            let pause = self.note(format!("source {source}"), found.as_ref().err());
            if let Ok(found) = found
                && self.state().found.insert(source.clone(), found.clone()) != Some(found)
            {
                self.news.notify_one();
            }
            drop(tokio::time::timeout(pause, requests.changed()).await);
        }
    }

    async fn keep_scanning(self: Arc<Self>, shard: Shard) {
        let (pipeline, turn, mut requests) =
            (&self.scanner.pipeline, self.turn(&shard), self.requests.subscribe());
        let mut is_thorough = true;
        loop {
            let scanning = turn.scanning.lock().await;
            let found = self.scan(&shard, is_thorough).await;
            drop(scanning);
            let mut pause = self.note(format!("{shard:?}"), found.as_ref().err());
            if let Ok(Found { is_busy: true, discovered }) = found {
                // A rescan that waits was announced, and may be for these very files.
                if !is_thorough && !pipeline.triggers.is_empty() && turn.rescans().is_empty() {
                    metrics::counter!("blobsluice_unannounced_files_total", "pipeline" => pipeline.name.clone()).increment(discovered);
                }
                pause = if pipeline.settle().is_zero() { pause } else { pause.min(pipeline.settle()) };
            }
            // The jitter spreads the shards over the interval.
            let is_requested =
                tokio::time::timeout(pause.mul_f64(1.0 - fastrand::f64() / 10.0), requests.changed())
                    .await
                    .is_ok();
            is_thorough = is_requested || (is_thorough && found.is_err());
        }
    }

    /// It waits until its events are handled, so that the next scan queues no file that is still waiting.
    async fn scan(&self, shard: &Shard, retry_failed: bool) -> Result<Found> {
        let listing = self.listings.acquire().await;
        self.prepare().await?;
        let scanned = self.scanner.scan(shard, retry_failed).await;
        drop(listing);
        let logged =
            self.state().warnings.insert(shard.clone(), scanned.warnings.clone()).unwrap_or_default();
        for warning in scanned.warnings.difference(&logged) {
            tracing::warn!(pipeline = self.scanner.pipeline.name, "{warning}");
        }
        if let Some(ticket) = scanned.ticket {
            let place = Some(shard.path(""))
                .filter(|path| !path.is_empty())
                .map(|path| format!(" in {path}"))
                .unwrap_or_default();
            let text = format!("a scan found {} to look at{place}", counted(scanned.files_queued, "file"));
            tracing::info!(pipeline = self.scanner.pipeline.name, "{text}");
            let noted = self.scanner.loader.note(&text).await;
            self.scanner.queue.drained(ticket).await;
            noted?;
        }
        scanned.summary.errors.into_iter().next().map_or(Ok(()), Err)?;
        self.scanned_at.store(chrono::Utc::now().timestamp_micros(), Ordering::Relaxed);
        Ok(Found {
            is_busy: scanned.files_queued + scanned.summary.files_deferred > 0,
            discovered: scanned.files_discovered,
        })
    }

    async fn prepare(&self) -> Result<()> {
        let mut prepared_at = self.prepared_at.lock().await;
        if prepared_at.is_none_or(|time| time.elapsed() > PREPARED_FOR) {
            self.scanner.loader.prepare().await?;
            *prepared_at = Some(Instant::now());
        }
        Ok(())
    }

    /// Keeps the fault to show, logs it if it is new, and gives the time until the next attempt.
    pub(crate) fn note(&self, subject: String, fault: Option<&Fault>) -> Duration {
        let (pipeline, faults) = (&self.scanner.pipeline, &mut self.state().faults);
        let Some(fault) = fault else {
            faults.remove(&subject);
            return pipeline.interval;
        };
        let is_repeated = faults.values().any(|known| known == fault);
        faults.insert(subject, fault.clone());
        if !is_repeated {
            tracing::error!(pipeline = pipeline.name, remedy = fault.remedy, "{}", fault.cause);
        }
        pipeline.interval.min(if fault.class == Class::NeedsPerson {
            AFTER_OTHER_FAULT
        } else {
            AFTER_PASSING_FAULT
        })
    }

    fn turn(&self, shard: &Shard) -> Arc<Turn> {
        self.state().turns.entry(shard.clone()).or_default().clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
