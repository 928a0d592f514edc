//! What a node serves for each of its roles, and how a coordinator has decoders run operations.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use blobsluice_bus::Nats;
use blobsluice_coordinator::Coordinator;
use blobsluice_coordinator::api::{Hands, NEWS_TAKES};
use blobsluice_coordinator::operate::Operation;
use blobsluice_model::load::Loader;
use blobsluice_model::{Fault, Result};
use blobsluice_node::rpc::{self, Dialer, LARGEST_MESSAGE, LoaderService, Pipelines, fault_of, status_of};
use blobsluice_proto::operator_client::OperatorClient;
use blobsluice_proto::operator_server::{Operator, OperatorServer};
use blobsluice_proto::{self as proto, OperationReport, Role};
use blobsluice_scanner::trigger::{Hook, Hooks, webhook};
use serde_json::Value;
use tonic::{Request, Response, Status};

use super::Node;

impl Node {
    /// Those with keys of their own.
    pub fn open_routes(self: &Arc<Self>) -> Router {
        if self.plays(Role::Scanner) { webhook(self.clone()) } else { Router::new() }
    }

    /// Those that need the cluster's token.
    pub fn guarded_routes(self: &Arc<Self>) -> Router {
        match () {
            () if self.plays(Role::Loader) => LoaderService::routes(self.clone(), self.loads.clone()),
            () if self.plays(Role::Decoder) => rpc::route(OperatorServer::from_arc(self.clone())),
            () => Router::new(),
        }
    }
}

impl Hooks for Node {
    fn hook(&self, pipeline: &str) -> Result<Option<Arc<Hook>>> {
        if self.state().catalogue.is_none() {
            return Err(Fault::passing("this scanner has yet to hear from the coordinator"));
        }
        Ok(self.deployed(pipeline).and_then(|deployed| Some(deployed.watching.as_ref()?.1.clone())))
    }
}

impl Pipelines for Node {
    fn loader(&self, pipeline: &str, generation: u64) -> Option<Arc<dyn Loader>> {
        let current = self.deployed(pipeline).filter(|deployed| deployed.generation == generation);
        current.is_none().then(|| self.news.notify_one());
        current.map(|deployed| deployed.wired.loader.clone())
    }
}

#[async_trait]
impl Hands for Node {
    async fn operate(&self, pipeline: &str, operation: Operation) -> Result<Value> {
        let deployed =
            self.deployed(pipeline).ok_or_else(|| Fault::passing("the pipeline has not started yet"))?;
        deployed.wired.operator().operate(operation).await
    }

    async fn forget(&self, _pipeline: &str) {}
}

#[async_trait]
impl Operator for Node {
    async fn operate(&self, request: Request<proto::Operation>) -> Result<Response<OperationReport>, Status> {
        let proto::Operation { pipeline, request } = request.into_inner();
        let operation = serde_json::from_str(&request).map_err(|error| status_of(Fault::bug(error)))?;
        let report = Hands::operate(self, &pipeline, operation).await.map_err(status_of)?;
        Ok(OperationReport { report: report.to_string() }.into())
    }
}

/// A coordinator has no credentials, so it asks one of the decoders.
pub struct Decoders {
    pub coordinator: Arc<Coordinator>,
    pub dialer: Dialer,
    pub nats: Nats,
}

#[async_trait]
impl Hands for Decoders {
    async fn operate(&self, pipeline: &str, operation: Operation) -> Result<Value> {
        let url = fastrand::choice(self.coordinator.decoders())
            .ok_or_else(|| Fault::passing("the cluster has no decoder").with_remedy("start one"))?;
        let request = proto::Operation {
            pipeline: pipeline.to_owned(),
            request: serde_json::to_string(&operation).map_err(Fault::bug)?,
        };
        let mut client =
            OperatorClient::new(self.dialer.channel(&url)?).max_decoding_message_size(LARGEST_MESSAGE);
        let reply =
            client.operate(self.dialer.request(request)).await.map_err(|status| fault_of(&status, &url))?;
        serde_json::from_str(&reply.into_inner().report).map_err(Fault::bug)
    }

    /// Once no node would make the stream again.
    async fn forget(&self, pipeline: &str) {
        tokio::time::sleep(NEWS_TAKES).await;
        if let Err(fault) = self.nats.forget(pipeline).await {
            tracing::warn!(pipeline, "its stream may be left in NATS: {}", fault.cause);
        }
    }
}
