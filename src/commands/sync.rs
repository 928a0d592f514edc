//! One pass: scan every shard, and load what the scans queue.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_bus::MemoryQueue;
use blobsluice_decoder::{Worker, usual_slots};
use blobsluice_model::event::{Lane, Queue, Ticket};
use blobsluice_model::file::Shard;
use blobsluice_model::report::Summary;
use blobsluice_model::storage::Storage;
use blobsluice_model::{Class, Fault, Result};
use futures::{StreamExt, stream};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Report, complain};
use crate::log::BARS;
use crate::wiring::Wired;

const SHARDS_AT_ONCE: usize = 4;
/// Between attempts to get started. Loads have retries of their own.
const PAUSES: [u64; 4] = [100, 400, 1000, 2000];
const BETWEEN_LINES: Duration = Duration::from_secs(10);
const INTERRUPTED: u8 = 130;

/// The summary so far, and the number of events finished.
#[derive(Default)]
struct Progress(Mutex<(Summary, u64)>);

impl Progress {
    fn lock(&self) -> MutexGuard<'_, (Summary, u64)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, summary: Summary, events: u64) {
        let (total, finished) = &mut *self.lock();
        let known = total.errors.len();
        total.add(summary);
        total.errors[known..].iter().for_each(complain);
        *finished += events;
    }

    fn fail(&self, fault: Fault) {
        self.add(Summary { errors: vec![fault], ..Summary::default() }, 0);
    }
}

/// `done` is what the command has loaded already.
pub async fn sync(wired: &Wired, done: Summary) -> Result<Report> {
    let (started, stop) = (Instant::now(), blobsluice_node::on_signal().map_err(Fault::bug)?);
    let (progress, queue) =
        (Arc::new(Progress(Mutex::new((done, 0)))), Arc::new(MemoryQueue::new(Lane::Scanned)));
    let reporter = progress.clone();
    let worker = Worker {
        decoder: wired.decoder.clone(),
        queue: queue.clone(),
        slots: Arc::new(Semaphore::new(usual_slots())),
        report: Arc::new(move |summary| reporter.add(summary, 1)),
    };
    let bar = BARS.add(ProgressBar::new(1));
    tokio::select! {
        () = pass(wired, &queue, &progress) => {}
        () = worker.run(CancellationToken::new()) => {}
        () = show(&bar, wired, &*queue, &progress) => {}
        () = stop.cancelled() => progress.fail(Fault::passing("interrupted, and the loads under way rolled back").with_remedy("sync again to go on")),
    }
    bar.finish_and_clear();
    wired.decoder.messages.log_all();

    let mut summary = std::mem::take(&mut progress.lock().0);
    summary.failures.sort_by(|a, b| a.file.cmp(&b.file));
    if summary == (Summary { files_unmatched: summary.files_unmatched, ..Summary::default() }) {
        tracing::warn!("no rule takes any file; `check` shows what each rule looks for");
    }
    if summary.changed_something() && !stop.is_cancelled() {
        wired
            .loader
            .note(&format!("sync: {summary}"))
            .await
            .err()
            .iter()
            .for_each(|fault| tracing::warn!("{fault}"));
    }
    let seconds = started.elapsed().as_secs_f64();
    let rate = format!(", {} rows/s", HumanCount((summary.rows_loaded as f64 / seconds) as u64));
    let text = format!("{summary} in {seconds:.1} s{}\n", if summary.rows_loaded > 0 { &rate } else { "" });
    let report = Report::new(json!(summary), text, summary.is_success());
    Ok(Report { status: if stop.is_cancelled() { INTERRUPTED } else { report.status }, ..report })
}

async fn pass(wired: &Wired, queue: &Arc<MemoryQueue>, progress: &Progress) {
    if let Err(fault) = patiently(&PAUSES, async || wired.loader.prepare().await).await {
        return progress.fail(fault);
    }
    let scanner = wired.scanner(queue.clone());
    let scan = async |shard: Shard| {
        let attempt = async || {
            let scanned = scanner.scan(&shard, true).await;
            scanned.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            // Once it has queued files, another scan would count them twice.
            scanned
                .summary
                .errors
                .first()
                .filter(|_| scanned.files_queued == 0)
                .cloned()
                .map_or(Ok(scanned.summary), Err)
        };
        patiently(&PAUSES[2..3], attempt)
            .await
            .map_or_else(|fault| progress.fail(fault), |summary| progress.add(summary, 0));
    };
    // Sources go side by side, so that one which is slow to fail holds up no other.
    let sources =
        wired.pipeline.sources.keys().map(async |source| match wired.sources.shards(source).await {
            Ok(shards) => stream::iter(shards).for_each_concurrent(SHARDS_AT_ONCE, scan).await,
            Err(fault) => progress.fail(fault),
        });
    stream::iter(sources).for_each_concurrent(SHARDS_AT_ONCE, |source| source).await;
    queue.drained(Ticket { epoch: 0, sequence: u64::MAX }).await;
}

async fn patiently<T>(pauses: &[u64], attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    for &millis in pauses {
        match attempt().await {
            Err(fault) if fault.class == Class::Passing => {
                tokio::time::sleep(Duration::from_millis(millis)).await
            }
            other => return other,
        }
    }
    attempt().await
}

/// A bar on a terminal, and a line now and then elsewhere. It never ends.
async fn show(bar: &ProgressBar, wired: &Wired, queue: &dyn Queue, progress: &Progress) {
    bar.set_style(
        ProgressStyle::with_template("{spinner} {elapsed} {bar:24} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar()),
    );
    let mut last_line = Instant::now();
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let waiting = queue.backlog().await.unwrap_or_default().events;
        let (summary, finished) = &*progress.lock();
        let deferred =
            if wired.sources.is_throttled() { "; deferred, as the storage is throttling" } else { "" };
        let text = format!("{summary}; {} rows read{deferred}", HumanCount(wired.decoder.rows_decoded()));
        if bar.is_hidden() && last_line.elapsed() > BETWEEN_LINES {
            tracing::info!("{text}");
            last_line = Instant::now();
        }
        bar.set_length((finished + waiting).max(1));
        bar.set_position(*finished);
        bar.set_message(text);
    }
}
