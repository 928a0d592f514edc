//! Where and how a pipeline connects, as its URL and the files that it names say now.

use std::sync::Arc;
use std::time::Duration;

use blobsluice_config::{DestinationKind, Resolver};
use blobsluice_model::digest::digest;
use blobsluice_model::{Fault, Result};
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::errors::{classify_connecting, unusable_url};
use super::link::Link;
use super::url;
use crate::destinations::server::endpoints::{Endpoints, FromUrl};
use crate::destinations::server::tls;
use crate::destinations::url::unreachable_destination;

/// Every connection has this name, and only a backend with this name is ever ended as stalled.
pub const APPLICATION_NAME: &str = "blobsluice";
/// How long each of the URL's hosts may take to let a client in, unless it has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);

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

pub type EndpointReader = Endpoints<Endpoint>;

impl FromUrl for Endpoint {
    fn from_url(url: &str, resolver: &Resolver, known: Option<&Arc<Self>>) -> Result<Arc<Self>> {
        if DestinationKind::of_url(url) != Some(DestinationKind::Postgres) {
            return Err(unusable_url("it no longer names a PostgreSQL database"));
        }
        let (config, tls) = url::parse(url, resolver)?;
        let digest = digest([url, &tls.digest()]);
        match known {
            Some(known) if known.digest == digest => Ok(known.clone()),
            _ => Ok(Arc::new(Self::new(config, MakeRustlsConnect::new(tls::client_config(&tls)?), digest))),
        }
    }
}
