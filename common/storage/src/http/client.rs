//! Sends signed requests to one service, with retries and a limit on how many run at once.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_config::Transfer;
use blobsluice_model::fault::chain;
use blobsluice_model::{Class, Fault, Result};
use blobsluice_tasks::Backoff;
use object_store::client::HttpRequest;
use rustls::InvalidMessage;
use url::Url;

use super::limiter::Limiter;
use super::request::Request;
use super::response::Response;
use super::tunnel::Tunnel;
use super::urls;
use crate::error_chain::find_cause;

/// Bounds the backoff, and also the pause that a service may ask for in `Retry-After`.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), LONGEST_PAUSE).at_most(6);

#[async_trait]
pub trait Signer: Send + Sync {
    /// Adds credentials to the request. It is called for each attempt, on a fresh copy of the request.
    async fn sign(&self, request: &mut HttpRequest) -> Result<()>;
}

#[derive(Clone)]
pub struct Client {
    inner: reqwest::Client,
    /// The key of the pipeline file that a message tells the user to check when the service cannot be reached.
    config_key: String,
    limiter: Arc<Limiter>,
    signer: Option<Arc<dyn Signer>>,
    tunnel: Option<Arc<Tunnel>>,
}

impl Client {
    /// `url` may be any URL of the service: only its scheme and host matter.
    pub fn new(url: &Url, config_key: String, transfer: Transfer, tunnel: Option<Tunnel>) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .connect_timeout(transfer.connect_timeout)
            .read_timeout(transfer.read_timeout)
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("blobsluice/", env!("CARGO_PKG_VERSION")));
        if urls::is_local(url) || tunnel.is_some() {
            builder = builder.no_proxy();
        }
        if url.scheme() == "http" {
            // Plain HTTP does not need the system's CA certificates, which may not be installed.
            builder = builder.tls_certs_only([]);
        }
        if let Some(tunnel) = &tunnel {
            // The URL is unchanged, so the Host header and the check of the certificate use the service's name.
            builder = builder.unix_socket(tunnel.socket_path());
        }
        let inner = builder
            .build()
            .map_err(|error| Fault::needs_person(chain(&error), "install the system's CA certificates"))?;
        Ok(Self {
            inner,
            config_key,
            limiter: Arc::new(Limiter::new(transfer.downloads)),
            signer: None,
            tunnel: tunnel.map(Arc::new),
        })
    }

    pub fn signed_by(self, signer: Arc<dyn Signer>) -> Self {
        Self { signer: Some(signer), ..self }
    }

    pub fn is_throttled(&self) -> bool {
        self.limiter.is_throttled()
    }

    /// Retries network errors and the statuses that mean "try again", and fails if they persist. A response with any
    /// other status is returned, whether it is a success or not.
    pub async fn send(&self, request: &Request) -> Result<Response> {
        let mut retries = BACKOFF.start();
        loop {
            let permit = self.limiter.acquire().await;
            let result = match self.sign(request).await?.send().await {
                Ok(response) => Response::read(response, request.range_length).await,
                Err(error) => Err(error),
            };
            let fault = match result {
                // Azure answers 500 when it is overloaded too, so a 500 also lowers the number of requests at once.
                Ok(response) if matches!(response.status, 429 | 500 | 503) => {
                    permit.record_overload(response.retry_after().unwrap_or_default().min(LONGEST_PAUSE));
                    metrics::counter!("blobsluice_throttles_total").increment(1);
                    status_fault(request, &response)
                }
                Ok(response) if matches!(response.status, 408 | 502 | 504) => {
                    drop(permit);
                    status_fault(request, &response)
                }
                Ok(response) => {
                    permit.record_success();
                    return Ok(response);
                }
                Err(error) => {
                    drop(permit);
                    self.network_fault(request, error)
                }
            };
            if fault.class != Class::Passing {
                return Err(fault);
            }
            metrics::counter!("blobsluice_storage_retries_total").increment(1);
            if !retries.pause().await {
                return Err(fault);
            }
        }
    }

    async fn sign(&self, request: &Request) -> Result<reqwest::RequestBuilder> {
        let mut builder = http::Request::builder().method(request.method.clone()).uri(&request.url);
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        let mut signed = builder
            .body(request.body.clone().into())
            .map_err(|_| urls::invalid_characters(&self.config_key))?;
        if let Some(signer) = &self.signer {
            signer.sign(&mut signed).await?;
        }
        let (head, _) = signed.into_parts();
        let builder = self.inner.request(head.method, head.uri.to_string()).headers(head.headers);
        Ok(if request.body.is_empty() { builder } else { builder.body(request.body.clone()) })
    }

    fn network_fault(&self, request: &Request, error: reqwest::Error) -> Fault {
        if let Some(fault) = self.tunnel.as_ref().and_then(|tunnel| tunnel.last_fault()) {
            return fault;
        }
        // The URL may hold a signature.
        let error = error.without_url();
        let cause = format!("cannot reach {}: {}", urls::host_and_port(&request.url), chain(&error));
        let config_key = &self.config_key;
        match find_cause::<rustls::Error>(&error) {
            Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented) => {
                let remedy = format!(
                    "check `{config_key}`, or set SSL_CERT_FILE to the certificate of the server's CA"
                );
                Fault::needs_person(cause, remedy)
            }
            // This is how a response in plain HTTP looks to a TLS client.
            Some(rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType)) => Fault::passing(cause)
                .with_remedy(format!("if the server has no TLS, start `{config_key}` with http://")),
            _ => Fault::passing(cause).with_remedy(format!("check `{config_key}` and the network")),
        }
    }
}

/// Describes a response whose status is retried.
fn status_fault(request: &Request, response: &Response) -> Fault {
    let (host, code) = (urls::host_and_port(&request.url), response.error_code());
    Fault::passing(match response.status {
        429 | 503 => format!("deferred: {host} is throttling requests ({code})"),
        500 => format!("{host} reports an internal server error ({code})"),
        _ => format!("{host} answers {code}"),
    })
}
