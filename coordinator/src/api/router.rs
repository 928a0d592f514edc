//! Joins the routes into one router, and describes them in the OpenAPI document.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::Response;
use axum::{Json, Router, middleware};
use blobsluice_node::Access;
use serde_json::{Value, json};
use utoipa::OpenApi as _;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::routes;

use super::executor::Executor;
use super::problem::{Problem, ensure_problem_body};
use super::state::{Api, Routes};
use super::{actions, changes, drafts, lookups, queries, recording, session, standings};
use crate::censuses::Censuses;
use crate::console::with_console;
use crate::coordinator::Coordinator;

/// The routes of the API and the console, with a check of the token on those that need it.
pub fn routes(coordinator: Arc<Coordinator>, executor: Arc<dyn Executor>, access: &Access) -> Router {
    blobsluice_tasks::spawn("counting the live nodes", coordinator.clone().update_node_metrics());
    let state = Api { coordinator, executor, access: access.clone(), censuses: Censuses::default() };
    blobsluice_tasks::spawn("recording the activities", recording::keep_recording(state.clone()));
    let catch_up = async |State(api): State<Api>, request: Request| {
        api.coordinator.catch_up().await;
        request
    };
    let learn_of_sign_outs = async |State(api): State<Api>, request: Request| {
        api.access.refuse_sessions(api.coordinator.ended_sessions());
        request
    };
    let guarded = Router::from(guarded_routes())
        .with_state(state.clone())
        .layer(middleware::map_request_with_state(state.clone(), catch_up));
    let open = Router::from(session::open_routes()).with_state(state.clone());
    let forbid_caching = async |response: Response| ([(header::CACHE_CONTROL, "no-store")], response);
    let api = access
        .guard(guarded)
        .merge(open)
        .fallback(StatusCode::NOT_FOUND)
        .layer(middleware::map_request_with_state(state, learn_of_sign_outs))
        .layer(middleware::map_response(ensure_problem_body))
        .layer(middleware::map_response(forbid_caching));
    with_console(Router::new().nest("/api/v1", api))
}

/// The routes that need a token or a session.
fn guarded_routes() -> Routes {
    Routes::new()
        .routes(routes!(openapi))
        .routes(routes!(pipeline_schema))
        .merge(session::guarded_routes())
        .merge(queries::routes())
        .merge(actions::routes())
        .merge(changes::routes())
        .merge(drafts::routes())
        .merge(lookups::routes())
        .merge(standings::routes())
}

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "blobsluice", description = "Creates, monitors and repairs pipelines."),
    servers((url = "/api/v1")),
    components(schemas(Problem)),
    security(("token" = [])),
)]
struct DocumentHeader;

fn document() -> OpenApi {
    let mut document = Routes::with_openapi(DocumentHeader::openapi())
        .merge(guarded_routes())
        .merge(session::open_routes())
        .into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let failure = ResponseBuilder::new()
        .description("Why the request failed")
        .content("application/json", problem)
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.put, &mut path.post, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".to_owned(), failure.clone().into());
        }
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
