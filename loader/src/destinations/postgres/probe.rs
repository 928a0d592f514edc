//! Asks the server, over a new connection, what our sessions' backends are doing.
//!
//! Each statement starts with a comment that names its session, and that is how the backend is found. A process id
//! would not do, since a pooler gives each transaction any backend.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error, SimpleQueryMessage, SimpleQueryRow};

use super::endpoint::{APPLICATION_NAME, Endpoint};
use super::errors::is_refusal;
use crate::destinations::server::registry::Registry;

/// A report is given to everyone who asks within this time.
const REPORT_LIFETIME: Duration = Duration::from_secs(1);
/// Picks rows of `pg_stat_activity`.
const OUR_OTHER_BACKENDS: &str =
    "datname = current_database() and usename = session_user and pid <> pg_backend_pid()";

/// The comment that starts every statement of one session.
pub fn new_tag() -> String {
    format!("/* {APPLICATION_NAME} {:016x} */", fastrand::u64(..))
}

#[derive(Clone)]
pub enum Report {
    Backends(Arc<[Backend]>),
    /// The server is there, but refused the probe: it has no connection to spare, for example.
    Refused,
    /// The probe was let in, and its query got no answer. A pooler does that when all its connections are busy, and
    /// also when its server is gone.
    Unanswered,
    /// Nothing answered.
    Silent,
}

pub struct Backend {
    /// The start of its last statement, or `None` if the server does not track activities.
    pub statement: Option<String>,
    pub activity: Activity,
    pub copied_bytes: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Working,
    WaitsForLock,
    WaitsForClient,
}

type Probe = Shared<BoxFuture<'static, (Report, Instant)>>;

/// Runs one probe at a time for an account, however many sessions are waiting.
#[derive(Default)]
pub struct Prober {
    latest: Mutex<Option<Probe>>,
}

impl Prober {
    pub fn of(endpoint: &Endpoint) -> Arc<Self> {
        static PROBERS: Registry<Prober> = Registry::new();
        PROBERS.get_or_make(&endpoint.account, Self::default)
    }

    pub async fn report(&self, endpoint: Arc<Endpoint>) -> Report {
        self.join_or_start(endpoint).await.0
    }

    fn join_or_start(&self, endpoint: Arc<Endpoint>) -> Probe {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let is_current = |probe: &&Probe| {
            (*probe).clone().now_or_never().is_none_or(|(_, made_at)| made_at.elapsed() < REPORT_LIFETIME)
        };
        if let Some(probe) = latest.as_ref().filter(is_current) {
            return probe.clone();
        }
        // A task of its own ends, and closes its connection, even if nobody waits for it any more.
        let task =
            blobsluice_tasks::spawn(
                "probing PostgreSQL",
                async move { (probe(&endpoint).await, Instant::now()) },
            );
        let report = task.map(|ended| ended.ok().flatten().unwrap_or((Report::Refused, Instant::now())));
        latest.insert(report.boxed().shared()).clone()
    }
}

async fn probe(endpoint: &Endpoint) -> Report {
    let started = Instant::now();
    let link = match tokio::time::timeout(endpoint.timeout, endpoint.connect_without_deadline()).await {
        Ok(Ok(link)) => link,
        Ok(Err(error)) if is_refusal(&error) => return Report::Refused,
        Ok(Err(_)) | Err(_) => return Report::Silent,
    };
    let time_left = endpoint.timeout.saturating_sub(started.elapsed());
    match tokio::time::timeout(time_left, backends(&link.client)).await {
        Ok(Ok(backends)) => Report::Backends(backends),
        Ok(Err(error)) if is_refusal(&error) => Report::Refused,
        Ok(Err(_)) | Err(_) => Report::Unanswered,
    }
}

async fn backends(client: &Client) -> Result<Arc<[Backend]>, Error> {
    let query = |copied_bytes: &str| {
        as_session_user(&format!(
            "select case when state <> 'disabled' then left(query, 64) end, wait_event_type, {copied_bytes} \
             from pg_stat_activity a where {OUR_OTHER_BACKENDS}"
        ))
    };
    let progress = query("(select bytes_processed from pg_stat_progress_copy p where p.pid = a.pid)");
    let messages = match client.simple_query(&progress).await {
        // That view came with PostgreSQL 14.
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
            client.simple_query(&query("null")).await?
        }
        result => result?,
    };
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some(read_backend(row)),
        _ => None,
    });
    rows.collect()
}

fn read_backend(row: &SimpleQueryRow) -> Result<Backend, Error> {
    Ok(Backend {
        statement: row.try_get(0)?.map(str::to_owned),
        activity: match row.try_get(1)? {
            Some("Client") => Activity::WaitsForClient,
            Some("Lock") => Activity::WaitsForLock,
            _ => Activity::Working,
        },
        copied_bytes: row.try_get(2)?.and_then(|bytes| bytes.parse().ok()),
    })
}

/// Ends the session's transaction, if it has one, and so frees its locks. Returns whether the server answered.
pub async fn end_transaction(endpoint: &Endpoint, tag: &str) -> bool {
    let sql = as_session_user(&format!(
        "select pg_terminate_backend(pid) from pg_stat_activity \
         where {OUR_OTHER_BACKENDS} and xact_start is not null and starts_with(query, '{tag}')"
    ));
    let end = async { endpoint.connect_without_deadline().await?.client.batch_execute(&sql).await };
    matches!(tokio::time::timeout(endpoint.timeout, end).await, Ok(Ok(())))
}

/// A user whose sessions start in another role could not see its own backends. The two statements run as one
/// transaction.
fn as_session_user(query: &str) -> String {
    format!("set local role none; {query}")
}
