//! A pipeline's share of the connections to its server.

use std::net::IpAddr;
use std::sync::Arc;

use blobsluice_model::Result;

use super::limits::{Limits, Turn};
use super::registry::Registry;
use crate::transactional::Access;

const DEFAULT_WRITERS: usize = 4;
const READERS: usize = 2;
const SCRATCH_TRANSACTIONS: usize = 2;
/// All the pipelines of an account together may write this many times as much as one, so that a few busy ones leave
/// room for the rest.
const WRITING_PIPELINES: usize = 3;
/// The same, for reading and for scratch transactions.
const READING_PIPELINES: usize = 2;

/// The right to use one connection, from both the pipeline's limits and its account's.
pub type Turns = [Turn; 2];

pub struct Quota {
    /// The pipeline's own. Those of its account apply too.
    limits: Arc<Limits>,
    writers: usize,
}

impl Quota {
    /// `connections` is the pipeline's key of that name.
    pub fn new(connections: Option<usize>, is_server_local: bool) -> Self {
        let writers = connections.unwrap_or_else(|| default_writers(is_server_local));
        Self { limits: Arc::new(Limits::new(writers, READERS, SCRATCH_TRANSACTIONS)), writers }
    }

    /// `account` stands for the server, database and user.
    pub async fn take_turns(&self, account: &str, access: Access) -> Result<Turns> {
        let own_turn = self.limits.take_turn(access).await?;
        Ok([own_turn, self.account_limits(account).take_turn(access).await?])
    }

    /// The limits of all this process's pipelines that have the account.
    fn account_limits(&self, account: &str) -> Arc<Limits> {
        static LIMITS: Registry<Limits> = Registry::new();
        let limits = LIMITS.get_or_make(account, || {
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

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Writers that outnumber the server's cores wait for one another's locks, and load more slowly than fewer would. The
/// number of cores is known only for a server on this machine.
fn default_writers(is_server_local: bool) -> usize {
    match std::thread::available_parallelism() {
        Ok(cores) if is_server_local => cores.get().clamp(2, DEFAULT_WRITERS),
        _ => DEFAULT_WRITERS,
    }
}
