//! A session's transaction, which ends with the rows that are numbered.

use async_trait::async_trait;

use super::changes;
use crate::error::Result;
use crate::sql::SqlSession;
use crate::transactional::{Locks, Transaction};

#[async_trait]
impl Transaction for SqlSession {
    async fn lock(&mut self, locks: &Locks) -> Result<()> {
        if locks.is_empty() { Ok(()) } else { self.connection.lock(locks).await }
    }

    async fn try_lock(&mut self, locks: &Locks) -> Result<bool> {
        if locks.is_empty() { Ok(true) } else { self.connection.try_lock(locks).await }
    }

    async fn heartbeat(&mut self) -> Result<()> {
        self.connection.heartbeat().await
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        changes::write_unwritten(&mut self).await?;
        self.connection.commit().await
    }
}
