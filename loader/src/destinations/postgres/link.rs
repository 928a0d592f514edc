//! An open connection to PostgreSQL, whether or not a session is using it.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio_postgres::Client;

use crate::destinations::server::idle::IdleLinks;

pub static IDLE: IdleLinks<Link> = IdleLinks::new();

/// How long a dropped link may take to sign off. A silent one would take for ever.
const SIGN_OFF_TIMEOUT: Duration = Duration::from_millis(500);

/// Dropping it closes the connection.
pub struct Link {
    pub client: Client,
    _is_kept: oneshot::Sender<()>,
}

impl Link {
    /// `traffic` does the client's I/O. The client learns of its errors.
    pub fn new(client: Client, traffic: impl Future + Send + 'static) -> Self {
        let (is_kept, dropped) = oneshot::channel();
        let overdue = async {
            let _ = dropped.await;
            tokio::time::sleep(SIGN_OFF_TIMEOUT).await;
        };
        blobsluice_tasks::spawn("talking to PostgreSQL", async {
            tokio::select! {
                _ = traffic => {}
                () = overdue => {}
            }
        });
        Self { client, _is_kept: is_kept }
    }
}
