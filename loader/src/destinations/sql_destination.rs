//! Makes a Destination of any SQL database, from its connector and the SQL in `ledger` and `tables`.

use async_trait::async_trait;

use crate::error::Result;
use crate::sql::{Connector, SqlSession};
use crate::transactional::{Access, Session, TransactionalDestination};

pub struct SqlDestination {
    connector: Box<dyn Connector>,
    pipeline: String,
}

impl SqlDestination {
    pub fn new(connector: Box<dyn Connector>, pipeline: &str) -> Self {
        Self { connector, pipeline: pipeline.to_owned() }
    }
}

impl Session for SqlSession {}

#[async_trait]
impl TransactionalDestination for SqlDestination {
    async fn open(&self, access: Access) -> Result<Box<dyn Session>> {
        Ok(Box::new(SqlSession::open(&*self.connector, &self.pipeline, access).await?))
    }

    async fn require_writable(&self) -> Result<()> {
        self.connector.require_writable().await
    }
}
