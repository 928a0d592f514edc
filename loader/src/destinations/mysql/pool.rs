//! Gives one pipeline its connections, from those that the whole process shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use blobsluice_config::{Destination, Resolver};
use blobsluice_model::Fault;

use super::client::Lender;
use super::connection::MySqlConnection;
use super::dialect::MySqlDialect;
use super::endpoint::Endpoint;
use super::pending;
use crate::destinations::server::endpoints::Endpoints;
use crate::destinations::server::quota::Quota;
use crate::destinations::url::URL_KEY;
use crate::error::Result;
use crate::sql::{Connection, Connector, Dialect};
use crate::transactional::Access;

pub struct MySql {
    lender: Lender,
    quota: Quota,
    has_written: AtomicBool,
}

impl MySql {
    pub fn new(settings: &Destination, resolver: &Resolver) -> Result<Self> {
        let url = settings.url.as_ref().ok_or_else(|| Fault::bug("MySQL was opened with no URL"))?;
        let endpoints = Arc::new(Endpoints::<Endpoint>::new(url, URL_KEY, resolver)?);
        let quota = Quota::new(settings.connections, endpoints.recent().is_local());
        Ok(Self {
            lender: Lender { endpoints, stall_timeout: settings.stall_timeout },
            quota,
            has_written: AtomicBool::new(false),
        })
    }
}

#[async_trait]
impl Connector for MySql {
    fn dialect(&self) -> &'static dyn Dialect {
        &MySqlDialect
    }

    async fn connect(&self, access: Access) -> Result<Box<dyn Connection>> {
        // The sessions that are ahead in the queue have watchdogs of their own.
        let turns = self.quota.take_turns(&self.lender.endpoints.recent().account, access).await?;
        let mut client = self.lender.lend(access != Access::Read, Some(turns)).await?;
        // Nothing else would look at a table whose drop was cut short, since the ledger no longer has it.
        if access.commits() && !self.has_written.swap(true, Ordering::Relaxed) {
            pending::settle_all(&mut client, &self.lender).await?;
        }
        Ok(Box::new(MySqlConnection::new(client, self.lender.clone())))
    }
}
