//! Measures a pipeline's two queues, for the metrics and the heartbeat.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use blobsluice_model::event::{Backlog, Lane, Queue};

use super::counted_queue::{Amount, CountedQueue};

const MEASURING_INTERVAL: Duration = Duration::from_secs(2);

/// A pipeline's queues. Notified files have their own, so that they do not wait behind a back-fill.
#[derive(Clone)]
pub struct Queues {
    pub notified: Arc<CountedQueue>,
    pub scanned: Arc<CountedQueue>,
}

#[derive(Clone, Copy, Default)]
pub struct Measure {
    /// Of all the scanners.
    pub events: u64,
    /// Of this one.
    pub left: Amount,
}

/// Keeps the metrics and `latest` up to date. It never returns.
pub async fn keep_measuring(pipeline: String, queues: Queues, latest: Arc<Mutex<Measure>>) {
    loop {
        let notified = queues.notified.backlog().await.unwrap_or_default();
        let scanned = queues.scanned.backlog().await.unwrap_or_default();
        set_metrics(&pipeline, notified, scanned);
        let left = queues.notified.left().await.unwrap_or_default()
            + queues.scanned.left().await.unwrap_or_default();
        *latest.lock().unwrap_or_else(PoisonError::into_inner) =
            Measure { events: notified.events + scanned.events, left };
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
