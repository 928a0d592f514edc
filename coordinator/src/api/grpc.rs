//! The coordinator's gRPC service.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use blobsluice_proto::coordinator_server::{self, CoordinatorServer};
use blobsluice_proto::{Assignment, Beat, Catalogue};
use tonic::{Request, Response, Status};

use crate::coordinator::Coordinator;

/// The routes that take the nodes' heartbeats. The caller adds the check of the token.
pub fn heartbeats(coordinator: Arc<Coordinator>) -> Router {
    blobsluice_node::rpc::route(CoordinatorServer::from_arc(coordinator))
}

#[async_trait]
impl coordinator_server::Coordinator for Coordinator {
    async fn heartbeat(&self, beat: Request<Beat>) -> Result<Response<Assignment>, Status> {
        Ok(Self::heartbeat(self, beat.into_inner()).into())
    }

    async fn await_change(&self, known: Request<Catalogue>) -> Result<Response<Catalogue>, Status> {
        Ok(Catalogue { catalogue: Self::await_change(self, &known.get_ref().catalogue).await }.into())
    }
}
