//! The routes for drafts: pipelines that are being edited in the console's form. No response holds a secret. The form
//! gets a `${...}` reference in place of each.

use axum::Json;
use axum::extract::State;
use blobsluice_config::{Mistake, Pipeline, Section, redacted, restored, shown};
use blobsluice_model::Fault;
use blobsluice_model::table::Table;
use blobsluice_operations::{
    CheckReport, DraftOperation, FolderContents, FolderLocation, PipelineView, PublicKey, Sampled,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::JsonBody;
use super::state::{Api, JsonResult, Routes};
use crate::coordinator::Coordinator;
use crate::edit::Basis;
use crate::refusal::Refusal;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(read_draft))
        .routes(routes!(draft_file))
        .routes(routes!(check_draft))
        .routes(routes!(notify))
        .routes(routes!(browse))
        .routes(routes!(public_key))
        .routes(routes!(apply_draft))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    /// The keys of a pipeline file.
    #[schema(value_type = Object)]
    pipeline: Value,
    /// The name of the pipeline that the draft is to replace. Unchanged references keep that pipeline's secrets.
    edits: Option<String>,
    /// The generation of that pipeline when the draft was read from it. If it has changed since, saving gives 412.
    generation: Option<u64>,
    /// The pasted file that the draft was read from. Unchanged references keep that file's secrets.
    pasted: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct PipelineText {
    text: String,
}

#[derive(Deserialize, ToSchema)]
#[schema(as = Browse)]
pub struct BrowseRequest {
    pub draft: Draft,
    pub place: FolderLocation,
}

#[derive(Deserialize, ToSchema)]
#[schema(as = Tunnel)]
struct PublicKeyRequest {
    draft: Draft,
    /// The name under `sources`. Empty if the pipeline has a single `source`.
    source: String,
}

/// A draft as a valid pipeline file, with its secrets.
pub struct DraftFile {
    name: String,
    pub text: String,
}

impl Draft {
    /// The texts whose secrets its references may stand for. The first that has one counts.
    pub fn originals(&self, coordinator: &Coordinator) -> Result<Vec<String>, Refusal> {
        let stored =
            self.edits.as_ref().map(|name| coordinator.spec(name).map(|spec| spec.text)).transpose()?;
        Ok(self.pasted.iter().cloned().chain(stored).collect())
    }

    pub fn to_file(&self, coordinator: &Coordinator) -> Result<DraftFile, Refusal> {
        let text = restored(self.pipeline.clone(), self.originals(coordinator)?)?;
        // A position would refer to a text that the user has never seen.
        let name = Pipeline::parse(&text).map_err(|mistake| Mistake { position: None, ..mistake })?.name;
        Ok(DraftFile { name, text })
    }

    /// Like [`Self::to_file`], but it also refuses a name under which the draft could not be saved.
    fn to_savable_file(&self, coordinator: &Coordinator) -> Result<DraftFile, Refusal> {
        let file = self.to_file(coordinator)?;
        let mistake = match &self.edits {
            Some(edited) if *edited != file.name => {
                Mistake::new("name", "a pipeline cannot be renamed", format!("use `{edited}`"))
            }
            None if coordinator.pipeline(&file.name).is_ok() => {
                Mistake::new("name", "another pipeline has this name", "choose another, or edit that one")
            }
            _ => return Ok(file),
        };
        Err(mistake.into())
    }
}

/// The keys of a pipeline file, with a reference in place of each secret.
#[utoipa::path(
    post, path = "/drafts/read", request_body = PipelineText,
    responses((status = OK, body = Object)),
)]
async fn read_draft(JsonBody(file): JsonBody<PipelineText>) -> JsonResult<Value> {
    Pipeline::parse(&file.text)?;
    let keys = redacted(&file.text, &Section::ALL)?;
    Ok(Json(serde_json::from_str(&keys).map_err(Fault::bug)?))
}

