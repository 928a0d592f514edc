//! Measures a pipeline's two queues, for the metrics and the heartbeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use blobsluice_model::event::{Backlog, Lane, Queue};

const MEASURING_INTERVAL: Duration = Duration::from_secs(2);

/// A pipeline's queues. Notified files have their own, so that they do not wait behind a back-fill.
#[derive(Clone)]
pub struct Queues {
    pub notified: Arc<dyn Queue>,
    pub scanned: Arc<dyn Queue>,
}

/// Keeps the metrics and `total_events` up to date. It never returns.
pub async fn keep_measuring(pipeline: String, queues: Queues, total_events: Arc<AtomicU64>) {
    loop {
        let notified = queues.notified.backlog().await.unwrap_or_default();
        let scanned = queues.scanned.backlog().await.unwrap_or_default();
        set_metrics(&pipeline, notified, scanned);
        total_events.store(notified.events + scanned.events, Ordering::Relaxed);
        tokio::time::sleep(MEASURING_INTERVAL).await;
    }
}

pub fn clear_metrics(pipeline: &str) {
    set_metrics(pipeline, Backlog::default(), Backlog::default());
}

fn set_metrics(pipeline: &str, notified: Backlog, scanned: Backlog) {
    for (lane, backlog) in [(Lane::Notified, notified), (Lane::Scanned, scanned)] {
        let labels = [("pipeline", pipeline.to_owned()), ("lane", lane.to_string())];
        metrics::gauge!("blobsluice_backlog_events", &labels).set(backlog.events as f64);
    }
    let oldest = notified.age.max(scanned.age);
    metrics::gauge!("blobsluice_oldest_waiting_seconds", "pipeline" => pipeline.to_owned()).set(oldest);
}
