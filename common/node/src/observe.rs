//! Serves `/healthz`, `/readyz`, `/metrics` and gRPC health. They need no token, and reveal no file names.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use blobsluice_model::{Fault, Result};
use metrics::{counter, describe_counter, describe_gauge, describe_histogram};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::rpc::route;

/// Says whether the node is ready. If not, the error says what the node is waiting for.
pub type Readiness = Arc<dyn Fn() -> Result<(), &'static str> + Send + Sync>;

const BUCKET_SECONDS: [f64; 12] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0];
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

/// Starts recording metrics, and returns the routes. A process may call this only once.
pub fn observe(readiness: Readiness) -> Result<Router> {
    let metrics = PrometheusBuilder::new()
        .set_buckets(&BUCKET_SECONDS)
        .and_then(PrometheusBuilder::install_recorder)
        .map_err(Fault::bug)?;
    describe_metrics();
    let readiness: Readiness = Arc::new(move || liveness().and_then(|()| readiness()));
    let (reporter, grpc_health) = tonic_health::server::health_reporter();
    let refreshing = keep_refreshing(metrics.clone(), reporter, readiness.clone());
    blobsluice_tasks::spawn("refreshing metrics and gRPC health", refreshing);
    let ready = move || std::future::ready(readiness().map(|()| "ready\n").map_err(unavailable));
    Ok(route(grpc_health)
        .route("/healthz", get(async || liveness().map(|()| "ok\n").map_err(unavailable)))
        .route("/readyz", get(ready))
        .route("/metrics", get(move || std::future::ready(metrics.render()))))
}

/// Shows the pipeline's counters at 0. Prometheus sees no increase in a counter's first sample, so the alerts would
/// miss whatever it counted first. Call it after [`observe`]. A repeat changes nothing.
pub fn start_counters(pipeline: &str) {
    for outcome in ["loaded", "unchanged", "failed", "deleted"] {
        counter!("blobsluice_files_total", "pipeline" => pipeline.to_owned(), "outcome" => outcome)
            .increment(0);
    }
    for name in [
        "blobsluice_rows_total",
        "blobsluice_rejects_total",
        "blobsluice_bytes_total",
        "blobsluice_unannounced_files_total",
    ] {
        counter!(name, "pipeline" => pipeline.to_owned()).increment(0);
    }
}

/// A panic may have left work undone, so it counts until the process restarts. Its message could name a file, so it is left out.
fn liveness() -> Result<(), &'static str> {
    if blobsluice_tasks::panics().is_empty() {
        Ok(())
    } else {
        Err("a background task has panicked; see the log")
    }
}

fn unavailable(why: &str) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"))
}

async fn keep_refreshing(metrics: PrometheusHandle, reporter: HealthReporter, readiness: Readiness) {
    // In gRPC's health protocol, an empty service name stands for the whole server.
    const WHOLE_SERVER: &str = "";
    loop {
        // Without this, a histogram's samples pile up until the next request for `/metrics`.
        metrics.run_upkeep();
        let status = if readiness().is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
        reporter.set_service_status(WHOLE_SERVER, status).await;
        tokio::time::sleep(REFRESH_INTERVAL).await;
    }
}

fn describe_metrics() {
    describe_gauge!("blobsluice_backlog_events", "Events that are not finished, by pipeline and lane");
    describe_gauge!(
        "blobsluice_oldest_waiting_seconds",
        "How long the oldest unfinished event has waited, by pipeline"
    );
    describe_gauge!(
        "blobsluice_pipeline_faults",
        "Faults that now stop some of a pipeline's work on this node"
    );
    describe_gauge!("blobsluice_late", "Rules and partners that are late by their `expect`, by pipeline");
    describe_gauge!("blobsluice_nodes", "Live nodes, by role");
    describe_gauge!("blobsluice_redis_up", "Whether Redis answered this loader's last call");
    describe_counter!("blobsluice_files_total", "Files, by pipeline and outcome");
    describe_counter!("blobsluice_rows_total", "Rows committed, by pipeline");
    describe_counter!("blobsluice_bytes_total", "Stored bytes of the files committed, by pipeline");
    describe_counter!("blobsluice_rejects_total", "Rows rejected, by pipeline");
    describe_counter!("blobsluice_retries_total", "Loads that started again, by pipeline and class of fault");
    describe_counter!("blobsluice_storage_retries_total", "Storage requests that were made again");
    describe_counter!("blobsluice_throttles_total", "Storage requests answered with 429, 500 or 503");
    describe_counter!(
        "blobsluice_notifications_total",
        "Storage notifications, by pipeline and what became of them"
    );
    describe_counter!(
        "blobsluice_unannounced_files_total",
        "Files that a scan found and no notification had brought in, by pipeline"
    );
    describe_histogram!(
        "blobsluice_stage_seconds",
        "Time taken, by pipeline and stage: scan, open, survey, load"
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_files_are_counted_from_zero() {
        let recorder = PrometheusBuilder::new().build_recorder();
        metrics::with_local_recorder(&recorder, || start_counters("shop"));
        let line = "blobsluice_files_total{pipeline=\"shop\",outcome=\"failed\"} 0\n";
        assert!(recorder.handle().render().contains(line));
    }
}
