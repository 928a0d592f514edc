//! What a node serves for each of its roles: webhooks, loads and operations.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use blobsluice_coordinator::api::Executor;
use blobsluice_model::load::Loader;
use blobsluice_model::{Fault, Result};
use blobsluice_node::rpc::{self, LoaderService, Pipelines, status_of};
use blobsluice_operations::{DraftOperation, Operation};
use blobsluice_proto::operator_server::{self, OperatorServer};
use blobsluice_proto::{self as proto, OperationReport, Role};
use blobsluice_scanner::trigger::{Hook, Hooks, webhook};
use serde_json::{Value, json};
use tonic::{Request, Response, Status};
use tracing::Instrument;

use super::agent::Agent;
use crate::suggest;
use crate::wiring::Components;

impl Agent {
    /// A scanner's webhook. It checks each trigger's own key, in place of the cluster's token.
    pub fn webhook_routes(self: &Arc<Self>) -> Router {
        if self.config.has_role(Role::Scanner) { webhook(self.clone()) } else { Router::new() }
    }

    /// The gRPC services that other nodes call. The caller adds the check of the cluster's token.
    pub fn grpc_routes(self: &Arc<Self>) -> Router {
        let operations = rpc::route(OperatorServer::from_arc(self.clone()));
        if self.config.has_role(Role::Loader) {
            LoaderService::router(self.clone(), self.loads.clone()).merge(operations)
        } else {
            operations
        }
    }
}

impl Hooks for Agent {
    fn hook(&self, pipeline: &str) -> Result<Option<Arc<Hook>>> {
        if !self.has_assignment() {
            return Err(Fault::passing("this scanner has yet to hear from the coordinator"));
        }
        Ok(self.pipeline(pipeline).and_then(|pipeline| pipeline.webhook()))
    }
}

impl Pipelines for Agent {
    fn loader(&self, pipeline: &str, generation: u64) -> Option<Arc<dyn Loader>> {
        let loader = self.pipeline(pipeline).and_then(|pipeline| pipeline.loader_for(generation));
        if loader.is_none() {
            // The caller may have heard of a change before this node has.
            self.heartbeat_now.notify_one();
        }
        loader
    }
}

#[async_trait]
impl Executor for Agent {
    async fn operate(&self, pipeline: &str, operation: Operation) -> Result<Value> {
        let pipeline =
            self.pipeline(pipeline).ok_or_else(|| Fault::passing("the pipeline has not started yet"))?;
        pipeline.components.operator().operate(operation).instrument(pipeline.span.clone()).await
    }

    async fn try_draft(&self, text: &str, operation: DraftOperation) -> Result<Value> {
        let pipeline = self.config.parse_pipeline(text)?;
        if let DraftOperation::Suggest(place) = &operation {
            return Ok(json!(suggest::for_draft(text, place, &self.config.resolver).await?));
        }
        Components::in_process(pipeline, &self.config.resolver).operator().try_draft(operation).await
    }

    /// Only `run` calls this, and its queues are dropped together with the pipeline.
    async fn forget(&self, _pipeline: &str) {}
}

#[async_trait]
impl operator_server::Operator for Agent {
    async fn operate(&self, request: Request<proto::Operation>) -> Result<Response<OperationReport>, Status> {
        let proto::Operation { pipeline, request, draft } = request.into_inner();
        let unreadable = |error| status_of(Fault::bug(error));
        let report = if draft.is_empty() {
            Executor::operate(self, &pipeline, serde_json::from_str(&request).map_err(unreadable)?).await
        } else {
            self.try_draft(&draft, serde_json::from_str(&request).map_err(unreadable)?).await
        };
        Ok(OperationReport { report: report.map_err(status_of)?.to_string() }.into())
    }
}
