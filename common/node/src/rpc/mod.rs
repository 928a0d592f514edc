//! gRPC between nodes. A fault keeps its class and remedy when it crosses from one node to another.

mod balancer;
mod dialer;
mod protocol;
mod remote;
mod routing;
mod service;
mod status;

pub use self::balancer::Loaders;
pub use self::dialer::Dialer;
pub use self::protocol::LARGEST_MESSAGE;
pub use self::remote::RemoteLoader;
pub use self::routing::route;
pub use self::service::{LoaderService, Pipelines};
pub use self::status::{fault_of, status_of};
