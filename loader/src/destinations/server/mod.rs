//! What the clients of all database servers share: TLS, and the pooling of connections.

mod certificates;
pub mod endpoints;
pub mod idle;
mod limits;
pub mod quota;
pub mod registry;
pub mod tls;
