//! The command line's calls to the API of a coordinator, or of `run`.

use std::error::Error;
use std::time::Duration;

use blobsluice_config::Mistake;
use blobsluice_coordinator::NodeView;
use blobsluice_model::Fault;
use blobsluice_model::fault::chain;
use blobsluice_node::Token;
use blobsluice_operations::{Operation, PipelineView};
use futures::stream::{FuturesUnordered, StreamExt};
use reqwest::{Certificate, Method, StatusCode};
use rustls::{CertificateError, InvalidMessage};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::connection::{coordinator_urls, dialer, node_url};
use super::outcome::Failure;
use crate::cli::AuthArgs;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Client {
    http: reqwest::Client,
    base: Url,
    bearer: Option<String>,
    /// What an edit takes the pipeline's generation to be.
    generation: Option<u64>,
}

/// The body of the API's error responses.
#[derive(Deserialize)]
struct Problem {
    cause: String,
    remedy: Option<String>,
}

impl Client {
    /// Of several coordinators, it takes the first to say that it is ready, or else one that answers.
    pub async fn connect(urls: &str, auth: &AuthArgs) -> Result<Self, Failure> {
        let clients = coordinator_urls(urls)?.into_iter().map(|url| Self::new(&url, auth));
        let mut clients = clients.collect::<Result<Vec<_>, _>>()?;
        // If none answers, the call itself says what is wrong.
        let mut chosen = 0;
        if clients.len() > 1 {
            let probes =
                clients.iter().enumerate().map(async |(place, client)| (place, client.is_ready().await));
            let mut probes = FuturesUnordered::from_iter(probes);
            while let Some((place, answer)) = probes.next().await {
                let Ok(is_ready) = answer else { continue };
                chosen = place;
                if is_ready {
                    break;
                }
            }
        }
        Ok(clients.swap_remove(chosen))
    }

    async fn is_ready(&self) -> reqwest::Result<bool> {
        let url = format!("{}/readyz", self.base.as_str().trim_end_matches('/'));
        Ok(self.http.get(url).timeout(CONNECT_TIMEOUT).send().await?.status().is_success())
    }

