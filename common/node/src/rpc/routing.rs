//! Lets gRPC services share a router with plain HTTP routes.

use std::convert::Infallible;

use axum::Router;
use axum::extract::Request;
use axum::response::IntoResponse;
use tonic::codegen::Service;
use tonic::server::NamedService;

/// A router that serves every method of one gRPC service.
pub fn route<S>(service: S) -> Router
where
    S: Service<Request, Error = Infallible, Response: IntoResponse, Future: Send> + NamedService,
    S: Clone + Send + Sync + 'static,
{
    Router::new().route_service(&format!("/{}/{{*method}}", S::NAME), service)
}
