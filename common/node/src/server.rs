//! One port for HTTP and gRPC, with or without TLS.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use blobsluice_model::{Fault, Result};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

use crate::rpc::{CONNECTION_WINDOW, PING, PING_TIMEOUT, STREAM_WINDOW};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The PEM files that a node serves TLS with.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

pub struct Server {
    listener: TcpListener,
    pub address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Server {
    pub async fn bind(address: SocketAddr, identity: Option<Identity>) -> Result<Self> {
        let tls = identity.map(acceptor).transpose();
        let tls = tls.map_err(|error| {
            Fault::needs_person(
                format!("cannot serve TLS: {error}"),
                "set `--tls-cert` to a PEM certificate, and `--tls-key` to its own key, with no passphrase",
            )
        })?;
        let bound = async {
            TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)))
        };
        let (address, listener) = bound.await.map_err(|error| {
            Fault::needs_person(format!("cannot listen on {address}: {error}"), "change `--listen`")
        })?;
        Ok(Self { listener, address, tls })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Once `stop` is cancelled it takes no more requests, and returns when those under way are answered.
    pub async fn serve(self, routes: Router, stop: CancellationToken) {
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new());
        let mut http2 = builder.http2();
        http2
            .timer(TokioTimer::new())
            .keep_alive_interval(PING)
            .keep_alive_timeout(PING_TIMEOUT)
            .max_frame_size(1 << 20);
        http2.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let connections = GracefulShutdown::new();
        while let Some(accepted) = stop.run_until_cancelled(self.listener.accept()).await {
            let Ok((stream, _)) = accepted else {
                // Out of descriptors, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (builder, tls, watcher, routes) =
                (builder.clone(), self.tls.clone(), connections.watcher(), routes.clone());
            tokio::spawn(async move {
                stream.set_nodelay(true).ok()?;
                let stream = match tls {
                    Some(tls) => Either::Left(
                        tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.ok()?.ok()?,
                    ),
                    None => Either::Right(stream),
                };
                watcher
                    .watch(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)))
                    .await
                    .ok()
            });
        }
        drop(self.listener);
        connections.shutdown().await;
    }
}

fn acceptor(identity: Identity) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
    let chain = CertificateDer::pem_file_iter(identity.certificate)?.collect::<Result<_, _>>()?;
    let provider =
        rustls::crypto::CryptoProvider::get_default().ok_or("no TLS provider is installed")?.clone();
    let builder =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config =
        builder.with_no_client_auth().with_single_cert(chain, PrivateKeyDer::from_pem_file(identity.key)?)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
