//! Gives up a wait for a server that is not working for us, and never one for a server that is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use blobsluice_model::{Fault, Result};

use super::endpoint::EndpointReader;
use super::link::IDLE;
use super::probe::{self, Activity, Prober, Report};
use crate::transactional::Access;

/// How long a wait lasts before the server is asked about it. A wait for a lock is over sooner.
const PROBE_INTERVAL: Duration = Duration::from_secs(4);
/// The pause before a second look at a backend that seemed to be doing nothing.
const SECOND_LOOK: Duration = Duration::from_secs(2);
/// Where a probe cannot tell whether a backend is working, a wait may last this many times `stall_timeout`.
const STALLS_IN_DOUBT: u32 = 10;

/// What a session waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// Its turn, and then a connection.
    Connection(Access),
    /// A statement outside a transaction, so that giving up loses nothing.
    Statement,
    InTransaction,
}

/// What a probe says about one session.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Working,
    Locked,
    /// No backend has the session's statement, or it is waiting for us.
    Idle,
    Refused,
    Unanswered,
    Silent,
}

/// Watches the waits of one session.
pub struct Watchdog {
    endpoints: Arc<EndpointReader>,
    tag: String,
    stall_timeout: Duration,
}

impl Watchdog {
    pub fn new(endpoints: Arc<EndpointReader>, stall_timeout: Duration) -> Self {
        Self { endpoints, tag: probe::new_tag(), stall_timeout }
    }

    /// The key of the database's URL, for messages.
    pub fn key(&self) -> &'static str {
        self.endpoints.key
    }

    /// A statement must be sent in this form, or its backend cannot be found.
    pub fn tagged(&self, sql: &str) -> String {
        format!("{} {sql}", self.tag)
    }

    /// After an error, the session's connection must not be used again.
    pub async fn watch<T>(&self, wait: Wait, work: impl Future<Output = T>) -> Result<T> {
        let started = Instant::now();
        // Few waits get as far as a probe, so its large future stays out of every statement's.
        let hopeless = async {
            tokio::time::sleep(PROBE_INTERVAL).await;
            Box::pin(self.until_hopeless(wait, started)).await
        };
        let finding = tokio::select! {
            biased;
            output = work => return Ok(output),
            finding = hopeless => finding,
        };
        Err(Box::pin(self.give_up(finding, started)).await)
    }

    async fn until_hopeless(&self, wait: Wait, started: Instant) -> Finding {
        let prober = Prober::of(&self.endpoints.recent());
        let (mut alive_at, mut copied_bytes, mut previous) = (started, None, Finding::Working);
        loop {
            let report = prober.report(self.endpoints.recent()).await;
            let finding = self.interpret(&report, &mut copied_bytes);
            // One look could fall in the moment when a statement or its answer is on the way.
            let needs_second_look = finding == Finding::Idle && previous != Finding::Idle;
            match self.patience(wait, finding) {
                None => alive_at = Instant::now(),
                Some(patience) if alive_at.elapsed() >= patience && !needs_second_look => return finding,
                Some(_) => {}
            }
            previous = finding;
            tokio::time::sleep(if needs_second_look { SECOND_LOOK } else { PROBE_INTERVAL }).await;
        }
    }

    /// Over a slow network a COPY mostly waits for its client, so there it is the count of bytes that shows life.
    fn interpret(&self, report: &Report, copied_bytes: &mut Option<u64>) -> Finding {
        let backends = match report {
            Report::Backends(backends) => backends,
            Report::Refused => return Finding::Refused,
            Report::Unanswered => return Finding::Unanswered,
            Report::Silent => return Finding::Silent,
        };
        // A backend that does not show its statement may be ours.
        let ours = backends
            .iter()
            .filter(|backend| backend.statement.as_ref().is_none_or(|start| start.starts_with(&self.tag)));
        let is_any = |activity| ours.clone().any(|backend| backend.activity == activity);
        let copied_before = *copied_bytes;
        *copied_bytes = ours.clone().find_map(|backend| backend.copied_bytes);
        let has_copied = copied_before.zip(*copied_bytes).is_some_and(|(before, now)| now != before);
        if has_copied || is_any(Activity::Working) {
            Finding::Working
        } else if is_any(Activity::WaitsForLock) {
            Finding::Locked
        } else {
            Finding::Idle
        }
    }

    /// How long the wait may go on with no sign of life, or `None` if the finding is such a sign.
    fn patience(&self, wait: Wait, finding: Finding) -> Option<Duration> {
        let in_doubt = self.stall_timeout.saturating_mul(STALLS_IN_DOUBT);
        match (wait, finding) {
            (Wait::Connection(_), Finding::Silent) => Some(Duration::ZERO),
            (Wait::Connection(Access::Read), Finding::Unanswered) => Some(Duration::ZERO),
            // The sessions that are ahead in the queue have watchdogs of their own.
            (Wait::Connection(_), _) => None,
            (_, Finding::Working) => None,
            (_, Finding::Refused) => Some(in_doubt),
            (Wait::Statement, Finding::Locked) => Some(self.stall_timeout),
            (Wait::Statement, Finding::Idle | Finding::Unanswered | Finding::Silent) => Some(Duration::ZERO),
            // A transaction has a `lock_timeout`.
            (Wait::InTransaction, Finding::Locked) => None,
            (Wait::InTransaction, Finding::Unanswered) => Some(in_doubt),
            (Wait::InTransaction, Finding::Idle | Finding::Silent) => Some(self.stall_timeout),
        }
    }

    async fn give_up(&self, finding: Finding, started: Instant) -> Fault {
        let check_network = "check the server, and any proxy or firewall on the way to it";
        let spare_one =
            format!("see the server's log, and leave the user of `{}` a connection to spare", self.key());
        let (reason, remedy) = match finding {
            Finding::Working | Finding::Idle => ("the connection has gone silent", check_network),
            Finding::Silent => ("it is silent on a new connection too", check_network),
            Finding::Locked => {
                ("another transaction has locked a table against reading", "end that transaction")
            }
            Finding::Refused => {
                ("it refuses a second connection, which would show whether it is working", &*spare_one)
            }
            Finding::Unanswered => (
                "it is silent on a new connection too",
                "check the server, and that any pooler in front of it has a connection to spare",
            ),
        };
        let cause =
            format!("gave up waiting for PostgreSQL after {} s: {reason}", started.elapsed().as_secs());
        let fault = Fault::passing(cause).with_remedy(remedy);
        tracing::warn!("{fault}");

        let endpoint = self.endpoints.recent();
        // Whatever silenced one connection has most likely silenced the others.
        if finding != Finding::Locked {
            IDLE.close_all_to(&endpoint.server);
        }
        // The backend may never hear that we have left. If it cannot be ended now, rule 10 ends it later.
        if matches!(finding, Finding::Idle | Finding::Locked)
            && !probe::end_transaction(&endpoint, &self.tag).await
        {
            tracing::debug!("could not end the backend of a connection that was given up");
        }
        fault
    }
}
