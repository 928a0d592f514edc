//! What every node serves, and how nodes call one another: health, metrics, the token, TLS, gRPC and signals.

mod access;
mod observe;
pub mod rpc;
mod server;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::access::{Access, Right, Token};
pub use self::observe::{Readiness, observe};
pub use self::server::{Identity, Server};

/// Cancelled by Ctrl-C or SIGTERM. A second signal ends the process at once, which loses nothing.
pub fn on_signal() -> std::io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = CancellationToken::new();
    let cancel = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if cancel.is_cancelled() {
                std::process::exit(130);
            }
            cancel.cancel();
        }
    });
    Ok(stop)
}
