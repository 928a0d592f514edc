//! What every node serves, and how nodes call one another: health, metrics, access control, TLS, gRPC and signals.

mod access;
mod deprecated;
mod http2;
mod observe;
pub mod rpc;
mod server;
mod session;
mod signal;
mod tls;
mod token;

pub use self::access::{Access, Permission};
pub use self::deprecated::*;
pub use self::observe::{Readiness, observe, start_counters};
pub use self::server::Server;
pub use self::session::Session;
pub use self::signal::on_signal;
pub use self::tls::{Identity, follow_authority};
pub use self::token::Token;
