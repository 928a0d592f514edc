//! Signed requests to one account, with retries and a limit on how many run at once.

mod gate;
mod lease;
pub mod object;
pub mod tunnel;
pub mod xml;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use blobsluice_config::{Resolver, Template, Transfer};
use blobsluice_model::fault::chain;
use blobsluice_model::{Fault, Result};
use bytes::{Bytes, BytesMut};
use chrono::{DateTime, Utc};
use object_store::client::HttpRequest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{Client, ClientBuilder, Method};
use url::{Host, Url};

use self::gate::Gate;
pub use self::lease::Leased;
use self::tunnel::Tunnel;

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATHS: &AsciiSet = &UNRESERVED.remove(b'/');
/// A page of 5,000 blobs, each with 8 KiB of metadata, is smaller.
const LARGEST_REPLY: usize = 96 << 20;
const RETRIES: usize = 6;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[async_trait]
pub trait Signer: Send + Sync {
    async fn sign(&self, request: &mut HttpRequest) -> Result<()>;
}

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
    /// For a range: no more is read, and a reply that breaks off gives what had come.
    pub wanted: Option<usize>,
}

impl Call {
    pub fn new(method: Method, url: &str, query: &[(&str, &str)]) -> Self {
        let query = form(query);
        let url = if query.is_empty() { url.to_owned() } else { format!("{url}?{query}") };
        Self { method, url, headers: Vec::new(), body: Bytes::new(), wanted: None }
    }

    pub fn get(url: &str, query: &[(&str, &str)]) -> Self {
        Self::new(Method::GET, url, query)
    }

    pub fn post(url: &str, content_type: &str, body: String) -> Self {
        Self { body: body.into(), ..Self::new(Method::POST, url, &[]) }.with("content-type", content_type)
    }

    pub fn post_form(url: &str, pairs: &[(&str, &str)]) -> Self {
        Self::post(url, "application/x-www-form-urlencoded", form(pairs))
    }

    pub fn with(mut self, header: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((header, value.into()));
        self
    }
}

/// Pairs with an empty value are left out.
fn form(pairs: &[(&str, &str)]) -> String {
    let filled = pairs.iter().filter(|(_, value)| !value.is_empty());
    filled
        .map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, UNRESERVED)))
        .collect::<Vec<_>>()
        .join("&")
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> String {
        self.headers
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
            .unwrap_or_default()
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// What `Retry-After` asks for, in seconds or by a date.
    fn pause(&self) -> Duration {
        let asked = self.header("retry-after");
        let until = || (DateTime::parse_from_rfc2822(&asked).ok()?.to_utc() - Utc::now()).to_std().ok();
        asked.parse().map(Duration::from_secs).ok().or_else(until).unwrap_or_default()
    }

    /// The service's name for its refusal, or else the status.
    pub fn code(&self) -> String {
        let code = Some(self.header("x-ms-error-code")).filter(|code| !code.is_empty());
        code.or_else(|| xml::first(&self.body, "/Code")).unwrap_or_else(|| format!("HTTP {}", self.status))
    }
}

#[derive(Clone)]
pub struct Http {
    client: Client,
    /// The key to name when the service cannot be reached.
    key: String,
    gate: Arc<Gate>,
    signer: Option<Arc<dyn Signer>>,
    tunnel: Option<Arc<Tunnel>>,
}

