//! The routes that only read.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use blobsluice_model::ledger::FileStatus;
use blobsluice_model::report::Journal;
use blobsluice_operations::{
    FilePage, FilesQuery, JournalQuery, Operation, PipelineView, RejectPage, RejectsQuery, StatusQuery,
    StatusReport, TableShape, TablesQuery,
};
use utoipa_axum::routes;

use super::basis::etag;
use super::extract::QueryParameters;
use super::state::{Api, JsonResult, Routes};
use crate::activity::Sample;
use crate::cluster::NodeView;
use crate::refusal::Refusal;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(nodes))
        .routes(routes!(coordinators))
        .routes(routes!(pipelines))
        .routes(routes!(pipeline))
        .routes(routes!(file))
        .routes(routes!(activity))
        .routes(routes!(status))
        .routes(routes!(counts))
        .routes(routes!(files))
        .routes(routes!(tables))
        .routes(routes!(journal))
        .routes(routes!(rejects))
}

/// The live nodes, and the shards that each holds.
#[utoipa::path(get, path = "/nodes", responses((status = OK, body = Vec<NodeView>)))]
async fn nodes(State(api): State<Api>) -> Json<Vec<NodeView>> {
    Json(api.coordinator.nodes())
}

/// The URLs of the coordinators that share a store. Empty if there is no store, and so only this one.
#[utoipa::path(get, path = "/coordinators", responses((status = OK, body = Vec<String>)))]
async fn coordinators(State(api): State<Api>) -> Json<Vec<String>> {
    Json(api.coordinator.coordinator_urls())
}

/// Every pipeline, with its health.
#[utoipa::path(get, path = "/pipelines", responses((status = OK, body = Vec<PipelineView>)))]
async fn pipelines(State(api): State<Api>) -> Json<Vec<PipelineView>> {
    Json(api.coordinator.pipelines())
}

/// One pipeline's health.
#[utoipa::path(
    get, path = "/pipelines/{name}", params(("name" = String, Path)),
    responses((status = OK, body = PipelineView)),
)]
async fn pipeline(State(api): State<Api>, Path(name): Path<String>) -> JsonResult<PipelineView> {
    api.coordinator.pipeline(&name).map(Json)
}

/// The pipeline file, with `${...}` in place of each secret. Its ETag is the pipeline's generation.
#[utoipa::path(
    get, path = "/pipelines/{name}/file", params(("name" = String, Path)),
    responses((status = OK, body = String)),
)]
async fn file(State(api): State<Api>, Path(name): Path<String>) -> Result<impl IntoResponse, Refusal> {
    let spec = api.coordinator.spec(&name)?;
    Ok(([(header::ETAG, etag(spec.generation))], blobsluice_config::shown(&spec.text)?))
}

/// What was committed in each ten seconds of the last day. After a restart, older samples may cover a minute.
#[utoipa::path(
    get, path = "/pipelines/{name}/activity", params(("name" = String, Path)),
    responses((status = OK, body = Vec<Sample>)),
)]
async fn activity(State(api): State<Api>, Path(name): Path<String>) -> JsonResult<Vec<Sample>> {
    api.coordinator.activity(&name).map(Json)
}

/// What `status` shows. It reads the whole ledger, and lists the storage unless `ledger_only`.
#[utoipa::path(
    get, path = "/pipelines/{name}/status", params(("name" = String, Path), StatusQuery),
    responses((status = OK, body = StatusReport)),
)]
async fn status(
    State(api): State<Api>,
    Path(name): Path<String>,
    QueryParameters(query): QueryParameters<StatusQuery>,
) -> JsonResult<StatusReport> {
    let Json(status) = api.operate(&name, Operation::Status(query)).await?;
    Ok(Json(StatusReport { pipeline: Some(api.coordinator.pipeline(&name)?), ..status }))
}

/// How many files the ledger has in each state.
#[utoipa::path(
    get, path = "/pipelines/{name}/counts", params(("name" = String, Path)),
    responses((status = OK, body = BTreeMap<FileStatus, u64>)),
)]
async fn counts(State(api): State<Api>, Path(name): Path<String>) -> JsonResult<BTreeMap<FileStatus, u64>> {
    api.operate(&name, Operation::Counts {}).await
}

/// A page of the ledger's files, in the order of their paths.
#[utoipa::path(
    get, path = "/pipelines/{name}/files", params(("name" = String, Path), FilesQuery),
    responses((status = OK, body = FilePage)),
)]
async fn files(
    State(api): State<Api>,
    Path(name): Path<String>,
    QueryParameters(query): QueryParameters<FilesQuery>,
) -> JsonResult<FilePage> {
    api.operate(&name, Operation::Files(query)).await
}

/// The tables and their columns, in the order of their names.
#[utoipa::path(
    get, path = "/pipelines/{name}/tables", params(("name" = String, Path), TablesQuery),
    responses((status = OK, body = Vec<TableShape>)),
)]
async fn tables(
    State(api): State<Api>,
    Path(name): Path<String>,
    QueryParameters(query): QueryParameters<TablesQuery>,
) -> JsonResult<Vec<TableShape>> {
    api.operate(&name, Operation::Tables(query)).await
}

/// The latest history, and the first rejected rows.
#[utoipa::path(
    get, path = "/pipelines/{name}/journal", params(("name" = String, Path), JournalQuery),
    responses((status = OK, body = Journal)),
)]
async fn journal(
    State(api): State<Api>,
    Path(name): Path<String>,
    QueryParameters(query): QueryParameters<JournalQuery>,
) -> JsonResult<Journal> {
    api.operate(&name, Operation::Journal(query)).await
}

/// A page of the rejected rows, in the order of files and lines.
#[utoipa::path(
    get, path = "/pipelines/{name}/rejects", params(("name" = String, Path), RejectsQuery),
    responses((status = OK, body = RejectPage)),
)]
async fn rejects(
    State(api): State<Api>,
    Path(name): Path<String>,
    QueryParameters(query): QueryParameters<RejectsQuery>,
) -> JsonResult<RejectPage> {
    api.operate(&name, Operation::Rejects(query)).await
}
