//! The HTTP API under `/api/v1` with its OpenAPI document, and the gRPC service that nodes beat to.

mod acting;
mod drafts;
mod malformed;
mod session;
mod watching;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, middleware};
use blobsluice_model::{Class, Fault, Result};
use blobsluice_node::Access;
use blobsluice_proto::coordinator_server::{self, CoordinatorServer};
use blobsluice_proto::{Assignment, Beat, Catalogue};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, ResponseBuilder};
use utoipa::{OpenApi as _, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::operate::{Operation, Trial};
use crate::{Coordinator, Refusal};

/// Time for two beats, by which every node has heard of a change.
pub const NEWS_TAKES: Duration = Duration::from_millis(2500);

/// The nodes that do what the API asks.
#[async_trait]
pub trait Hands: Send + Sync + 'static {
    /// Gives the operation's report.
    async fn operate(&self, pipeline: &str, operation: Operation) -> Result<Value>;
    /// The same for a pipeline that is not applied.
    async fn try_draft(&self, text: &str, trial: Trial) -> Result<Value>;
    /// The pipeline was deleted.
    async fn forget(&self, pipeline: &str);
}

#[derive(Clone)]
struct Api {
    coordinator: Arc<Coordinator>,
    hands: Arc<dyn Hands>,
    access: Access,
}

type Answer<T> = Result<Json<T>, Refusal>;
type Routes = OpenApiRouter<Api>;
type Name = Path<String>;
type Shared = State<Api>;

fn typed<T: DeserializeOwned>(report: Result<Value>) -> Answer<T> {
    report.and_then(|json| serde_json::from_value(json).map_err(Fault::bug)).map(Json).map_err(Refusal::Fault)
}

impl Api {
    async fn operate<T: DeserializeOwned>(&self, name: &str, operation: Operation) -> Answer<T> {
        // A pipeline's generation is the time at which it was applied.
        let now = chrono::Utc::now().timestamp_millis().cast_unsigned();
        let age = Duration::from_millis(now.saturating_sub(self.coordinator.pipeline(name)?.generation));
        tokio::time::sleep(NEWS_TAKES.saturating_sub(age)).await;
        typed(self.hands.operate(name, operation).await)
    }
}

/// The body of every reply that is no success.
#[derive(ToSchema, serde::Serialize)]
struct Problem {
    cause: String,
    remedy: Option<String>,
    /// For a mistake in a pipeline: the key's place, such as `rules[0].delimiter`.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// Its line and column.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<Vec<u64>>,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let plain =
            |cause: &str, remedy| Problem { cause: cause.to_owned(), remedy, key: None, position: None };
        let (status, problem) = match self {
            Self::NoSuchPipeline => (
                StatusCode::NOT_FOUND,
                plain("there is no such pipeline", Some("`blobsluice list` shows their names".to_owned())),
            ),
            Self::WrongToken => (
                StatusCode::UNAUTHORIZED,
                plain(
                    "that is not the token",
                    Some("give the one in the node's BLOBSLUICE_TOKEN".to_owned()),
                ),
            ),
            Self::Mistake(it) => {
                let (key, position) = (Some(it.key), it.position.map(|(line, column)| vec![line, column]));
                (StatusCode::BAD_REQUEST, Problem { key, position, ..plain(&it.cause, it.remedy) })
            }
            Self::Fault(fault) => {
                let needs_person = fault.class == Class::NeedsPerson;
                let status =
                    if needs_person { StatusCode::CONFLICT } else { StatusCode::SERVICE_UNAVAILABLE };
                (status, plain(&fault.located_cause(), fault.remedy))
            }
        };
        (status, Json(problem)).into_response()
    }
}

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "blobsluice", description = "Creates, watches and mends pipelines."),
    servers((url = "/api/v1")),
    components(schemas(Problem)),
    security(("token" = [])),
)]
struct Document;

fn guarded() -> Routes {
    let schemas = Routes::new().routes(routes!(openapi)).routes(routes!(pipeline_schema));
    schemas
        .merge(session::guarded())
        .merge(watching::routes())
        .merge(acting::routes())
        .merge(drafts::routes())
}

fn document() -> OpenApi {
    let mut document =
        Routes::with_openapi(Document::openapi()).merge(guarded()).merge(session::open()).into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let problem = ResponseBuilder::new().description("Why not").content("application/json", problem).build();
    let items = document.paths.paths.values_mut();
    for operation in items.flat_map(|it| [&mut it.get, &mut it.put, &mut it.post, &mut it.delete]).flatten() {
        operation.responses.responses.insert("default".to_owned(), problem.clone().into());
    }
    document
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, body = Object)))]
async fn openapi() -> Json<Value> {
    Json(json!(document()))
}

/// The JSON Schema of the pipeline file.
#[utoipa::path(get, path = "/pipeline.schema.json", responses((status = OK, body = Object)))]
async fn pipeline_schema() -> Json<Value> {
    Json(blobsluice_config::json_schema())
}

/// The API and the console, each route with the guard that it needs.
pub fn routes(coordinator: Arc<Coordinator>, hands: Arc<dyn Hands>, access: &Access) -> Router {
    let api = Api { coordinator, hands, access: access.clone() };
    let served = |routes: Routes| Router::from(routes).with_state(api.clone());
    tokio::spawn(api.coordinator.clone().measure());
    let never_stored =
        async |reply: Response| ([(header::CACHE_CONTROL, "no-store")], as_problem(reply).await);
    let api = access.guard(served(guarded())).merge(served(session::open())).fallback(StatusCode::NOT_FOUND);
    crate::console::around(Router::new().nest("/api/v1", api.layer(middleware::map_response(never_stored))))
}

/// The framework and the guards refuse in plain text.
async fn as_problem(reply: Response) -> Response {
    let is_json = reply.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || !reply.status().is_client_error() {
        return reply;
    }
    let (mut head, body) = reply.into_parts();
    let text = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let (cause, remedy) = match (malformed::explain(text.trim()), head.status) {
        (Some(mistake), _) => (mistake.cause, mistake.remedy),
        (None, StatusCode::PAYLOAD_TOO_LARGE) => {
            ("the body is too large".to_owned(), Some("send 2 MiB at most".to_owned()))
        }
        (None, StatusCode::BAD_REQUEST) if text.contains("UTF-8") => {
            ("the request is not UTF-8".to_owned(), Some("send its path and body in UTF-8".to_owned()))
        }
        (None, status) => {
            let cause = if text.trim().is_empty() { status.to_string() } else { text.trim().to_owned() };
            (cause, Some("/api/v1/openapi.json lists the routes and their methods".to_owned()))
        }
    };
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    (head, Json(Problem { cause, remedy, key: None, position: None })).into_response()
}

pub fn heartbeats(coordinator: Arc<Coordinator>) -> Router {
    blobsluice_node::rpc::route(CoordinatorServer::from_arc(coordinator))
}

#[async_trait]
impl coordinator_server::Coordinator for Coordinator {
    async fn heartbeat(
        &self,
        beat: tonic::Request<Beat>,
    ) -> Result<tonic::Response<Assignment>, tonic::Status> {
        Ok(Self::heartbeat(self, beat.into_inner()).into())
    }

    async fn await_change(
        &self,
        known: tonic::Request<Catalogue>,
    ) -> Result<tonic::Response<Catalogue>, tonic::Status> {
        Ok(Catalogue { catalogue: Self::await_change(self, &known.get_ref().catalogue).await }.into())
    }
}