impl Http {
    /// `url` is any of the service's.
    pub fn new(url: &Url, key: String, transfer: Transfer, tunnel: Option<Tunnel>) -> Result<Self> {
        let mut builder = ClientBuilder::new()
            .connect_timeout(transfer.connect_timeout)
            .read_timeout(transfer.read_timeout)
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("blobsluice/", env!("CARGO_PKG_VERSION")));
        if is_local(url) || tunnel.is_some() {
            builder = builder.no_proxy();
        }
        if url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        if let Some(tunnel) = &tunnel {
            // The URL stays the account's, and so do the Host header and the name in the certificate.
            builder = builder.unix_socket(tunnel.socket());
        }
        let client = builder
            .build()
            .map_err(|error| Fault::needs_person(chain(&error), "install the system's CA certificates"))?;
        Ok(Self {
            client,
            key,
            gate: Arc::new(Gate::new(transfer.downloads)),
            signer: None,
            tunnel: tunnel.map(Arc::new),
        })
    }

    pub fn signed_by(self, signer: Arc<dyn Signer>) -> Self {
        Self { signer: Some(signer), ..self }
    }

    pub fn is_throttled(&self) -> bool {
        self.gate.is_throttled()
    }

    /// A reply of any status but those that pass, which are retried.
    pub async fn send(&self, call: &Call) -> Result<Reply> {
        let backoff =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(RETRIES);
        let mut delays = backoff.with_jitter().build();
        loop {
            let turn = self.gate.enter().await;
            let fault = match self.send_once(call).await? {
                Ok(reply) if matches!(reply.status, 429 | 500 | 503) => {
                    turn.throttled(reply.pause().min(LONGEST_PAUSE));
                    metrics::counter!("blobsluice_throttles_total").increment(1);
                    Fault::passing(format!(
                        "deferred: {} is throttling requests ({})",
                        host_of(&call.url),
                        reply.code()
                    ))
                }
                Ok(reply) if matches!(reply.status, 408 | 502 | 504) => {
                    drop(turn);
                    Fault::passing(format!("{} answers {}", host_of(&call.url), reply.code()))
                }
                Ok(reply) => {
                    turn.succeeded();
                    return Ok(reply);
                }
                Err(error) => {
                    drop(turn);
                    self.unreachable(call, error)?
                }
            };
            metrics::counter!("blobsluice_storage_retries_total").increment(1);
            tokio::time::sleep(delays.next().ok_or(fault)?).await;
        }
    }

    /// Fails if trying again would not help.
    fn unreachable(&self, call: &Call, error: reqwest::Error) -> Result<Fault> {
        // The URL may hold a signature.
        let cause = format!("cannot reach {}: {}", host_of(&call.url), chain(&error.without_url()));
        let fault = match self.tunnel.as_ref().and_then(|tunnel| tunnel.fault()) {
            Some(fault) => fault,
            None if cause.contains("certificate") => Fault::needs_person(
                cause,
                format!("check `{}`, or name its authority in SSL_CERT_FILE", self.key),
            ),
            // What TLS makes of a reply in plain HTTP.
            None if cause.contains("InvalidContentType") => Fault::passing(cause)
                .with_remedy(format!("if the server has no TLS, start `{}` with http://", self.key)),
            None => Fault::passing(cause).with_remedy(format!("check `{}` and the network", self.key)),
        };
        if fault.class == blobsluice_model::Class::Passing { Ok(fault) } else { Err(fault) }
    }

    async fn send_once(&self, call: &Call) -> Result<reqwest::Result<Reply>> {
        let unusable = |_| {
            Fault::needs_person(
                format!("`{}` gives no usable URL", self.key),
                "check it for stray characters",
            )
        };
        let request = call
            .headers
            .iter()
            .fold(http::Request::builder(), |request, (name, value)| request.header(*name, value));
        let mut request = request
            .method(call.method.clone())
            .uri(&call.url)
            .body(call.body.clone().into())
            .map_err(unusable)?;
        if let Some(signer) = &self.signer {
            signer.sign(&mut request).await?;
        }
        let (signed, _) = request.into_parts();
        let request = self.client.request(signed.method, signed.uri.to_string()).headers(signed.headers);
        let request = if call.body.is_empty() { request } else { request.body(call.body.clone()) };
        Ok(async { receive(request.send().await?, call.wanted).await }.await)
    }
}

async fn receive(mut response: reqwest::Response, wanted: Option<usize>) -> reqwest::Result<Reply> {
    let wanted = wanted.filter(|_| response.status().is_success());
    let most = wanted.unwrap_or(LARGEST_REPLY);
    let mut body = BytesMut::with_capacity(response.content_length().unwrap_or(0).min(most as u64) as usize);
    while body.len() <= most {
        match response.chunk().await {
            Ok(Some(chunk)) => body.extend_from_slice(&chunk),
            Err(error) if wanted.is_none() || body.is_empty() => return Err(error),
            Ok(None) | Err(_) => break,
        }
    }
    body.truncate(most);
    Ok(Reply {
        status: response.status().as_u16(),
        headers: std::mem::take(response.headers_mut()),
        body: body.freeze(),
    })
}

fn host_of(url: &str) -> String {
    Url::parse(url)
        .map(|url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned())
        .unwrap_or_default()
}

pub fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_link_local(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// No message quotes `text`, which may hold a signature.
pub fn parse_url(text: &str, key: &str) -> Result<Url> {
    let url =
        Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host());
    url.ok_or_else(|| {
        Fault::needs_person(
            format!("`{key}` gives no URL"),
            "write one that starts with https://, or with http:// for a server without TLS",
        )
    })
}

/// Without its query or its last slash.
pub fn base_of(url: &Url) -> String {
    url[..url::Position::AfterPath].trim_end_matches('/').to_owned()
}

/// The URL of the object called `name` under `base`.
pub fn url_of(base: &str, name: &str) -> Result<String> {
    if name.split('/').any(|part| part == "." || part == "..") {
        return Err(Fault::bad_file(
            "a name with `.` or `..` as a folder cannot be put into a URL",
            "rename the file",
        ));
    }
    Ok(format!("{base}/{}", utf8_percent_encode(name, IN_PATHS)))
}

/// A name that stands in a host name or a path as it is.
pub fn plain_name(resolver: &Resolver, template: &Template, key: &str) -> Result<String> {
    let name = resolver.text(template, key)?;
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '$')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.$".contains(c));
    let fault = || {
        Fault::needs_person(format!("`{key}` is no name"), "use letters, digits and `-`, with no path or URL")
    };
    is_plain.then_some(name).ok_or_else(fault)
}
