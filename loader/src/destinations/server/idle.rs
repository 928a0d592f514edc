//! The process's idle connections. Any pipeline with the same URL and certificates may use them.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// This holds however many databases and users the server's pipelines have.
const MAX_IDLE_PER_SERVER: usize = 16;

struct Idle<L> {
    link: L,
    /// That of the endpoint that made it.
    digest: String,
    server: String,
    since: Instant,
}

pub struct IdleLinks<L> {
    /// The oldest comes first.
    all: Mutex<Vec<Idle<L>>>,
    closing: Once,
}

impl<L: Send + 'static> IdleLinks<L> {
    pub const fn new() -> Self {
        Self { all: Mutex::new(Vec::new()), closing: Once::new() }
    }

    /// Takes the connection that was used last, so that those that are not needed grow old.
    pub fn take(&'static self, digest: &str, is_open: impl Fn(&L) -> bool) -> Option<L> {
        self.closing
            .call_once(|| drop(blobsluice_tasks::spawn("closing idle connections", self.close_old())));

        let mut all = self.all();
        all.retain(|idle| is_open(&idle.link));
        let position = all.iter().rposition(|idle| idle.digest == digest)?;
        Some(all.remove(position).link)
    }

    /// `link` was made by the endpoint with this digest, and is in no transaction.
    pub fn put(&self, link: L, digest: &str, server: &str) {
        let mut all = self.all();
        let is_sibling = |idle: &Idle<L>| idle.server == server;
        if all.iter().filter(|idle| is_sibling(idle)).count() >= MAX_IDLE_PER_SERVER
            && let Some(oldest) = all.iter().position(is_sibling)
        {
            all.remove(oldest);
        }
        all.push(Idle { link, digest: digest.to_owned(), server: server.to_owned(), since: Instant::now() });
    }

    pub fn close_all_to(&self, server: &str) {
        self.all().retain(|idle| idle.server != server);
    }

    fn all(&self) -> MutexGuard<'_, Vec<Idle<L>>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn close_old(&self) {
        loop {
            tokio::time::sleep(IDLE_TIMEOUT / 5).await;
            self.all().retain(|idle| idle.since.elapsed() < IDLE_TIMEOUT);
        }
    }
}
