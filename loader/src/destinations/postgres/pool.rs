//! Gives one pipeline its connections, from those that the whole process shares.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_config::{Destination, Resolver, Secret};
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::connection::PostgresConnection;
use super::dialect::PostgresDialect;
use super::endpoint::EndpointReader;
use super::link::IDLE;
use super::loan::Loan;
use super::watchdog::{Wait, Watchdog};
use crate::destinations::server::quota::{Quota, is_loopback};
use crate::error::Result;
use crate::sql::{Connection, Connector, Dialect};
use crate::transactional::Access;

pub struct Postgres {
    endpoints: Arc<EndpointReader>,
    quota: Quota,
    stall_timeout: Duration,
}

impl Postgres {
    /// `key` is the key of `url` in the pipeline file, which messages name.
    pub fn new(url: &Secret, key: &'static str, settings: &Destination, resolver: &Resolver) -> Result<Self> {
        let endpoints = Arc::new(EndpointReader::new(url, key, resolver)?);
        let quota = Quota::new(settings.connections, is_local(&endpoints.recent().config));
        Ok(Self { endpoints, quota, stall_timeout: settings.stall_timeout })
    }

    async fn borrow(&self, access: Access) -> Result<Loan> {
        let turns = self.quota.take_turns(&self.endpoints.recent().account, access).await?;
        let endpoint = self.endpoints.recent();
        if let Some(link) = IDLE.take(&endpoint.digest, |link| !link.client.is_closed()) {
            return Ok(Loan::new(link, endpoint, turns));
        }
        let endpoint = self.endpoints.newest()?;
        Ok(Loan::new(endpoint.connect(self.endpoints.key).await?, endpoint, turns))
    }
}

fn is_local(config: &Config) -> bool {
    config.get_hosts().iter().all(|host| match host {
        Host::Tcp(name) => is_loopback(name),
        Host::Unix(_) => true,
    })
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
