//! The routes with which the console's form looks things up for a draft. None saves anything.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use blobsluice_operations::{DraftOperation, Suggestions};
use utoipa_axum::routes;

use super::drafts::{BrowseRequest, Draft};
use super::extract::JsonBody;
use super::state::{Api, JsonResult, Routes};
use crate::secrets::references_in;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(secrets)).routes(routes!(destination)).routes(routes!(suggest))
}

/// The references that stand for a secret of `edits` or of `pasted`. That of a database's URL has the URL without its
/// password, and any other has null.
#[utoipa::path(
    post, path = "/drafts/secrets", request_body = Draft,
    responses((status = OK, body = BTreeMap<String, Option<String>>)),
)]
async fn secrets(
    State(api): State<Api>,
    JsonBody(draft): JsonBody<Draft>,
) -> JsonResult<BTreeMap<String, Option<String>>> {
    let mut references = BTreeMap::new();
    for text in draft.originals(&api.coordinator)?.iter().rev() {
        references.extend(references_in(text)?);
    }
    Ok(Json(references))
}

/// Connects to the Destination.
#[utoipa::path(post, path = "/drafts/destination", request_body = Draft, responses((status = OK)))]
async fn destination(State(api): State<Api>, JsonBody(draft): JsonBody<Draft>) -> JsonResult<()> {
    api.try_draft(&draft.to_file(&api.coordinator)?.text, DraftOperation::Destination).await
}

/// The rules that `init` would write for the files in a folder.
#[utoipa::path(
    post, path = "/drafts/suggest", request_body = BrowseRequest,
    responses((status = OK, body = Suggestions)),
)]
async fn suggest(
    State(api): State<Api>,
    JsonBody(request): JsonBody<BrowseRequest>,
) -> JsonResult<Suggestions> {
    let text = request.draft.to_file(&api.coordinator)?.text;
    api.try_draft(&text, DraftOperation::Suggest(request.place)).await
}
