//! `sync`: scans every shard once, and loads what the scans queue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use blobsluice_bus::MemoryQueue;
use blobsluice_decoder::{Worker, usual_slots};
use blobsluice_model::event::{Lane, Queue, Ticket};
use blobsluice_model::file::Shard;
use blobsluice_model::report::Summary;
use blobsluice_model::{Class, Fault, Result};
use blobsluice_scanner::{ScanOptions, Scanner};
use blobsluice_tasks::Backoff;
use futures::{StreamExt, stream};
use indicatif::{HumanCount, ProgressBar};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::outcome::{ExitStatus, Report};
use super::progress::Progress;
use super::render;
use crate::log::PROGRESS_BARS;
use crate::wiring::Components;

const SOURCES_AT_ONCE: usize = 4;
const SHARDS_AT_ONCE: usize = 4;
/// Waits three or four seconds in all for a Destination that is not up yet. Loads have retries of their own.
const PREPARE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(160), Duration::from_secs(2)).at_most(4);
/// One retry is enough, since each storage request in a scan has already been retried.
const SCAN_BACKOFF: Backoff = Backoff::new(Duration::from_millis(700), Duration::from_secs(1)).at_most(1);
/// Lies past every event that the in-memory queue will ever hold.
const ALL_EVENTS: Ticket = Ticket { epoch: 0, sequence: u64::MAX };

/// `already_loaded` is what the command did before this, as `resync --rebuild` does. It counts in the report.
pub async fn sync(components: &Components, already_loaded: Summary, allow_deletes: bool) -> Result<Report> {
    let started = Instant::now();
    let stop = blobsluice_node::on_signal().map_err(Fault::bug)?;
    let mut summary =
        scan_and_load(components, already_loaded, ScanOptions { retry_failed: true, allow_deletes }, &stop)
            .await;
    // The panics were logged when they happened.
    for fault in blobsluice_tasks::panics() {
        summary.add_error(fault);
    }
    summary.failures.sort_by(|a, b| a.file.cmp(&b.file));
    if summary == (Summary { files_unmatched: summary.files_unmatched, ..Summary::default() }) {
        tracing::warn!("no rule takes any file; `check` shows what each rule looks for");
    }
    // The history has each failure from when it was new, and a held file is counted again at every sync.
    if summary.files_loaded + summary.files_deleted + summary.files_superseded > 0
        && !stop.is_cancelled()
        && let Err(fault) = components.loader.note(&format!("sync: {summary}")).await
    {
        tracing::warn!("{fault}");
    }
    let line = summary_line(&summary, started.elapsed());
    let announcer = components.announcer();
    let announced =
        stop.run_until_cancelled(announcer.announce_once(&summary.errors)).await.unwrap_or_default();
    render::warn_of(&announced.late, &announced.faults);
    let mut json = json!(summary);
    (json["late"], json["alert_faults"]) = (json!(announced.late), json!(announced.faults));
    let mut report = Report::new(json, line, summary.is_success());
    if stop.is_cancelled() {
        report.status = ExitStatus::Interrupted;
    }
    Ok(report)
}

async fn scan_and_load(
    components: &Components,
    already_loaded: Summary,
    options: ScanOptions,
    stop: &CancellationToken,
) -> Summary {
    let progress = Arc::new(Progress::new(already_loaded));
    let queue: Arc<dyn Queue> = Arc::new(MemoryQueue::new(Lane::Scanned));
    let scanner = components.scanner(queue.clone());
    let worker_progress = progress.clone();
    let worker = Worker {
        decoder: components.decoder.clone(),
        queue: queue.clone(),
        slots: Arc::new(Semaphore::new(usual_slots())),
        report: Arc::new(move |summary| worker_progress.add_event(summary)),
    };
    let bar = PROGRESS_BARS.add(ProgressBar::new(1));
    // The worker and the bar never end by themselves.
    tokio::select! {
        () = scan_and_wait(&scanner, options, &progress) => {}
        () = worker.run(CancellationToken::new()) => {}
        () = progress.keep_showing(&bar, components, &*queue) => {}
        () = stop.cancelled() => {
            let fault = Fault::passing("interrupted, and the loads under way rolled back");
            progress.add_error(fault.with_remedy("sync again to go on"));
        }
    }
    bar.finish_and_clear();
    components.decoder.messages.log_all();
    progress.take_summary()
}

/// Returns once every event of every scan is finished.
async fn scan_and_wait(scanner: &Scanner, options: ScanOptions, progress: &Progress) {
    if let Err(fault) = PREPARE_BACKOFF.retry(is_passing, || scanner.prepare(true)).await {
        return progress.add_error(fault);
    }
    // Sources are scanned side by side, so that one which is slow to fail holds up no other.
    stream::iter(scanner.pipeline.sources.keys())
        .for_each_concurrent(SOURCES_AT_ONCE, |source| scan_source(scanner, source, options, progress))
        .await;
    scanner.queue.drained(ALL_EVENTS).await;
    // A table may lack rows that the ledger calls loaded, though no load has met it.
    if let Err(fault) = scanner.loader.probe().await
        && !is_passing(&fault)
    {
        progress.add_error(fault);
    }
}

async fn scan_source(scanner: &Scanner, source: &str, options: ScanOptions, progress: &Progress) {
    let scan = async |shard: Shard| match SCAN_BACKOFF
        .retry(is_passing, || scan_shard(scanner, &shard, options))
        .await
    {
        Ok(summary) => progress.add(summary),
        Err(fault) => progress.add_error(fault),
    };
    match scanner.storage.shards(source).await {
        Ok(shards) => stream::iter(shards).for_each_concurrent(SHARDS_AT_ONCE, scan).await,
        Err(fault) => progress.add_error(fault),
    }
}

/// Fails only if the scan can be repeated. Once it has queued files, a second scan would count them twice, so its
/// fault stays in the summary.
async fn scan_shard(scanner: &Scanner, shard: &Shard, options: ScanOptions) -> Result<Summary> {
    let mut scanned = scanner.scan_with(shard, options).await;
    for warning in &scanned.warnings {
        tracing::warn!("{warning}");
    }
    match scanned.summary.errors.first() {
        Some(fault) if scanned.files_queued == 0 => Err(fault.clone()),
        _ => {
            scanned.held_deletions.into_iter().for_each(|fault| scanned.summary.add_error(fault));
            Ok(scanned.summary)
        }
    }
}

fn is_passing(fault: &Fault) -> bool {
    fault.class == Class::Passing
}

fn summary_line(summary: &Summary, elapsed: Duration) -> String {
    let seconds = elapsed.as_secs_f64();
    let mut line = format!("{summary} in {seconds:.1} s");
    if summary.rows_loaded > 0 {
        line += &format!(", {} rows/s", HumanCount((summary.rows_loaded as f64 / seconds) as u64));
    }
    line + "\n"
}
