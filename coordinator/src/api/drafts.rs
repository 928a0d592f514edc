//! Pipelines that a form is still working on. No reply holds a secret: the form has a reference in its place.

use axum::Json;
use axum::extract::State;
use blobsluice_config::{Mistake, Pipeline, Section, redacted, restored, shown};
use blobsluice_model::Fault;
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Api, Routes, Shared, typed};
use crate::operate::{Check, Listing, Place, PublicKey, Trial};
use crate::{PipelineView, Refusal};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(read_draft))
        .routes(routes!(draft_file))
        .routes(routes!(check_draft))
        .routes(routes!(browse))
        .routes(routes!(public_key))
        .routes(routes!(apply_draft))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Draft {
    /// The keys of a pipeline file.
    #[schema(value_type = Object)]
    pipeline: Value,
    /// The pipeline that the draft is to replace. A secret's reference that was left as it was keeps that secret.
    edits: Option<String>,
    /// The text that the draft was read from, whose secrets are kept likewise.
    pasted: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct PipelineText {
    text: String,
}

#[derive(Deserialize, ToSchema)]
struct Browse {
    draft: Draft,
    place: Place,
}

#[derive(Deserialize, ToSchema)]
struct Tunnel {
    draft: Draft,
    /// The name under `sources`, or empty.
    source: String,
}

impl Api {
    /// The draft as a pipeline file with its secrets, and its name.
    fn complete(&self, draft: &Draft) -> Result<(String, String), Refusal> {
        let stored = draft.edits.as_ref().map(|name| self.coordinator.text(name)).transpose()?;
        let text = restored(draft.pipeline.clone(), draft.pasted.iter().chain(&stored))?;
        // The lines are of a text that the user has never seen.
        let name = Pipeline::parse(&text).map_err(|mistake| Mistake { position: None, ..mistake })?.name;
        Ok((text, name))
    }

    /// The same, if it could be saved under its name.
    fn savable(&self, draft: &Draft) -> Result<(String, String), Refusal> {
        let (text, name) = self.complete(draft)?;
        match &draft.edits {
            Some(own) if *own != name => {
                Err(Mistake::new("name", "a pipeline cannot be renamed", format!("use `{own}`")).into())
            }
            None if self.coordinator.pipeline(&name).is_ok() => Err(Mistake::new(
                "name",
                "another pipeline has this name",
                "choose another, or edit that one",
            )
            .into()),
            _ => Ok((text, name)),
        }
    }
}

/// The keys of a pipeline file, with a reference in place of each secret.
#[utoipa::path(
    post, path = "/drafts/read", request_body = PipelineText,
    responses((status = OK, body = Object)),
)]
async fn read_draft(Json(file): Json<PipelineText>) -> Answer<Value> {
    Pipeline::parse(&file.text)?;
    let keys = redacted(&file.text, &Section::ALL)?;
    typed(serde_json::from_str(&keys).map_err(Fault::bug))
}

/// The draft as a pipeline file without its secrets, or its first mistake.
#[utoipa::path(post, path = "/drafts/file", request_body = Draft, responses((status = OK, body = String)))]
async fn draft_file(State(api): Shared, Json(draft): Json<Draft>) -> Result<String, Refusal> {
    Ok(shown(&api.savable(&draft)?.0)?)
}

/// Tests the connections, and shows what each rule would take. It writes nothing.
#[utoipa::path(post, path = "/drafts/check", request_body = Draft, responses((status = OK, body = Check)))]
async fn check_draft(State(api): Shared, Json(draft): Json<Draft>) -> Answer<Check> {
    let (text, _) = api.complete(&draft)?;
    let (storage, destination) = tokio::join!(
        api.hands.try_draft(&text, Trial::Storage),
        api.hands.try_draft(&text, Trial::Destination)
    );
    let mut check: Json<Check> = typed(storage)?;
    check.errors.extend(destination.err());
    Ok(check)
}

/// The first subfolders and files of a folder.
#[utoipa::path(
    post, path = "/drafts/browse", request_body = Browse,
    responses((status = OK, body = Listing)),
)]
async fn browse(State(api): Shared, Json(asked): Json<Browse>) -> Answer<Listing> {
    typed(api.hands.try_draft(&api.complete(&asked.draft)?.0, Trial::Browse(asked.place)).await)
}

/// The public half of a source's SSH key.
#[utoipa::path(
    post, path = "/drafts/public-key", request_body = Tunnel,
    responses((status = OK, body = PublicKey)),
)]
async fn public_key(State(api): Shared, Json(asked): Json<Tunnel>) -> Answer<PublicKey> {
    typed(api.hands.try_draft(&api.complete(&asked.draft)?.0, Trial::PublicKey(asked.source)).await)
}

/// Saves the draft, and starts it.
#[utoipa::path(
    post, path = "/drafts/apply", request_body = Draft,
    responses((status = OK, body = PipelineView)),
)]
async fn apply_draft(State(api): Shared, Json(draft): Json<Draft>) -> Answer<PipelineView> {
    let (text, name) = api.savable(&draft)?;
    api.apply(&name, text)
}
