//! A connection that a session has borrowed, and its way back to the idle ones.

use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Client;

use super::endpoint::Endpoint;
use super::link::{IDLE, Link};
use crate::destinations::server::quota::Turns;

/// A connection that takes longer to roll back is closed instead.
const ROLLBACK_TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping it closes the connection, and the server then rolls back.
pub struct Loan {
    link: Link,
    endpoint: Arc<Endpoint>,
    /// They end only once the connection is back, so that the next in the queue finds it.
    _turns: Turns,
}

impl Loan {
    pub fn new(link: Link, endpoint: Arc<Endpoint>, turns: Turns) -> Self {
        Self { link, endpoint, _turns: turns }
    }

    pub fn client(&self) -> &Client {
        &self.link.client
    }

    pub fn give_back(self) {
        IDLE.put(self.link, &self.endpoint.digest, &self.endpoint.server);
    }

    /// Returns at once, so that a destructor can call it.
    pub fn roll_back_and_give_back(self) {
        if tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        blobsluice_tasks::spawn("rolling back a transaction", async move {
            let rollback = tokio::time::timeout(ROLLBACK_TIMEOUT, self.client().batch_execute("rollback"));
            if let Ok(Ok(())) = rollback.await {
                self.give_back();
            }
        });
    }
}
