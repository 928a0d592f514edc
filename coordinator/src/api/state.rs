//! What the API's handlers share.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use blobsluice_config::{Pipeline, redacted};
use blobsluice_model::Fault;
use blobsluice_node::Access;
use blobsluice_operations::{DraftOperation, Operation, PipelineView};
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;

use super::executor::{Executor, PROPAGATION_DELAY};
use crate::censuses::Censuses;
use crate::coordinator::Coordinator;
use crate::edit::Basis;
use crate::refusal::Refusal;

pub type JsonResult<T> = Result<Json<T>, Refusal>;
pub type Routes = OpenApiRouter<Api>;

#[derive(Clone)]
pub struct Api {
    pub coordinator: Arc<Coordinator>,
    pub executor: Arc<dyn Executor>,
    pub access: Access,
    pub censuses: Censuses,
}

impl Api {
    pub async fn apply(&self, basis: Basis, name: &str, text: String) -> JsonResult<PipelineView> {
        Pipeline::parse(&text)?;
        // Nodes get the text without the secrets that they do not need, so it must be possible to take those out.
        redacted(&text, &[])?;
        self.edit(name, move |coordinator, name| coordinator.apply_on(basis, name, &text)).await?;
        tracing::info!(pipeline = name, "applied");
        self.coordinator.pipeline(name).map(Json)
    }

    pub async fn edit(
        &self,
        name: &str,
        edit: impl FnOnce(&Coordinator, &str) -> Result<(), Refusal> + Send + 'static,
    ) -> Result<(), Refusal> {
        let name = name.to_owned();
        self.coordinator.blocking(move |coordinator| edit(coordinator, &name)).await
    }

    /// If the pipeline has only just been applied, it first waits until the nodes have it.
    pub async fn operate<T: DeserializeOwned>(&self, name: &str, operation: Operation) -> JsonResult<T> {
        tokio::time::sleep(time_to_propagate(self.coordinator.pipeline(name)?.generation)).await;
        parse_report(self.executor.operate(name, operation).await?)
    }

    pub async fn try_draft<T: DeserializeOwned>(
        &self,
        text: &str,
        operation: DraftOperation,
    ) -> JsonResult<T> {
        parse_report(self.executor.try_draft(text, operation).await?)
    }
}

/// How long until every node has this generation of a pipeline, which is the time of its edit in milliseconds.
pub fn time_to_propagate(generation: u64) -> Duration {
    let now = chrono::Utc::now().timestamp_millis().cast_unsigned();
    PROPAGATION_DELAY.saturating_sub(Duration::from_millis(now.saturating_sub(generation)))
}

fn parse_report<T: DeserializeOwned>(report: Value) -> JsonResult<T> {
    Ok(Json(serde_json::from_value(report).map_err(Fault::bug)?))
}
