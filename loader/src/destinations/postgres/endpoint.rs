//! Where and how a pipeline connects, as its URL and the files that it names say now.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_config::{DestinationKind, Resolver, Secret};
use blobsluice_model::digest::digest;
use blobsluice_model::{Fault, Result};
use secrecy::ExposeSecret;
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::errors::{classify_connecting, unusable_url};
use super::link::Link;
use super::{tls, url};
use crate::destinations::url::{naming, unreachable_destination};

/// Every connection has this name, and only a backend with this name is ever ended as stalled.
pub const APPLICATION_NAME: &str = "blobsluice";
/// How long each of the URL's hosts may take to let a client in, unless it has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);
/// While no new connection is needed, the files are read at most this often.
const REREAD_INTERVAL: Duration = Duration::from_secs(1);

pub struct Endpoint {
    pub config: Config,
    tls: MakeRustlsConnect,
    /// Stands for the whole URL and the content of its files. Only equal endpoints share a connection.
    pub digest: String,
    /// The hosts and ports.
    pub server: String,
    /// The server, database and user. It stays the same when a password or a certificate is replaced.
    pub account: String,
    /// For connecting, TLS and signing in together.
    pub timeout: Duration,
}

impl Endpoint {
    fn new(mut config: Config, tls: MakeRustlsConnect, digest: String) -> Self {
        let host_timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        config.application_name(APPLICATION_NAME).connect_timeout(host_timeout);
        let (hosts, addresses) = (config.get_hosts(), config.get_hostaddrs());
        let timeout = host_timeout.saturating_mul(hosts.len().max(addresses.len()).max(1) as u32);
        let server = format!("{:?}", (hosts, addresses, config.get_ports()));
        let account = format!("{:?}", (&server, config.get_dbname(), config.get_user()));
        Self { config, tls, digest, server, account, timeout }
    }

    pub async fn connect(&self, key: &str) -> Result<Link> {
        match tokio::time::timeout(self.timeout, self.connect_without_deadline()).await {
            Ok(link) => link.map_err(|error| Fault::from(classify_connecting(error, &self.config, key))),
            Err(_) => Err(unreachable_destination(
                format!("PostgreSQL did not answer a new connection in {} s", self.timeout.as_secs()),
                key,
            )),
        }
    }

    pub async fn connect_without_deadline(&self) -> Result<Link, tokio_postgres::Error> {
        let (client, traffic) = self.config.connect(self.tls.clone()).await?;
        Ok(Link::new(client, traffic))
    }
}

/// Follows the files that a URL refers to, so that a password, a token or a certificate can be replaced.
pub struct EndpointReader {
    url: Secret,
    /// The URL's key in the pipeline file, for messages.
    pub key: &'static str,
    resolver: Resolver,
    /// The last endpoint that could be read, and when reading was last tried.
    last: Mutex<(Arc<Endpoint>, Instant)>,
}

impl EndpointReader {
    pub fn new(url: &Secret, key: &'static str, resolver: &Resolver) -> Result<Self> {
        let last = Mutex::new((read(url, key, resolver, None)?, Instant::now()));
        Ok(Self { url: url.clone(), key, resolver: resolver.clone(), last })
    }

    /// Reads the files now.
    pub fn newest(&self) -> Result<Arc<Endpoint>> {
        let (endpoint, read_at) = &mut *self.last.lock().unwrap_or_else(PoisonError::into_inner);
        *read_at = Instant::now();
        *endpoint = read(&self.url, self.key, &self.resolver, Some(endpoint))?;
        Ok(endpoint.clone())
    }

    /// A file that cannot be read may be in the middle of being replaced, so the last endpoint then stands. The
    /// fault shows once a new connection is needed.
    pub fn recent(&self) -> Arc<Endpoint> {
        let (endpoint, read_at) = self.last.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if read_at.elapsed() < REREAD_INTERVAL { endpoint } else { self.newest().unwrap_or(endpoint) }
    }
}

fn read(
    url: &Secret,
    key: &str,
    resolver: &Resolver,
    known: Option<&Arc<Endpoint>>,
) -> Result<Arc<Endpoint>> {
    let url = resolver.secret_url(url, key)?;
    parse(url.expose_secret(), resolver, known).map_err(|fault| naming(key, fault))
}

/// Gives `known` again if nothing has changed, which spares loading the system's authorities.
fn parse(url: &str, resolver: &Resolver, known: Option<&Arc<Endpoint>>) -> Result<Arc<Endpoint>> {
    if DestinationKind::of_url(url) != Some(DestinationKind::Postgres) {
        return Err(unusable_url("it no longer names a PostgreSQL database"));
    }
    let (config, tls) = url::parse(url, resolver)?;
    let digest = digest([url, &tls.digest()]);
    match known {
        Some(known) if known.digest == digest => Ok(known.clone()),
        _ => Ok(Arc::new(Endpoint::new(config, tls::connector(&tls)?, digest))),
    }
}
