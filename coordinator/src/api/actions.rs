//! The routes that change a pipeline, or have its nodes do work. The read-only token cannot call them.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use blobsluice_model::Fault;
use blobsluice_operations::{
    CheckReport, Operation, PipelineView, RepairReport, ResyncOptions, SkipOptions, VerifyOptions,
    VerifyReport,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::basis::basis;
use super::extract::parse_options;
use super::state::{Api, JsonResult, Routes};
use crate::coordinator::Coordinator;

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
        .routes(routes!(allow_deletes))
}

#[derive(Serialize, ToSchema)]
struct Deleted {
    deleted: String,
}

/// Runs a repair, and then asks for a scan. That goes on in the background, so that a caller who
/// disconnects cannot leave files queued with no scan to come.
pub async fn repair<T: DeserializeOwned + Send + 'static>(
    api: Api,
    name: String,
    operation: Operation,
) -> JsonResult<T> {
    let task = blobsluice_tasks::spawn("repairing a pipeline", async move {
        let report = api.operate(&name, operation).await;
        api.edit(&name, Coordinator::request_scan).await?;
        report
    });
    task.await.ok().flatten().ok_or_else(|| Fault::bug("the repair did not finish"))?
}

/// Creates or updates a pipeline from its file. With `If-Match` and its generation, or `If-None-Match: *` for a new one,
/// it answers 412 if someone else has changed it meanwhile.
#[utoipa::path(
    put, path = "/pipelines/{name}", params(("name" = String, Path)), request_body = String,
    responses((status = OK, body = PipelineView)),
)]
async fn apply(
    State(api): State<Api>,
    Path(name): Path<String>,
    headers: HeaderMap,
    text: String,
) -> JsonResult<PipelineView> {
    api.apply(basis(&headers)?, &name, text).await
}

/// Removes a pipeline. Its tables and its ledger stay. It takes `If-Match` too.
#[utoipa::path(
    delete, path = "/pipelines/{name}", params(("name" = String, Path)),
    responses((status = OK, body = Deleted)),
)]
async fn delete(State(api): State<Api>, Path(name): Path<String>, headers: HeaderMap) -> JsonResult<Deleted> {
    let basis = basis(&headers)?;
    api.edit(&name, move |coordinator, name| coordinator.delete_on(basis, name)).await?;
    api.executor.forget(&name).await;
    Ok(Json(Deleted { deleted: name }))
}

/// Stops scanning and loading, once the loads under way are done.
#[utoipa::path(
    post, path = "/pipelines/{name}/pause", params(("name" = String, Path)),
    responses((status = OK, body = PipelineView)),
)]
async fn pause(State(api): State<Api>, Path(name): Path<String>) -> JsonResult<PipelineView> {
    api.edit(&name, |coordinator, name| coordinator.set_paused(name, true)).await?;
    api.coordinator.pipeline(&name).map(Json)
}

/// Resumes a paused pipeline.
#[utoipa::path(
    post, path = "/pipelines/{name}/resume", params(("name" = String, Path)),
    responses((status = OK, body = PipelineView)),
)]
async fn resume(State(api): State<Api>, Path(name): Path<String>) -> JsonResult<PipelineView> {
    api.edit(&name, |coordinator, name| coordinator.set_paused(name, false)).await?;
    api.coordinator.pipeline(&name).map(Json)
}

/// Asks for a scan now, which also tries failed files again. It returns without waiting for the scan.
#[utoipa::path(
    post, path = "/pipelines/{name}/sync", params(("name" = String, Path)),
    responses((status = OK, body = PipelineView)),
)]
async fn sync(State(api): State<Api>, Path(name): Path<String>) -> JsonResult<PipelineView> {
    api.edit(&name, Coordinator::request_scan).await?;
    api.coordinator.pipeline(&name).map(Json)
}

/// Tests the connections, and shows what each rule takes.
#[utoipa::path(
    post, path = "/pipelines/{name}/check", params(("name" = String, Path)),
    responses((status = OK, body = CheckReport)),
)]
async fn check(State(api): State<Api>, Path(name): Path<String>) -> JsonResult<CheckReport> {
    api.operate(&name, Operation::Check {}).await
}

/// Compares the storage, the ledger and the tables.
#[utoipa::path(
    post, path = "/pipelines/{name}/verify", params(("name" = String, Path)), request_body = Option<VerifyOptions>,
    responses((status = OK, body = VerifyReport)),
)]
async fn verify(State(api): State<Api>, Path(name): Path<String>, body: String) -> JsonResult<VerifyReport> {
    api.operate(&name, Operation::Verify(parse_options(&body)?)).await
}

/// Queues files to be loaded again, or rebuilds their tables.
#[utoipa::path(
    post, path = "/pipelines/{name}/resync", params(("name" = String, Path)), request_body = Option<ResyncOptions>,
    responses((status = OK, body = RepairReport)),
)]
async fn resync(State(api): State<Api>, Path(name): Path<String>, body: String) -> JsonResult<RepairReport> {
    repair(api, name, Operation::Resync(parse_options(&body)?)).await
}

/// Keeps files that are not loaded yet out of the tables, until they change.
#[utoipa::path(
    post, path = "/pipelines/{name}/skip", params(("name" = String, Path)), request_body = SkipOptions,
    responses((status = OK, body = RepairReport)),
)]
async fn skip(State(api): State<Api>, Path(name): Path<String>, body: String) -> JsonResult<RepairReport> {
    repair(api, name, Operation::Skip(parse_options(&body)?)).await
}

/// Removes the rows of the deleted files that `max_deleted` holds.
#[utoipa::path(
    post, path = "/pipelines/{name}/allow-deletes", params(("name" = String, Path)),
    responses((status = OK, body = RepairReport)),
)]
async fn allow_deletes(State(api): State<Api>, Path(name): Path<String>) -> JsonResult<RepairReport> {
    repair(api, name, Operation::AllowDeletes {}).await
}