/// The draft as a pipeline file without its secrets, or its first mistake.
#[utoipa::path(post, path = "/drafts/file", request_body = Draft, responses((status = OK, body = String)))]
async fn draft_file(State(api): State<Api>, JsonBody(draft): JsonBody<Draft>) -> Result<String, Refusal> {
    Ok(shown(&draft.to_savable_file(&api.coordinator)?.text)?)
}

/// Tests the connections, and shows what each rule would take. It writes nothing.
#[utoipa::path(post, path = "/drafts/check", request_body = Draft, responses((status = OK, body = CheckReport)))]
async fn check_draft(State(api): State<Api>, JsonBody(draft): JsonBody<Draft>) -> JsonResult<CheckReport> {
    let text = draft.to_file(&api.coordinator)?.text;
    // No node of a cluster has the secrets for more than one of these steps.
    let (tables, hooks) = tokio::join!(
        ask::<Vec<Table>>(&api, &text, DraftOperation::Tables),
        ask::<Vec<Fault>>(&api, &text, DraftOperation::CheckHooks)
    );
    let existing = tables.clone().unwrap_or_default();
    let Json(Sampled { mut report, needs }) = api.try_draft(&text, DraftOperation::Sample(existing)).await?;
    let vetted = match tables {
        Ok(_) => ask(&api, &text, DraftOperation::Vet(needs)).await,
        Err(fault) => Err(fault),
    };
    match vetted {
        Ok(vetted) => report.add(vetted),
        Err(fault) => report.add_errors([fault]),
    }
    report.add_errors(hooks.unwrap_or_else(|fault| vec![fault]));
    Ok(Json(report))
}

async fn ask<T: DeserializeOwned>(api: &Api, text: &str, operation: DraftOperation) -> Result<T, Fault> {
    serde_json::from_value(api.executor.try_draft(text, operation).await?).map_err(Fault::bug)
}

/// Posts a test message to each receiver of `notify`, and gives the faults of those that did not take it.
#[utoipa::path(post, path = "/drafts/notify", request_body = Draft, responses((status = OK, body = Vec<Fault>)))]
async fn notify(State(api): State<Api>, JsonBody(draft): JsonBody<Draft>) -> JsonResult<Vec<Fault>> {
    api.try_draft(&draft.to_file(&api.coordinator)?.text, DraftOperation::Notify).await
}

/// The first subfolders and files of a folder.
#[utoipa::path(
    post, path = "/drafts/browse", request_body = BrowseRequest,
    responses((status = OK, body = FolderContents)),
)]
async fn browse(
    State(api): State<Api>,
    JsonBody(request): JsonBody<BrowseRequest>,
) -> JsonResult<FolderContents> {
    let text = request.draft.to_file(&api.coordinator)?.text;
    api.try_draft(&text, DraftOperation::Browse(request.place)).await
}

/// The public half of a source's SSH key.
#[utoipa::path(
    post, path = "/drafts/public-key", request_body = PublicKeyRequest,
    responses((status = OK, body = PublicKey)),
)]
async fn public_key(
    State(api): State<Api>,
    JsonBody(request): JsonBody<PublicKeyRequest>,
) -> JsonResult<PublicKey> {
    let text = request.draft.to_file(&api.coordinator)?.text;
    api.try_draft(&text, DraftOperation::PublicKey(request.source)).await
}

/// Saves the draft, and starts it.
#[utoipa::path(
    post, path = "/drafts/apply", request_body = Draft,
    responses((status = OK, body = PipelineView)),
)]
async fn apply_draft(State(api): State<Api>, JsonBody(draft): JsonBody<Draft>) -> JsonResult<PipelineView> {
    let DraftFile { name, text } = draft.to_savable_file(&api.coordinator)?;
    let basis = match draft.edits {
        Some(_) => draft.generation.map_or(Basis::Anything, Basis::Generation),
        None => Basis::Nothing,
    };
    api.apply(basis, &name, text).await
}
