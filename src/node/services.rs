//! What a node serves for each of its roles, and how a coordinator has them run operations.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use blobsluice_bus::Nats;
use blobsluice_config::{Pipeline, Section, redacted};
use blobsluice_coordinator::api::{Hands, NEWS_TAKES};
use blobsluice_coordinator::operate::{Operation, Trial};
use blobsluice_coordinator::{Coordinator, no_node};
use blobsluice_model::load::Loader;
use blobsluice_model::{Fault, Result};
use blobsluice_node::rpc::{self, Dialer, LARGEST_MESSAGE, LoaderService, Pipelines, fault_of, status_of};
use blobsluice_proto::operator_client::OperatorClient;
use blobsluice_proto::operator_server::{Operator, OperatorServer};
use blobsluice_proto::{self as proto, OperationReport, Role};
use blobsluice_scanner::trigger::{Hook, Hooks, webhook};
use serde_json::{Value, json};
use tonic::{Request, Response, Status};

use super::Node;
use super::deployed::unreadable;
use crate::wiring::Wired;

impl Node {
    /// Those with keys of their own.
    pub fn open_routes(self: &Arc<Self>) -> Router {
        if self.plays(Role::Scanner) { webhook(self.clone()) } else { Router::new() }
    }

    /// Those that need the cluster's token.
    pub fn guarded_routes(self: &Arc<Self>) -> Router {
        let operator = rpc::route(OperatorServer::from_arc(self.clone()));
        match () {
            () if self.plays(Role::Loader) => {
                LoaderService::router(self.clone(), self.loads.clone()).merge(operator)
            }
            () if self.plays(Role::Decoder) => operator,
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

    async fn try_draft(&self, text: &str, trial: Trial) -> Result<Value> {
        let pipeline = Pipeline::parse(text).map_err(|mistake| unreadable(&self.setup.url, &mistake))?;
        Wired::in_process(pipeline, &self.setup.resolver).operator().try_draft(trial).await
    }

    async fn forget(&self, _pipeline: &str) {}
}

#[async_trait]
impl Operator for Node {
    async fn operate(&self, request: Request<proto::Operation>) -> Result<Response<OperationReport>, Status> {
        let proto::Operation { pipeline, request, draft } = request.into_inner();
        let unknown = |error| status_of(Fault::bug(error));
        let report = match draft.is_empty() {
            true => Hands::operate(self, &pipeline, serde_json::from_str(&request).map_err(unknown)?).await,
            false => self.try_draft(&draft, serde_json::from_str(&request).map_err(unknown)?).await,
        };
        Ok(OperationReport { report: report.map_err(status_of)?.to_string() }.into())
    }
}

/// A coordinator has no credentials, so it asks other nodes.
pub struct Workers {
    pub coordinator: Arc<Coordinator>,
    pub dialer: Dialer,
    pub nats: Nats,
}

impl Workers {
    async fn ask(&self, role: Role, request: proto::Operation) -> Result<Value> {
        let url = fastrand::choice(self.coordinator.playing(role)).ok_or_else(|| no_node(role))?;
        let mut client =
            OperatorClient::new(self.dialer.channel(&url)?).max_decoding_message_size(LARGEST_MESSAGE);
        let reply =
            client.operate(self.dialer.request(request)).await.map_err(|status| fault_of(&status, &url))?;
        serde_json::from_str(&reply.into_inner().report).map_err(Fault::bug)
    }
}

#[async_trait]
impl Hands for Workers {
    async fn operate(&self, pipeline: &str, operation: Operation) -> Result<Value> {
        let (pipeline, request) = (pipeline.to_owned(), json!(operation).to_string());
        self.ask(Role::Decoder, proto::Operation { pipeline, request, draft: String::new() }).await
    }

    async fn try_draft(&self, text: &str, trial: Trial) -> Result<Value> {
        let role = if trial.unneeded() == Section::Sources { Role::Loader } else { Role::Decoder };
        let draft = redacted(text, &[trial.unneeded()]).map_err(Fault::bug)?;
        self.ask(role, proto::Operation { pipeline: String::new(), request: json!(trial).to_string(), draft })
            .await
    }

    /// Once no node would make the stream again.
    async fn forget(&self, pipeline: &str) {
        tokio::time::sleep(NEWS_TAKES).await;
        if let Err(fault) = self.nats.forget(pipeline).await {
            tracing::warn!(pipeline, "its stream may be left in NATS: {}", fault.cause);
        }
    }
}
