//! Follows the files that a URL refers to, so that a password, a token or a certificate can be replaced.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_config::{Resolver, Secret};
use blobsluice_model::Result;
use secrecy::ExposeSecret;

use crate::destinations::url::naming;

/// While no new connection is needed, the files are read at most this often.
const REREAD_INTERVAL: Duration = Duration::from_secs(1);

/// Where and how to connect to one kind of server.
pub trait FromUrl {
    /// Gives `known` again if nothing has changed, which spares loading the system's authorities.
    fn from_url(url: &str, resolver: &Resolver, known: Option<&Arc<Self>>) -> Result<Arc<Self>>;
}

pub struct Endpoints<E> {
    url: Secret,
    /// The URL's key in the pipeline file, for messages.
    pub key: &'static str,
    resolver: Resolver,
    /// The last endpoint that could be read, and when reading was last tried.
    last: Mutex<(Arc<E>, Instant)>,
}

impl<E: FromUrl> Endpoints<E> {
    pub fn new(url: &Secret, key: &'static str, resolver: &Resolver) -> Result<Self> {
        let last = Mutex::new((read(url, key, resolver, None)?, Instant::now()));
        Ok(Self { url: url.clone(), key, resolver: resolver.clone(), last })
    }

    /// Reads the files now.
    pub fn newest(&self) -> Result<Arc<E>> {
        let (endpoint, read_at) = &mut *self.last.lock().unwrap_or_else(PoisonError::into_inner);
        *read_at = Instant::now();
        *endpoint = read(&self.url, self.key, &self.resolver, Some(endpoint))?;
        Ok(endpoint.clone())
    }

    /// A file that cannot be read may be in the middle of being replaced, so the last endpoint then stands. The
    /// fault shows once a new connection is needed.
    pub fn recent(&self) -> Arc<E> {
        let (endpoint, read_at) = self.last.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if read_at.elapsed() < REREAD_INTERVAL { endpoint } else { self.newest().unwrap_or(endpoint) }
    }
}

fn read<E: FromUrl>(url: &Secret, key: &str, resolver: &Resolver, known: Option<&Arc<E>>) -> Result<Arc<E>> {
    let url = resolver.secret_url(url, key)?;
    E::from_url(url.expose_secret(), resolver, known).map_err(|fault| naming(key, fault))
}
