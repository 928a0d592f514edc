//! Shows life in a ledger's transaction while its session is at work in the lake (rule 10).

use std::pin::pin;
use std::time::Duration;

use crate::error::Result;
use crate::sql::SqlSession;
use crate::transactional::{Access, Transaction};

pub const INTERVAL: Duration = Duration::from_secs(1);

pub async fn during<T>(ledger: &mut SqlSession, work: impl Future<Output = T>) -> Result<T> {
    let mut work = pin!(work);
    loop {
        match tokio::time::timeout(INTERVAL, &mut work).await {
            Ok(result) => return Ok(result),
            Err(_) => beat(ledger).await?,
        }
    }
}

pub async fn beat(ledger: &mut SqlSession) -> Result<()> {
    if ledger.access == Access::Read { Ok(()) } else { ledger.heartbeat().await }
}
