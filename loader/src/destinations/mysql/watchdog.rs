//! Gives up a wait for a server that is not working for us, and never one for a server that is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use blobsluice_model::{Fault, Result};

use super::endpoint::{Endpoint, IDLE};
use super::wire::Failure;
use crate::destinations::server::endpoints::Endpoints;

/// How long a wait lasts before the server is asked about it. A wait for a lock is over sooner.
const PROBE_INTERVAL: Duration = Duration::from_secs(4);
/// The pause before a second look at a connection that seemed to be doing nothing.
const SECOND_LOOK: Duration = Duration::from_secs(2);
/// Where a probe cannot tell whether the server is working, a wait may last this many times `stall_timeout`.
const STALLS_IN_DOUBT: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Working,
    /// The connection is gone, or the server is waiting for us.
    Idle,
    Refused,
    Silent,
}

/// Watches the waits of one connection.
pub struct Watchdog {
    pub endpoints: Arc<Endpoints<Endpoint>>,
    /// The connection's `Server::badge`.
    pub badge: String,
    pub stall_timeout: Duration,
    /// Outside a transaction, giving up loses nothing.
    pub in_transaction: bool,
}

impl Watchdog {
    /// After an error, the connection must not be used again.
    pub async fn watch<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let started = Instant::now();
        // Few waits get as far as a probe, so its large future stays out of every statement's.
        let hopeless = async {
            tokio::time::sleep(PROBE_INTERVAL).await;
            Box::pin(self.until_hopeless(started)).await
        };
        let reason = tokio::select! {
            biased;
            output = work => return Ok(output),
            reason = hopeless => reason,
        };
        let cause =
            format!("gave up waiting for the Destination after {} s: {reason}", started.elapsed().as_secs());
        let fault =
            Fault::passing(cause).with_remedy("check the server, and any proxy or firewall on the way to it");
        tracing::warn!("{fault}");
        // Whatever silenced one connection has most likely silenced the others.
        IDLE.close_all_to(&self.endpoints.recent().server);
        Err(fault)
    }

    /// Returns the reason for giving up.
    async fn until_hopeless(&self, started: Instant) -> &'static str {
        let patience = if self.in_transaction { self.stall_timeout } else { Duration::ZERO };
        let (mut alive_at, mut previous) = (started, Finding::Working);
        loop {
            let finding = self.probe().await;
            let waited = alive_at.elapsed();
            match finding {
                Finding::Working => alive_at = Instant::now(),
                // One look could fall in the moment when a statement or its answer is on the way.
                Finding::Idle if previous == Finding::Idle && waited >= patience => {
                    return "the connection has gone silent";
                }
                Finding::Silent if waited >= patience => return "it is silent on a new connection too",
                Finding::Refused if waited >= self.stall_timeout.saturating_mul(STALLS_IN_DOUBT) => {
                    return "it refuses a second connection, which would show whether it is working";
                }
                _ => {}
            }
            previous = finding;
            tokio::time::sleep(if finding == Finding::Idle { SECOND_LOOK } else { PROBE_INTERVAL }).await;
        }
    }

    /// A statement that waits for its client counts as work, since the server's own timeouts end that wait. The list
    /// of processes hides a connection that is running another user's trigger.
    async fn probe(&self) -> Finding {
        let endpoint = self.endpoints.recent();
        let sql = format!(
            "select '' from dual where is_used_lock({0}) is not null and not exists \
             (select 1 from information_schema.processlist where id = is_used_lock({0}) and command = 'Sleep')",
            self.badge
        );
        match endpoint.in_time(async { endpoint.connect().await?.0.query(sql.as_bytes()).await }).await {
            Ok(reply) if reply.rows.is_empty() => Finding::Idle,
            Ok(_) => Finding::Working,
            Err(Failure::Io(_)) => Finding::Silent,
            Err(_) => Finding::Refused,
        }
    }
}
