//! One entry of `notify`, with its URL resolved. The URL is a secret, so no fault quotes it.

use std::time::Duration;

use blobsluice_config::{Notify, Pipeline};
use blobsluice_model::digest::digest;
use blobsluice_model::fault::chain;
use blobsluice_model::{Fault, Result};
use blobsluice_tasks::Backoff;
use futures::future::join_all;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::{Host, Url};

use crate::message::test_body;

pub const POST_TIMEOUT: Duration = Duration::from_secs(5);
/// For a refusal that comes at once. Longer outages are left to the next round.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_millis(400)).at_most(3);

pub struct Receiver<'a> {
    pub settings: &'a Notify,
    /// Stays the same for as long as the URL and the other keys do.
    pub id: String,
    /// Its path in the pipeline file.
    key: String,
    url: SecretString,
}

/// Each receiver, or why it cannot be used.
pub fn receivers(pipeline: &Pipeline) -> impl Iterator<Item = Result<Receiver<'_>>> {
    pipeline.notify.iter().enumerate().map(|(index, settings)| {
        let key = format!("notify[{index}].url");
        let url = pipeline.resolver().secret(&settings.url, &key)?;
        let parsed =
            Url::parse(url.expose_secret()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let host = parsed.as_ref().and_then(Url::host_str);
        let host = host.ok_or_else(|| {
            Fault::needs_person(format!("`{key}` is not a webhook's URL"), "start it with `https://`")
        })?;
        pipeline.resolver().notify_host(host, &key)?;
        let wanted = Notify::EVENTS.map(|event| u8::from(settings.wants(event)));
        let id = digest([url.expose_secret().as_bytes(), &wanted, &[settings.format as u8]]);
        Ok(Receiver { settings, id, key, url })
    })
}

pub fn unusable_receivers(pipeline: &Pipeline) -> Vec<Fault> {
    receivers(pipeline).filter_map(Result::err).collect()
}

/// Posts a message to each receiver, and gives the faults.
pub async fn send_test(pipeline: &Pipeline) -> Vec<Fault> {
    let send = async |receiver: Result<Receiver<'_>>| {
        let receiver = receiver?;
        receiver.post(&test_body(receiver.settings.format, &pipeline.name)).await
    };
    let posts: Vec<_> = receivers(pipeline).map(send).collect();
    join_all(posts).await.into_iter().filter_map(Result::err).collect()
}

impl Receiver<'_> {
    pub async fn post(&self, body: &Value) -> Result<()> {
        let attempts = RETRIES.retry(|_| true, || self.post_once(body));
        let cause = match tokio::time::timeout(POST_TIMEOUT, attempts).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(cause)) => cause,
            Err(_) => format!("it did not answer within {POST_TIMEOUT:?}"),
        };
        let fault =
            Fault::passing(format!("the receiver of `{}` does not take its alerts: {cause}", self.key));
        Err(fault.with_remedy("check it and its URL; the alerts wait in the ledger, and loads go on"))
    }

    async fn post_once(&self, body: &Value) -> Result<(), String> {
        let describe = |error: reqwest::Error| chain(&error.without_url());
        let url = Url::parse(self.url.expose_secret()).map_err(|error| error.to_string())?;
        // A redirect could lead past `--allow-notify`.
        let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if is_loopback(&url) {
            client = client.no_proxy();
        }
        if url.scheme() == "http" {
            // The system's CA certificates may not be installed.
            client = client.tls_certs_only([]);
        }
        let request = client.build().map_err(describe)?.post(url).header("content-type", "application/json");
        let status = request.body(body.to_string()).send().await.map_err(describe)?.status();
        if status.is_success() { Ok(()) } else { Err(format!("it answers {status}")) }
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
