//! The routes that change a pipeline's tables. The read-only token cannot call them.

use axum::extract::{Path, State};
use blobsluice_operations::{ChangeReport, DropOptions, Operation, RenameOptions, RetypeOptions};
use utoipa_axum::routes;

use super::actions::repair;
use super::extract::parse_options;
use super::state::{Api, JsonResult, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(retype)).routes(routes!(rename)).routes(routes!(drop))
}

/// Converts a table's stored values to the types that its rules declare.
#[utoipa::path(
    post, path = "/pipelines/{name}/retype", params(("name" = String, Path)), request_body = RetypeOptions,
    responses((status = OK, body = ChangeReport)),
)]
async fn retype(State(api): State<Api>, Path(name): Path<String>, body: String) -> JsonResult<ChangeReport> {
    repair(api, name, Operation::Retype(parse_options(&body)?)).await
}

/// Renames a table or a source, with its rows and its part of the ledger.
#[utoipa::path(
    post, path = "/pipelines/{name}/rename", params(("name" = String, Path)), request_body = RenameOptions,
    responses((status = OK, body = ChangeReport)),
)]
async fn rename(State(api): State<Api>, Path(name): Path<String>, body: String) -> JsonResult<ChangeReport> {
    api.operate(&name, Operation::Rename(parse_options(&body)?)).await
}

/// Drops tables, with their part of the ledger. Without `yes` it only lists them.
#[utoipa::path(
    post, path = "/pipelines/{name}/drop", params(("name" = String, Path)), request_body = Option<DropOptions>,
    responses((status = OK, body = ChangeReport)),
)]
async fn drop(State(api): State<Api>, Path(name): Path<String>, body: String) -> JsonResult<ChangeReport> {
    api.operate(&name, Operation::Drop(parse_options(&body)?)).await
}
