//! Where and how a pipeline connects, as its URL and the files that it names say now.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use blobsluice_config::{DestinationKind, Resolver};
use blobsluice_model::Result;
use blobsluice_model::digest::digest;

use super::url::{self, Encryption, ParsedUrl, unusable_url};
use super::variables::Server;
use super::wire::{self, Account, Address, Failure, Link, Tls};
use crate::destinations::server::endpoints::FromUrl;
use crate::destinations::server::idle::IdleLinks;
use crate::destinations::server::quota::is_loopback;
use crate::destinations::server::tls::{self, Verification};

/// Each has been reset since its last session.
pub static IDLE: IdleLinks<(Link, Server)> = IdleLinks::new();

pub struct Endpoint {
    address: Address,
    sign_in: Account,
    tls: Option<Tls>,
    /// Stands for the whole URL and the content of its files. Only equal endpoints share a connection.
    pub digest: String,
    pub server: String,
    /// The server, database and user. It stays the same when a password or a certificate is replaced.
    pub account: String,
    /// For connecting, TLS and signing in together.
    pub timeout: Duration,
}

impl FromUrl for Endpoint {
    fn from_url(url: &str, resolver: &Resolver, known: Option<&Arc<Self>>) -> Result<Arc<Self>> {
        if DestinationKind::of_url(url) != Some(DestinationKind::MySql) {
            return Err(unusable_url("it no longer names a MySQL database"));
        }
        let ParsedUrl { address, account: sign_in, encryption, tls, connect_timeout } =
            url::parse(url, resolver)?;
        let digest = digest([url, &tls.digest()]);
        if let Some(known) = known.filter(|known| known.digest == digest) {
            return Ok(known.clone());
        }
        let tls = match encryption {
            Encryption::Disabled => None,
            Encryption::Preferred | Encryption::Required => Some(Tls {
                config: Arc::new(tls::client_config(&tls)?),
                is_required: encryption == Encryption::Required,
                is_verified: tls.verification != Verification::None,
            }),
        };
        let server = format!("{address:?}");
        let account = format!("{:?}", (&server, &sign_in.database, &sign_in.user));
        Ok(Arc::new(Self { address, sign_in, tls, digest, server, account, timeout: connect_timeout }))
    }
}

impl Endpoint {
    pub fn is_local(&self) -> bool {
        match &self.address {
            Address::Tcp(host, _) => is_loopback(host),
            Address::Socket(_) => true,
        }
    }

    pub async fn connect(&self) -> Result<(Link, Server), Failure> {
        self.in_time(async {
            let mut link = wire::connect(&self.address, &self.sign_in, self.tls.as_ref()).await?;
            let server = Server::behind(&mut link).await?;
            Ok((link, server))
        })
        .await
    }

    /// For work that a live server does at once.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::time::timeout(self.timeout, work).await.unwrap_or_else(|_| {
            let cause = format!("the server did not answer in {} s", self.timeout.as_secs());
            Err(io::Error::new(io::ErrorKind::TimedOut, cause).into())
        })
    }
}
