//! Gives one pipeline its connections, from those that the whole process shares.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_config::{Destination, Resolver, Secret};
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::connection::PostgresConnection;
use super::dialect::PostgresDialect;
use super::endpoint::EndpointReader;
use super::idle;
use super::limits::Limits;
use super::loan::Loan;
use super::registry::Registry;
use super::watchdog::{Wait, Watchdog};
use crate::error::Result;
use crate::sql::{Connection, Connector, Dialect};
use crate::transactional::Access;

const DEFAULT_WRITERS: usize = 4;
const READERS: usize = 2;
const SCRATCH_TRANSACTIONS: usize = 2;
/// All the pipelines of an account together may write this many times as much as one, so that a few busy ones leave
/// room for the rest.
const WRITING_PIPELINES: usize = 3;
/// The same, for reading and for scratch transactions.
const READING_PIPELINES: usize = 2;

pub struct Postgres {
    endpoints: Arc<EndpointReader>,
    /// The pipeline's own. Those of its account apply too.
    limits: Arc<Limits>,
    writers: usize,
    stall_timeout: Duration,
}

impl Postgres {
    /// `key` is the key of `url` in the pipeline file, which messages name.
    pub fn new(url: &Secret, key: &'static str, settings: &Destination, resolver: &Resolver) -> Result<Self> {
        let endpoints = Arc::new(EndpointReader::new(url, key, resolver)?);
        let writers = settings.connections.unwrap_or_else(|| default_writers(&endpoints.recent().config));
        let limits = Arc::new(Limits::new(writers, READERS, SCRATCH_TRANSACTIONS));
        Ok(Self { endpoints, limits, writers, stall_timeout: settings.stall_timeout })
    }

    async fn borrow(&self, access: Access) -> Result<Loan> {
        let own_turn = self.limits.take_turn(access).await?;
        let turns = [own_turn, self.account_limits().take_turn(access).await?];
        let endpoint = self.endpoints.recent();
        if let Some(link) = idle::take(&endpoint) {
            return Ok(Loan::new(link, endpoint, turns));
        }
        let endpoint = self.endpoints.newest()?;
        Ok(Loan::new(endpoint.connect(self.endpoints.key).await?, endpoint, turns))
    }

    /// The limits of all this process's pipelines that have the same server, database and user.
    fn account_limits(&self) -> Arc<Limits> {
        static LIMITS: Registry<Limits> = Registry::new();
        let limits = LIMITS.get_or_make(&self.endpoints.recent().account, || {
            Limits::new(
                DEFAULT_WRITERS * WRITING_PIPELINES,
                READERS * READING_PIPELINES,
                SCRATCH_TRANSACTIONS * READING_PIPELINES,
            )
        });
        limits.allow_writers(self.writers * WRITING_PIPELINES);
        limits
    }
}

/// Backends that outnumber their cores wait for one another's locks, and load more slowly than fewer would. The
/// number of cores is known only for a server on this machine.
fn default_writers(config: &Config) -> usize {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    };
    match std::thread::available_parallelism() {
        Ok(cores) if config.get_hosts().iter().all(is_local) => cores.get().clamp(2, DEFAULT_WRITERS),
        _ => DEFAULT_WRITERS,
    }
}

#[async_trait]
impl Connector for Postgres {
    fn dialect(&self) -> &'static dyn Dialect {
        &PostgresDialect
    }

    async fn connect(&self, access: Access) -> Result<Box<dyn Connection>> {
        let watchdog = Watchdog::new(self.endpoints.clone(), self.stall_timeout);
        let loan = watchdog.watch(Wait::Connection(access), self.borrow(access)).await??;
        let mut connection = PostgresConnection::new(loan, watchdog, self.stall_timeout);
        if access != Access::Read {
            connection.begin().await?;
        }
        Ok(Box::new(connection))
    }
}
