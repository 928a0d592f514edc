//! The routes that join what the nodes say of a pipeline with what its ledger says.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, State};
use blobsluice_model::Fault;
use blobsluice_operations::{Census, Operation, PipelineView};
use serde::Serialize;
use tokio::task::JoinHandle;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::state::{Api, JsonResult, Routes, time_to_propagate};
use crate::censuses::silence;
use crate::secrets::destination_of;

/// A reply waits this long for the counts that it has asked for. A later one has those that take longer.
const BRIEF_WAIT: Duration = Duration::from_millis(500);
const COUNTING_DEADLINE: Duration = Duration::from_secs(30);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(standings)).routes(routes!(standing))
}

#[derive(Serialize, ToSchema)]
struct Standing {
    pipeline: PipelineView,
    /// Where the rows go, without any password.
    destination: String,
    /// The file that `run` was started with, and applies again at each start.
    file: Option<String>,
    /// Null if the ledger has not been read lately, or could not be.
    census: Option<Census>,
    census_fault: Option<Fault>,
}

/// Every pipeline's health, with the counts of its ledger. It answers at once, also while a Destination hangs.
#[utoipa::path(get, path = "/standings", responses((status = OK, body = Vec<Standing>)))]
async fn standings(State(api): State<Api>) -> Json<Vec<Standing>> {
    let pipelines = api.coordinator.pipelines();
    api.censuses.keep_only(&pipelines);
    count_briefly(&api, &pipelines).await;
    Json(pipelines.into_iter().map(|pipeline| standing_of(&api, pipeline)).collect())
}

/// The same for one pipeline.
#[utoipa::path(
    get, path = "/pipelines/{name}/standing", params(("name" = String, Path)),
    responses((status = OK, body = Standing)),
)]
async fn standing(State(api): State<Api>, Path(name): Path<String>) -> JsonResult<Standing> {
    let pipeline = api.coordinator.pipeline(&name)?;
    count_briefly(&api, std::slice::from_ref(&pipeline)).await;
    Ok(Json(standing_of(&api, pipeline)))
}

fn standing_of(api: &Api, pipeline: PipelineView) -> Standing {
    let answer = api.censuses.with(&pipeline, |latest| latest.get(Instant::now()));
    let text = api.coordinator.spec(&pipeline.name).map(|spec| spec.text).unwrap_or_default();
    Standing {
        destination: destination_of(&pipeline.name, &text),
        file: api.coordinator.file_of(&pipeline.name),
        census: answer.clone().and_then(Result::ok),
        census_fault: answer.and_then(Result::err),
        pipeline,
    }
}

async fn count_briefly(api: &Api, pipelines: &[PipelineView]) {
    let is_due = |pipeline: &&PipelineView| {
        time_to_propagate(pipeline.generation).is_zero()
            && api.censuses.with(pipeline, |latest| latest.take_turn(Instant::now()))
    };
    let counts: Vec<_> = pipelines.iter().filter(is_due).map(|it| count(api.clone(), it.clone())).collect();
    let deadline = tokio::time::Instant::now() + BRIEF_WAIT;
    for count in counts {
        let _ = tokio::time::timeout_at(deadline, count).await;
    }
}

fn count(api: Api, pipeline: PipelineView) -> JoinHandle<Option<()>> {
    blobsluice_tasks::spawn("counting a ledger", async move {
        let counting = api.executor.operate(&pipeline.name, Operation::Census {});
        let report =
            tokio::time::timeout(COUNTING_DEADLINE, counting).await.unwrap_or_else(|_| Err(silence()));
        let answer = report.and_then(|report| serde_json::from_value(report).map_err(Fault::bug));
        api.censuses.with(&pipeline, |latest| latest.record(answer, Instant::now()));
    })
}
