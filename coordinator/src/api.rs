//! The HTTP API under `/api/v1`, and the gRPC service that nodes beat to.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use blobsluice_model::{Class, Fault, Result};
use blobsluice_proto::coordinator_server::{self, CoordinatorServer};
use blobsluice_proto::{Assignment, Beat};
use serde_json::{Value, json};

use crate::operate::{Operation, StatusQuery};
use crate::{Coordinator, NodeView, PipelineView, Refusal};

/// Time for two beats, by which every node has heard of a change.
pub const NEWS_TAKES: Duration = Duration::from_millis(2500);

/// The nodes that do what the API asks.
#[async_trait]
pub trait Hands: Send + Sync + 'static {
    /// Gives the operation's report.
    async fn operate(&self, pipeline: &str, operation: Operation) -> Result<Value>;
    /// The pipeline was deleted.
    async fn forget(&self, pipeline: &str);
}

#[derive(Clone)]
struct Api {
    coordinator: Arc<Coordinator>,
    hands: Arc<dyn Hands>,
}

impl Api {
    async fn operate(&self, name: &str, operation: Operation) -> Result<Value> {
        // A pipeline's generation is the time at which it was applied.
        let generation = self.coordinator.pipeline(name).map_or(0, |view| view.generation);
        let age = Duration::from_millis(
            chrono::Utc::now().timestamp_millis().cast_unsigned().saturating_sub(generation),
        );
        tokio::time::sleep(NEWS_TAKES.saturating_sub(age)).await;
        self.hands.operate(name, operation).await
    }
}

type Answer<T> = Result<Json<T>, Refusal>;
type Name = Path<String>;

pub fn routes(coordinator: Arc<Coordinator>, hands: Arc<dyn Hands>) -> Router {
    let routes = Router::new()
        .route("/nodes", get(nodes))
        .route("/pipelines", get(pipelines))
        .route("/pipelines/{name}", get(pipeline).put(apply).delete(delete))
        .route("/pipelines/{name}/file", get(file))
        .route("/pipelines/{name}/status", get(status))
        .route("/pipelines/{name}/{action}", post(act));
    Router::new().nest("/api/v1", routes).with_state(Api { coordinator, hands })
}

pub fn heartbeats(coordinator: Arc<Coordinator>) -> Router {
    blobsluice_node::rpc::route(CoordinatorServer::from_arc(coordinator))
}

#[async_trait]
impl coordinator_server::Coordinator for Coordinator {
    async fn heartbeat(
        &self,
        beat: tonic::Request<Beat>,
    ) -> Result<tonic::Response<Assignment>, tonic::Status> {
        Ok(Self::heartbeat(self, beat.into_inner()).into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, body) = match self {
            Self::NoSuchPipeline => (
                StatusCode::NOT_FOUND,
                json!({"cause": "there is no such pipeline", "remedy": "`list` shows them"}),
            ),
            Self::Mistake(mistake) => (StatusCode::BAD_REQUEST, json!(mistake)),
            Self::Fault(fault) if fault.class == Class::NeedsPerson => (StatusCode::CONFLICT, json!(fault)),
            Self::Fault(fault) => (StatusCode::SERVICE_UNAVAILABLE, json!(fault)),
        };
        (status, Json(body)).into_response()
    }
}

async fn nodes(State(api): State<Api>) -> Json<Vec<NodeView>> {
    Json(api.coordinator.nodes())
}

async fn pipelines(State(api): State<Api>) -> Json<Vec<PipelineView>> {
    Json(api.coordinator.pipelines())
}

async fn pipeline(State(api): State<Api>, Path(name): Name) -> Answer<PipelineView> {
    api.coordinator.pipeline(&name).map(Json)
}

async fn file(State(api): State<Api>, Path(name): Name) -> Result<String, Refusal> {
    api.coordinator.text(&name)
}

async fn apply(State(api): State<Api>, Path(name): Name, text: String) -> Answer<PipelineView> {
    blobsluice_config::Pipeline::parse(&text)
        .and_then(|_| blobsluice_config::redacted(&text, &[]))
        .map_err(Refusal::Mistake)?;
    api.coordinator.apply(&name, text)?;
    tracing::info!(pipeline = name, "applied");
    api.coordinator.pipeline(&name).map(Json)
}

async fn delete(State(api): State<Api>, Path(name): Name) -> Answer<Value> {
    api.coordinator.delete(&name)?;
    api.hands.forget(&name).await;
    Ok(Json(json!({"deleted": name})))
}

async fn status(State(api): State<Api>, Path(name): Name, Query(query): Query<StatusQuery>) -> Answer<Value> {
    let view = api.coordinator.pipeline(&name)?;
    let mut report = api.operate(&name, Operation::Status(query)).await.map_err(Refusal::Fault)?;
    report["pipeline"] = json!(view);
    Ok(Json(report))
}

async fn act(
    State(api): State<Api>,
    Path((name, action)): Path<(String, String)>,
    body: String,
) -> Answer<Value> {
    api.coordinator.pipeline(&name)?;
    match action.as_str() {
        "pause" | "resume" => api.coordinator.set_paused(&name, action == "pause")?,
        "sync" => api.coordinator.request_scan(&name)?,
        _ => {
            let wrong = |error: serde_json::Error| {
                Refusal::Mistake(blobsluice_config::Mistake::new("", error.to_string(), "see docs/api.md"))
            };
            let options: Value =
                serde_json::from_str(if body.trim().is_empty() { "{}" } else { &body }).map_err(wrong)?;
            let operation: Operation = serde_json::from_value(json!({action: options})).map_err(wrong)?;
            let queues_files = matches!(operation, Operation::Resync(_) | Operation::Skip(_));
            // A caller that hangs up must not leave files queued with no scan to come.
            let operating = tokio::spawn(async move {
                let report = api.operate(&name, operation).await;
                if queues_files {
                    api.coordinator.request_scan(&name)?;
                }
                report.map(Json).map_err(Refusal::Fault)
            });
            return operating.await.map_err(|error| Refusal::Fault(Fault::bug(error)))?;
        }
    }
    Ok(Json(json!(api.coordinator.pipeline(&name)?)))
}
