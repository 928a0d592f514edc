//! Keeps a temporary credential, and fetches a new one before it expires.

use std::time::{Duration, Instant};

use blobsluice_model::Result;
use tokio::sync::Mutex;

/// A credential is renewed this long before it expires, or half-way through its life if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// A credential that claims to last longer is treated as lasting this long.
pub const LONGEST_LIFETIME: Duration = Duration::from_secs(86_400);

pub struct Temporary<T> {
    pub credential: T,
    /// The time from now until it expires.
    pub lifetime: Duration,
}

pub struct CredentialCache<T>(Mutex<Option<Cached<T>>>);

struct Cached<T> {
    credential: T,
    renew_at: Instant,
}

impl<T> Default for CredentialCache<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> CredentialCache<T> {
    /// Runs `fetch` only if there is no fresh credential. Callers that come meanwhile wait for its result.
    pub async fn get_or_fetch(&self, fetch: impl Future<Output = Result<Temporary<T>>>) -> Result<T> {
        let mut cached = self.0.lock().await;
        if let Some(fresh) = cached.as_ref().filter(|cached| cached.renew_at > Instant::now()) {
            return Ok(fresh.credential.clone());
        }
        let Temporary { credential, lifetime } = Box::pin(fetch).await?;
        let lifetime = lifetime.min(LONGEST_LIFETIME);
        let renew_at = Instant::now() + lifetime - RENEWAL_MARGIN.min(lifetime / 2);
        *cached = Some(Cached { credential: credential.clone(), renew_at });
        Ok(credential)
    }
}
