//! Receives Event Grid's deliveries.
//!
//! Event Grid never repeats a delivery that got 400, 401, 403 or 413, so any fault on our side is answered with 503.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use blobsluice_config::{Resolver, Trigger};
use blobsluice_model::{Fault, Result};
use http_body_util::LengthLimitError;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use serde_json::json;
use subtle::ConstantTimeEq;

use super::bearer::TokenVerifier;
use super::dispatch::dispatch;
use super::notification;
use crate::watch::Watcher;

/// Four times the size of Event Grid's largest batch.
const LARGEST_BODY: usize = 4 << 20;
/// Shorter than the 30 seconds that Event Grid waits for an answer.
const DEADLINE: Duration = Duration::from_secs(20);
const KEY_HEADER: &str = "x-blobsluice-key";
/// The event with which Event Grid's own schema checks a new subscription.
const VALIDATION_EVENT: &str = "Microsoft.EventGrid.SubscriptionValidationEvent";

/// The webhooks of the pipelines that this node runs.
pub trait Hooks: Send + Sync + 'static {
    /// Returns `None` if there is no such pipeline. Fails while this node has yet to hear which pipelines there are.
    fn hook(&self, pipeline: &str) -> Result<Option<Arc<Hook>>>;
}

/// One pipeline's webhook.
pub struct Hook {
    watcher: Arc<Watcher>,
    resolver: Resolver,
    token_verifier: TokenVerifier,
}

/// The route at which every pipeline's deliveries arrive.
pub fn webhook(hooks: Arc<dyn Hooks>) -> Router {
    Router::new().route("/events/{pipeline}", post(handle).options(handle)).with_state(hooks)
}

async fn handle(
    State(hooks): State<Arc<dyn Hooks>>,
    Path(pipeline): Path<String>,
    request: Request,
) -> Response {
    let respond = async {
        let Some(hook) = hooks.hook(&pipeline)? else { return Ok(StatusCode::NOT_FOUND.into_response()) };
        if !hook.is_authorized(request.uri().query().unwrap_or_default(), request.headers()).await? {
            return Ok(StatusCode::UNAUTHORIZED.into_response());
        }
        hook.receive(request).await
    };
    let fault = match tokio::time::timeout(DEADLINE, respond).await {
        Ok(Ok(response)) => return response,
        Ok(Err(fault)) => fault,
        Err(_) => Fault::passing(format!("the events were not queued within {} seconds", DEADLINE.as_secs())),
    };
    tracing::warn!(pipeline, "asked Event Grid to deliver again: {fault}");
    StatusCode::SERVICE_UNAVAILABLE.into_response()
}

impl Hook {
    pub fn new(watcher: Arc<Watcher>, resolver: Resolver) -> Self {
        Self { watcher, resolver, token_verifier: TokenVerifier::default() }
    }

    /// Whether the request has the key, or a bearer token, of any of the pipeline's `event_grid` triggers.
    async fn is_authorized(&self, query: &str, headers: &HeaderMap) -> Result<bool> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let in_query = query.split('&').filter_map(|pair| pair.strip_prefix("key="));
        let mut presented_keys: Vec<Vec<u8>> =
            in_query.map(|key| percent_decode_str(key).collect()).collect();
        presented_keys.extend(header(KEY_HEADER).map(Vec::from));
        presented_keys.retain(|key| !key.is_empty());
        let token = header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        for trigger in &self.watcher.scanner.pipeline.triggers {
            let Trigger::EventGrid { key, previous_key, entra } = trigger else { continue };
            for key in key.iter().chain(previous_key) {
                let key = self.resolver.secret(key, "triggers.key")?;
                if presented_keys
                    .iter()
                    .any(|presented| presented.ct_eq(key.expose_secret().as_bytes()).into())
                {
                    return Ok(true);
                }
            }
            if let (Some(entra), Some(token)) = (entra, token)
                && self.token_verifier.accepts(token, entra, &self.resolver).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn receive(&self, request: Request) -> Result<Response> {
        if request.method() == Method::OPTIONS {
            return Ok(cloud_events_handshake(request.headers()));
        }
        let body = axum::body::to_bytes(request.into_body(), LARGEST_BODY).await;
        let body = match body.map_err(axum::Error::into_inner) {
            Ok(body) => body,
            Err(error) if error.is::<LengthLimitError>() => {
                return Ok(StatusCode::PAYLOAD_TOO_LARGE.into_response());
            }
            Err(error) => return Err(Fault::passing(format!("cannot read the request: {error}"))),
        };
        let Some(json) = notification::parse_json(&body) else {
            return Ok((StatusCode::BAD_REQUEST, "the body is not JSON\n").into_response());
        };
        if let Some(event) =
            notification::events(&json).iter().find(|event| event["eventType"] == VALIDATION_EVENT)
        {
            return Ok(Json(json!({"validationResponse": event["data"]["validationCode"]})).into_response());
        }
        dispatch(&self.watcher, notification::from_json(&json)).await?;
        Ok(StatusCode::OK.into_response())
    }
}

/// Agrees to deliveries from the sender, as CloudEvents asks of a new subscription's webhook.
fn cloud_events_handshake(headers: &HeaderMap) -> Response {
    let any = HeaderValue::from_static("*");
    let origin = headers.get("webhook-request-origin").unwrap_or(&any).clone();
    let allow = HeaderValue::from_static("POST");
    [("webhook-allowed-origin", origin), ("webhook-allowed-rate", any), ("allow", allow)].into_response()
}
