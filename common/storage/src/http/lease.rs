//! A credential that expires, and is fetched again before it does.

use std::time::{Duration, Instant};

use blobsluice_model::Result;
use tokio::sync::Mutex;

const MARGIN: Duration = Duration::from_secs(300);

/// With the time at which to renew it.
pub struct Leased<T>(Mutex<Option<(T, Instant)>>);

impl<T> Default for Leased<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Leased<T> {
    /// `fetch` gives a new one, and how long that lasts. It is not started while the old one is fresh.
    pub async fn get(&self, fetch: impl Future<Output = Result<(T, Duration)>>) -> Result<T> {
        let mut held = self.0.lock().await;
        if let Some((value, _)) = held.as_ref().filter(|(_, renewal)| *renewal > Instant::now()) {
            return Ok(value.clone());
        }
        let (value, lasts) = Box::pin(fetch).await?;
        let lasts = lasts.min(Duration::from_secs(86_400));
        *held = Some((value.clone(), Instant::now() + lasts - MARGIN.min(lasts / 2)));
        Ok(value)
    }
}
