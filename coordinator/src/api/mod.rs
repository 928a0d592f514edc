//! The HTTP API under `/api/v1` with its OpenAPI document, and the gRPC service that takes the nodes' heartbeats.

mod actions;
mod basis;
mod changes;
mod drafts;
mod executor;
mod extract;
mod grpc;
mod lookups;
mod malformed;
mod problem;
mod queries;
mod recording;
mod router;
mod session;
mod standings;
mod state;

pub use self::executor::{Executor, PROPAGATION_DELAY};
pub use self::grpc::heartbeats;
pub use self::router::routes;

former_names!(api);
