//! A borrowed connection. It runs finished statements, takes a warning for a fault, and never waits without end.

use std::sync::Arc;
use std::time::Duration;

use blobsluice_model::Fault;

use super::endpoint::{Endpoint, IDLE};
use super::errors::{HARMLESS_WARNINGS, classify, classify_refusal, classify_warning, too_large_for_packet};
use super::privileges;
use super::variables::Server;
use super::watchdog::Watchdog;
use super::wire::{Failure, Link, Refusal, Reply};
use crate::destinations::server::endpoints::Endpoints;
use crate::destinations::server::quota::Turns;
use crate::error::{Error, Result};
use crate::sql::Row;

/// A connection that takes longer to be reset or readied is closed instead.
const REUSE_TIMEOUT: Duration = Duration::from_secs(2);

/// The outcome of a statement that reached the server.
pub type Answer = Result<Reply, Objection>;

pub enum Objection {
    Error(Refusal),
    Warning(Refusal),
}

impl Objection {
    pub fn refusal(&self) -> &Refusal {
        let (Self::Error(refusal) | Self::Warning(refusal)) = self;
        refusal
    }
}

impl From<Objection> for Error {
    fn from(objection: Objection) -> Self {
        match objection {
            Objection::Error(error) => classify_refusal(&error),
            Objection::Warning(warning) => classify_warning(&warning),
        }
    }
}

/// Lends one pipeline its connections.
#[derive(Clone)]
pub struct Lender {
    pub endpoints: Arc<Endpoints<Endpoint>>,
    pub stall_timeout: Duration,
}

impl Lender {
    pub async fn lend(&self, in_transaction: bool, turns: Option<Turns>) -> Result<Client> {
        let mut endpoint = self.endpoints.recent();
        let mut ready = None;
        if let Some(idle) = IDLE.take(&endpoint.digest, |_| true) {
            ready = tokio::time::timeout(REUSE_TIMEOUT, self.set_up(idle, in_transaction))
                .await
                .ok()
                .and_then(Result::ok);
            if ready.is_none() {
                // The server has most likely been restarted, or cut off.
                IDLE.close_all_to(&endpoint.server);
            }
        }
        let (link, server) = match ready {
            Some(ready) => ready,
            None => {
                endpoint = self.endpoints.newest()?;
                let new = endpoint.connect().await.map_err(classify)?;
                endpoint.in_time(self.set_up(new, in_transaction)).await.map_err(classify)?
            }
        };
        let watchdog = Watchdog {
            endpoints: self.endpoints.clone(),
            badge: server.badge.clone(),
            stall_timeout: self.stall_timeout,
            in_transaction,
        };
        Ok(Client { link: Some(link), server, endpoint, watchdog, turns, has_failed: false })
    }

    /// A connection for DDL, which would commit the transaction of the session that needs it. That session has its
    /// turn, and waiting for a second one could be a deadlock.
    pub async fn lend_beside(&self) -> Result<Client> {
        self.lend(false, None).await
    }

    async fn set_up(
        &self,
        (mut link, server): (Link, Server),
        in_transaction: bool,
    ) -> Result<(Link, Server), Failure> {
        for statement in server.session_setup(self.stall_timeout, in_transaction) {
            link.query(statement.as_bytes()).await?;
        }
        Ok((link, server))
    }
}

/// Dropping it rolls back, frees its locks and gives the connection back.
pub struct Client {
    /// `None` once it has been given back.
    link: Option<Link>,
    pub server: Server,
    pub endpoint: Arc<Endpoint>,
    watchdog: Watchdog,
    /// They end only once the connection is back, so that the next in the queue finds it.
    turns: Option<Turns>,
    /// An error may mean that the server has become a replica, or that the user's privileges have changed.
    has_failed: bool,
}

impl Client {
    pub async fn run(&mut self, sql: &str) -> Result<Vec<Row>> {
        let answer = self.ask(sql).await?;
        self.has_failed |= answer.is_err();
        Ok(answer?.rows)
    }

    /// Like [`Self::run`], but the statement's own error or warning is left to the caller.
    pub async fn ask(&mut self, sql: &str) -> Result<Answer> {
        self.send(sql.as_bytes()).await?;
        self.receive().await
    }

    /// For a query of the catalogue, where a view of a user's that is broken draws a warning.
    pub async fn run_despite_warnings(&mut self, sql: &str) -> Result<Vec<Row>> {
        let (link, watchdog) = self.parts()?;
        Ok(watchdog.watch(link.query(sql.as_bytes())).await?.map_err(classify)?.rows)
    }