    fn new(url: &str, auth: &AuthArgs) -> Result<Self, Failure> {
        let base = node_url(url, "--coordinator")?;
        let dialer = dialer(auth)?;
        let mut builder = reqwest::Client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT);
        // Plain HTTP needs no authorities, and so works on a machine that has none.
        if dialer.authority.is_some() || base.scheme() == "http" {
            let pem = dialer.authority.unwrap_or_default();
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(&pem).unwrap_or_default());
        }
        let http = builder.build().map_err(|error| Fault::needs_person(chain(&error), "check `--tls-ca`"))?;
        Ok(Self { http, base, bearer: dialer.token.as_ref().map(Token::bearer), generation: None })
    }

    pub async fn pipelines(&self) -> Result<Vec<PipelineView>, Failure> {
        self.call(Method::GET, self.url(&["pipelines"]), None).await
    }

    pub async fn nodes(&self) -> Result<Vec<NodeView>, Failure> {
        self.call(Method::GET, self.url(&["nodes"]), None).await
    }

    pub async fn apply(
        mut self,
        name: &str,
        text: String,
        generation: Option<u64>,
    ) -> Result<Value, Failure> {
        self.generation = generation;
        self.call(Method::PUT, self.url(&["pipelines", name]), Some(text)).await
    }

    pub async fn pause(&self, name: &str) -> Result<Value, Failure> {
        self.call(Method::POST, self.url(&["pipelines", name, "pause"]), None).await
    }

    pub async fn resume(&self, name: &str) -> Result<Value, Failure> {
        self.call(Method::POST, self.url(&["pipelines", name, "resume"]), None).await
    }

    pub async fn delete(&self, name: &str) -> Result<Value, Failure> {
        self.call(Method::DELETE, self.url(&["pipelines", name]), None).await
    }

    pub async fn operate(&self, name: &str, operation: Operation) -> Result<Value, Failure> {
        let (method, route, options) = match operation {
            Operation::Status(query) => (Method::GET, "status", json!(query)),
            Operation::Counts {} => (Method::GET, "counts", json!({})),
            Operation::Files(query) => (Method::GET, "files", json!(query)),
            Operation::Tables(query) => (Method::GET, "tables", json!(query)),
            Operation::Journal(query) => (Method::GET, "journal", json!(query)),
            Operation::Retype(options) => (Method::POST, "retype", json!(options)),
            Operation::Rename(options) => (Method::POST, "rename", json!(options)),
            Operation::Drop(options) => (Method::POST, "drop", json!(options)),
            Operation::Check {} | Operation::CheckHooks {} => (Method::POST, "check", json!({})),
            Operation::Verify(options) => (Method::POST, "verify", json!(options)),
            Operation::Resync(options) => (Method::POST, "resync", json!(options)),
            Operation::Skip(options) => (Method::POST, "skip", json!(options)),
            Operation::AllowDeletes {} => (Method::POST, "allow-deletes", json!({})),
            Operation::Rejects(query) => (Method::GET, "rejects", json!(query)),
            Operation::Census {} | Operation::ReadActivity {} | Operation::KeepActivity(_) => {
                return Err(Fault::bug("only a coordinator asks for this operation").into());
            }
        };
        let url = self.url(&["pipelines", name, route]);
        if method == Method::GET {
            self.call(method, with_query(url, &options), None).await
        } else {
            self.call(method, url, Some(options.to_string())).await
        }
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v1"]).extend(segments);
        }
        url
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Option<String>,
    ) -> Result<T, Failure> {
        let (status, body) = self.send(method, url, body).await.map_err(connection_fault)?;
        if status.is_success() {
            return serde_json::from_str(&body).map_err(|_| not_a_coordinator(status));
        }
        if status == StatusCode::NOT_FOUND && !self.serves_the_api().await {
            return Err(not_a_coordinator(status));
        }
        let Ok(Problem { cause, remedy }) = serde_json::from_str(&body) else {
            return Err(Fault::passing(format!("{} ({status})", body.trim())).into());
        };
        Err(match status {
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND => Failure::Mistake {
                origin: self.base.to_string(),
                mistake: Mistake { key: String::new(), position: None, cause, remedy },
            },
            _ => Fault { remedy, ..Fault::passing(format!("{cause} ({status})")) }.into(),
        })
    }

    /// Tells a missing pipeline from a wrong address, both of which are answered with 404.
    async fn serves_the_api(&self) -> bool {
        let response = self.send(Method::GET, self.url(&["pipelines"]), None).await;
        response.is_ok_and(|(status, _)| status.is_success())
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<String>,
    ) -> reqwest::Result<(StatusCode, String)> {
        let mut request = self.http.request(method, url).body(body.unwrap_or_default());
        if let Some(bearer) = &self.bearer {
            request = request.header("authorization", bearer);
        }
        if let Some(generation) = self.generation {
            request = request.header("if-match", format!("\"{generation}\""));
        }
        let response = request.send().await?;
        Ok((response.status(), response.text().await?))
    }
}

/// Adds the fields of a JSON object as parameters, except those that are null.
fn with_query(mut url: Url, fields: &Value) -> Url {
    for (key, value) in fields.as_object().into_iter().flatten() {
        let text = match value {
            Value::Null => continue,
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        url.query_pairs_mut().append_pair(key, &text);
    }
    url
}

fn connection_fault(error: reqwest::Error) -> Fault {
    let remedy = match find_cause::<rustls::Error>(&error) {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            "set `--tls-ca` to the PEM file of the authority that signed its certificate"
        }
        Some(rustls::Error::InvalidCertificate(_)) => {
            "check that its certificate is current, and is for the name in `--coordinator`"
        }
        Some(rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType)) => {
            "it does not seem to serve TLS, so begin the `--coordinator` URL with http://"
        }
        _ if find_cause::<hyper::Error>(&error).is_some_and(hyper::Error::is_parse) => {
            "it seems to serve TLS, so begin the `--coordinator` URL with https://"
        }
        _ => "check that it is running, and that `--coordinator` has its address",
    };
    Fault::passing(format!("cannot reach the coordinator: {}", chain(&error))).with_remedy(remedy)
}

/// The first error of type `E` among `error` and its causes.
fn find_cause<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    if let Some(found) = error.downcast_ref() {
        return Some(found);
    }
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref::<std::io::Error>() {
        Some(io_error) => find_cause(io_error.get_ref()?),
        None => find_cause(error.source()?),
    }
}

fn not_a_coordinator(status: StatusCode) -> Failure {
    let remedy = "set `--coordinator` to the address that the coordinator listens at, without /api/v1";
    Fault::needs_person(format!("the server at that address is not a coordinator ({status})"), remedy).into()
}
