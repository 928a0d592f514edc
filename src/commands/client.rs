//! The command line's calls to a coordinator, or to `run`.

use std::time::Duration;

use blobsluice_config::Mistake;
use blobsluice_coordinator::operate::Operation;
use blobsluice_coordinator::{NodeView, PipelineView};
use blobsluice_model::Fault;
use blobsluice_model::fault::chain;
use blobsluice_node::Token;
use reqwest::{Certificate, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::Failure;
use crate::cli::Trust;

pub struct Client {
    http: reqwest::Client,
    base: Url,
    bearer: Option<String>,
}

impl Client {
    pub fn new(url: &str, trust: &Trust) -> Result<Self, Failure> {
        let (base, dialer) = (super::serve::node_url(url, "--coordinator")?, super::serve::dialer(trust)?);
        let mut builder = reqwest::Client::builder().no_proxy().connect_timeout(Duration::from_secs(5));
        if dialer.authority.is_some() || base.scheme() == "http" {
            builder = builder.tls_certs_only(
                Certificate::from_pem_bundle(&dialer.authority.unwrap_or_default()).unwrap_or_default(),
            );
        }
        let http = builder.build().map_err(|error| Fault::needs_person(chain(&error), "check `--tls-ca`"))?;
        Ok(Self { http, base, bearer: dialer.token.as_ref().map(Token::bearer) })
    }

    pub async fn apply(&self, name: &str, text: String) -> Result<Value, Failure> {
        self.call(Method::PUT, self.url(&["pipelines", name]), text).await
    }

    pub async fn list(&self) -> Result<(Vec<PipelineView>, Vec<NodeView>), Failure> {
        Ok((
            self.call(Method::GET, self.url(&["pipelines"]), String::new()).await?,
            self.call(Method::GET, self.url(&["nodes"]), String::new()).await?,
        ))
    }

    pub async fn manage(&self, name: &str, verb: &str) -> Result<Value, Failure> {
        match verb {
            "delete" => self.call(Method::DELETE, self.url(&["pipelines", name]), String::new()).await,
            _ => self.call(Method::POST, self.url(&["pipelines", name, verb]), String::new()).await,
        }
    }

    pub async fn operate(&self, name: &str, operation: Operation) -> Result<Value, Failure> {
        let tagged = json!(operation);
        let (action, options) = tagged
            .as_object()
            .and_then(|it| it.iter().next())
            .ok_or_else(|| Fault::bug("an operation has no name"))?;
        let mut url = self.url(&["pipelines", name, action]);
        if action != "status" {
            return self.call(Method::POST, url, options.to_string()).await;
        }
        for (key, value) in options.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            url.query_pairs_mut()
                .append_pair(key, &value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        self.call(Method::GET, url, String::new()).await
    }

    fn url(&self, parts: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v1"]).extend(parts);
        }
        url
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, url: Url, body: String) -> Result<T, Failure> {
        let request = self
            .bearer
            .iter()
            .fold(self.http.request(method, url).body(body), |it, bearer| it.header("authorization", bearer));
        let sending = async {
            let reply = request.send().await?;
            Ok((reply.status(), reply.text().await?))
        };
        let (status, body) = sending.await.map_err(unreachable)?;
        if status.is_success() {
            return serde_json::from_str(&body).map_err(|_| no_coordinator(status));
        }
        let refusal: Value = serde_json::from_str(&body).unwrap_or_default();
        let (cause, remedy) =
            (refusal["cause"].as_str().unwrap_or(body.trim()), refusal["remedy"].as_str().map(str::to_owned));
        // A coordinator names what it lacks, unless the route itself is unknown.
        let is_unknown_route = !refusal.is_object() || cause == status.to_string();
        Err(match status {
            StatusCode::NOT_FOUND if is_unknown_route => no_coordinator(status),
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND if refusal.is_object() => Failure::Mistake(
                self.base.to_string(),
                Mistake { key: String::new(), position: None, cause: cause.to_owned(), remedy },
            ),
            _ => Fault { remedy, ..Fault::passing(format!("{cause} ({status})")) }.into(),
        })
    }
}

fn unreachable(error: reqwest::Error) -> Fault {
    let cause = chain(&error);
    let remedy = if cause.contains("UnknownIssuer") {
        "set `--tls-ca` to the PEM file of the authority that signed its certificate"
    } else if cause.contains("certificate") {
        "check that its certificate is current, and is for the name in `--coordinator`"
    } else if cause.contains("InvalidContentType") {
        "it seems to serve no TLS, so start `--coordinator` with http://"
    } else if cause.contains("invalid HTTP version") {
        "it seems to serve TLS, so start `--coordinator` with https://"
    } else {
        "check that it runs, and that `--coordinator` has its address"
    };
    Fault::passing(format!("cannot reach the coordinator: {cause}")).with_remedy(remedy)
}

fn no_coordinator(status: StatusCode) -> Failure {
    let remedy = "set `--coordinator` to the address that the coordinator listens at, without /api/v1";
    Fault::needs_person(format!("that is no coordinator ({status})"), remedy).into()
}
