//! The routes that change a pipeline, or put its nodes to work.

use axum::Json;
use axum::extract::{Path, State};
use blobsluice_config::Mistake;
use blobsluice_model::Fault;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Api, Name, Routes, Shared, malformed};
use crate::operate::{Check, Mended, Operation, Resync, Skip, Verdict, Verify};
use crate::{PipelineView, Refusal};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(apply, delete))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(sync))
        .routes(routes!(check))
        .routes(routes!(verify))
        .routes(routes!(resync))
        .routes(routes!(skip))
}

#[derive(Serialize, ToSchema)]
struct Deleted {
    deleted: String,
}

/// An empty body stands for `{}`.
fn options<T: DeserializeOwned>(body: &str) -> Result<T, Mistake> {
    let body = if body.trim().is_empty() { "{}" } else { body };
    Json::from_bytes(body.as_bytes()).map(|Json(options)| options).map_err(|refusal| {
        malformed::explain(&refusal.body_text())
            .unwrap_or_else(|| Mistake::new("", "the body cannot be read", "see /api/v1/openapi.json"))
    })
}

impl Api {
    pub(super) fn apply(&self, name: &str, text: String) -> Answer<PipelineView> {
        blobsluice_config::Pipeline::parse(&text)?;
        // Nodes get it without the secrets that they have no use for.
        blobsluice_config::redacted(&text, &[])?;
        self.coordinator.apply(name, text)?;
        tracing::info!(pipeline = name, "applied");
        self.coordinator.pipeline(name).map(Json)
    }

    async fn mend(self, name: String, operation: Operation) -> Answer<Mended> {
        // A caller that hangs up must not leave files queued with no scan to come.
        let operating = tokio::spawn(async move {
            let report = self.operate(&name, operation).await;
            self.coordinator.request_scan(&name).and(report)
        });
        operating.await.map_err(|error| Refusal::Fault(Fault::bug(error)))?
    }
}

/// Creates or updates a pipeline from its file.
#[utoipa::path(
    put, path = "/pipelines/{name}", params(("name" = String, Path)), request_body = String,
    responses((status = OK, body = PipelineView)),
)]
async fn apply(State(api): Shared, Path(name): Name, text: String) -> Answer<PipelineView> {
    api.apply(&name, text)
}

/// Removes a pipeline. Its tables and its ledger stay.
#[utoipa::path(
    delete, path = "/pipelines/{name}", params(("name" = String, Path)),
    responses((status = OK, body = Deleted)),
)]
async fn delete(State(api): Shared, Path(name): Name) -> Answer<Deleted> {
    api.coordinator.delete(&name)?;
    api.hands.forget(&name).await;
    Ok(Json(Deleted { deleted: name }))
}

/// Stops scanning and loading, once the loads under way are done.
#[utoipa::path(
    post, path = "/pipelines/{name}/pause", params(("name" = String, Path)),
    responses((status = OK, body = PipelineView)),
)]
async fn pause(State(api): Shared, Path(name): Name) -> Answer<PipelineView> {
    api.coordinator.set_paused(&name, true)?;
    api.coordinator.pipeline(&name).map(Json)
}

/// Goes on after a pause.
#[utoipa::path(
    post, path = "/pipelines/{name}/resume", params(("name" = String, Path)),
    responses((status = OK, body = PipelineView)),
)]
async fn resume(State(api): Shared, Path(name): Name) -> Answer<PipelineView> {
    api.coordinator.set_paused(&name, false)?;
    api.coordinator.pipeline(&name).map(Json)
}

/// Asks for a scan now, which also tries failed files again. It does not wait for it.
#[utoipa::path(
    post, path = "/pipelines/{name}/sync", params(("name" = String, Path)),
    responses((status = OK, body = PipelineView)),
)]
async fn sync(State(api): Shared, Path(name): Name) -> Answer<PipelineView> {
    api.coordinator.request_scan(&name)?;
    api.coordinator.pipeline(&name).map(Json)
}

/// Tests the connections, and shows what each rule takes.
#[utoipa::path(
    post, path = "/pipelines/{name}/check", params(("name" = String, Path)),
    responses((status = OK, body = Check)),
)]
async fn check(State(api): Shared, Path(name): Name) -> Answer<Check> {
    api.operate(&name, Operation::Check {}).await
}

/// Compares the storage, the ledger and the tables.
#[utoipa::path(
    post, path = "/pipelines/{name}/verify", params(("name" = String, Path)), request_body = Option<Verify>,
    responses((status = OK, body = Verdict)),
)]
async fn verify(State(api): Shared, Path(name): Name, body: String) -> Answer<Verdict> {
    api.operate(&name, Operation::Verify(options(&body)?)).await
}

/// Queues files to be loaded again, or rebuilds their tables.
#[utoipa::path(
    post, path = "/pipelines/{name}/resync", params(("name" = String, Path)), request_body = Option<Resync>,
    responses((status = OK, body = Mended)),
)]
async fn resync(State(api): Shared, Path(name): Name, body: String) -> Answer<Mended> {
    api.mend(name, Operation::Resync(options(&body)?)).await
}

/// Leaves files that are not loaded yet alone, until they change.
#[utoipa::path(
    post, path = "/pipelines/{name}/skip", params(("name" = String, Path)), request_body = Skip,
    responses((status = OK, body = Mended)),
)]
async fn skip(State(api): Shared, Path(name): Name, body: String) -> Answer<Mended> {
    api.mend(name, Operation::Skip(options(&body)?)).await
}