    /// Whether a query gives a number other than 0.
    pub async fn is_true(&mut self, sql: &str) -> Result<bool> {
        Ok(self.run(sql).await?.pop().is_some_and(|mut row| row.number() != 0))
    }

    /// [`Self::receive`] must come next.
    pub async fn send(&mut self, sql: &[u8]) -> Result<()> {
        // The server would close the connection, and its reason could be lost.
        if sql.len() + 2 > self.server.max_packet {
            return Err(too_large_for_packet(sql.len(), self.server.max_packet).into());
        }
        let (link, watchdog) = self.parts()?;
        watchdog.watch(link.send(sql)).await?.map_err(classify)
    }

    pub async fn receive(&mut self) -> Result<Answer> {
        let (link, watchdog) = self.parts()?;
        let reply = match watchdog.watch(link.receive()).await? {
            Ok(reply) if reply.warnings == 0 => return Ok(Ok(reply)),
            Ok(reply) => reply,
            Err(Failure::Refused(refusal)) => {
                return Ok(Err(Objection::Error(self.unless_denied(refusal).await?)));
            }
            Err(failure) => return Err(classify(failure)),
        };
        let listed = watchdog.watch(link.query(b"show warnings")).await?.map_err(classify)?.rows;
        let mut warnings: Vec<_> = listed.into_iter().map(read_warning).collect();
        if warnings.len() < reply.warnings.into() {
            let message = format!("there were {} warnings, and `max_error_count` hides some", reply.warnings);
            warnings.push(Refusal { code: 0, state: String::new(), message });
        }
        Ok(warnings
            .into_iter()
            .find(|warning| !HARMLESS_WARNINGS.contains(&warning.code))
            .map_or(Ok(reply), |it| Err(Objection::Warning(it))))
    }

    /// Starts a LOAD DATA LOCAL, unless the server refuses it.
    pub async fn start_data(&mut self, sql: &str) -> Result<Result<(), Refusal>> {
        let (link, watchdog) = self.parts()?;
        match watchdog.watch(link.start_data(sql.as_bytes())).await? {
            Ok(()) => Ok(Ok(())),
            Err(Failure::Refused(refusal)) => Ok(Err(self.unless_denied(refusal).await?)),
            Err(failure) => Err(classify(failure)),
        }
    }

    /// Empty data is the end, and [`Self::receive`] must follow it.
    pub async fn send_data(&mut self, data: &[u8]) -> Result<()> {
        let (link, watchdog) = self.parts()?;
        watchdog.watch(link.send_data(data)).await?.map_err(classify)
    }

    /// Does what dropping does, and returns once the locks are free or the connection is closed.
    pub async fn give_back(&mut self) {
        if let Some(giving_back) = self.giving_back() {
            giving_back.await;
        }
    }

    fn giving_back(&mut self) -> Option<impl Future<Output = ()> + Send + use<>> {
        let mut link = self.link.take().filter(|link| link.is_between_commands() && !self.has_failed)?;
        let (server, endpoint, turns) = (self.server.clone(), self.endpoint.clone(), self.turns.take());
        Some(async move {
            if let Ok(Ok(())) = tokio::time::timeout(REUSE_TIMEOUT, link.reset()).await {
                IDLE.put((link, server), &endpoint.digest, &endpoint.server);
            }
            drop(turns);
        })
    }

    /// A server does not always say which privilege it has missed, so this finds that out.
    async fn unless_denied(&mut self, refusal: Refusal) -> Result<Refusal> {
        if privileges::is_denial(&refusal) {
            self.has_failed = true;
            privileges::require_all(&self.endpoint).await?;
        }
        Ok(refusal)
    }

    fn parts(&mut self) -> Result<(&mut Link, &Watchdog)> {
        Ok((self.link.as_mut().ok_or_else(|| Fault::bug("a closed connection was used"))?, &self.watchdog))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if tokio::runtime::Handle::try_current().is_ok()
            && let Some(giving_back) = self.giving_back()
        {
            blobsluice_tasks::spawn("resetting a connection", giving_back);
        }
    }
}

fn read_warning(mut row: Row) -> Refusal {
    let _level = row.text();
    Refusal { code: row.number() as u16, state: String::new(), message: row.text() }
}
