//! Event Grid's deliveries. It never repeats one that got 400, 401, 403 or 413, so every fault of ours is 503.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use blobsluice_config::{Resolver, Trigger};
use blobsluice_model::{Fault, Result};
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use serde_json::json;
use subtle::ConstantTimeEq;

use super::bearer::SigningKeys;
use super::notice;
use crate::Watcher;

/// Event Grid's batches take 1 MiB at most.
const LARGEST_BODY: usize = 4 << 20;
/// It waits 30 s for an answer.
const DEADLINE: Duration = Duration::from_secs(20);
const KEY_HEADER: &str = "x-blobsluice-key";

pub trait Hooks: Send + Sync + 'static {
    /// Fails while this node has yet to hear which pipelines there are.
    fn hook(&self, pipeline: &str) -> Result<Option<Arc<Hook>>>;
}

/// One pipeline's webhook.
pub struct Hook {
    watcher: Arc<Watcher>,
    resolver: Resolver,
    signing_keys: SigningKeys,
}

pub fn webhook(hooks: Arc<dyn Hooks>) -> Router {
    Router::new().route("/events/{pipeline}", post(deliver).options(deliver)).with_state(hooks)
}

async fn deliver(
    State(hooks): State<Arc<dyn Hooks>>,
    Path(pipeline): Path<String>,
    request: Request,
) -> Response {
    let answering = async {
        match hooks.hook(&pipeline)? {
            Some(hook)
                if hook.admits(request.uri().query().unwrap_or_default(), request.headers()).await? =>
            {
                hook.take(request).await
            }
            Some(_) => Ok(StatusCode::UNAUTHORIZED.into_response()),
            None => Ok(StatusCode::NOT_FOUND.into_response()),
        }
    };
    let answer = tokio::time::timeout(DEADLINE, answering)
        .await
        .unwrap_or_else(|_| Err(Fault::passing("the queue is full")));
    answer.unwrap_or_else(|fault| {
        tracing::warn!(pipeline, "asked Event Grid to deliver again: {fault}");
        StatusCode::SERVICE_UNAVAILABLE.into_response()
    })
}

impl Hook {
    pub fn new(watcher: Arc<Watcher>, resolver: Resolver) -> Self {
        Self { watcher, resolver, signing_keys: SigningKeys::default() }
    }

    async fn admits(&self, query: &str, headers: &HeaderMap) -> Result<bool> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let in_query = query.split('&').filter_map(|pair| pair.strip_prefix("key="));
        let shown: Vec<Vec<u8>> = in_query
            .map(|key| percent_decode_str(key).collect())
            .chain(text(KEY_HEADER).map(Into::into))
            .collect();
        for trigger in &self.watcher.scanner.pipeline.triggers {
            let Trigger::EventGrid { key, previous_key, entra } = trigger else { continue };
            for key in key.iter().chain(previous_key) {
                let key = self.resolver.secret(key, "triggers.key")?;
                if shown
                    .iter()
                    .any(|shown| !shown.is_empty() && shown.ct_eq(key.expose_secret().as_bytes()).into())
                {
                    return Ok(true);
                }
            }
            if let Some((entra, token)) = entra
                .as_ref()
                .zip(text(header::AUTHORIZATION.as_str()).and_then(|it| it.strip_prefix("Bearer ")))
                && self.signing_keys.admit(token, entra, &self.resolver).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn take(&self, request: Request) -> Result<Response> {
        if request.method() == Method::OPTIONS {
            let origin = request
                .headers()
                .get("webhook-request-origin")
                .cloned()
                .unwrap_or(header::HeaderValue::from_static("*"));
            return Ok((
                [("webhook-allowed-origin", origin)],
                [("webhook-allowed-rate", "*"), ("allow", "POST")],
            )
                .into_response());
        }
        let body = match axum::body::to_bytes(request.into_body(), LARGEST_BODY).await {
            Ok(body) => body,
            Err(error) if error.to_string().contains("length limit") => {
                return Ok(StatusCode::PAYLOAD_TOO_LARGE.into_response());
            }
            Err(error) => return Err(Fault::passing(error.to_string())),
        };
        let Some(json) = notice::parse(&body) else {
            return Ok((StatusCode::BAD_REQUEST, "the body is not JSON\n").into_response());
        };
        if let Some(probe) = notice::events(&json)
            .iter()
            .find(|event| event["eventType"] == "Microsoft.EventGrid.SubscriptionValidationEvent")
        {
            return Ok(Json(json!({"validationResponse": probe["data"]["validationCode"]})).into_response());
        }
        self.watcher.announce(notice::in_json(&json)).await?;
        Ok(StatusCode::OK.into_response())
    }
}
