//! The body of an error response.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use blobsluice_model::Class;
use serde::Serialize;
use utoipa::ToSchema;

use crate::refusal::Refusal;

/// The body of every response that is not a success.
#[derive(Serialize, ToSchema)]
pub struct Problem {
    cause: String,
    remedy: Option<String>,
    /// The path of the pipeline's key that is wrong, such as `rules[0].delimiter`.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// The line and column of that key.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<Vec<u64>>,
}

impl Problem {
    pub fn new(cause: impl Into<String>, remedy: Option<String>) -> Self {
        Self { cause: cause.into(), remedy, key: None, position: None }
    }

    fn with_remedy(cause: impl Into<String>, remedy: &str) -> Self {
        Self::new(cause, Some(remedy.to_owned()))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, problem) = match self {
            Self::NoSuchPipeline => (
                StatusCode::NOT_FOUND,
                Problem::with_remedy(
                    "there is no such pipeline",
                    "`blobsluice list` shows the pipelines' names",
                ),
            ),
            Self::WrongToken => (
                StatusCode::UNAUTHORIZED,
                Problem::with_remedy("that is not the token", "give the one in the node's BLOBSLUICE_TOKEN"),
            ),
            Self::Outdated => (
                StatusCode::PRECONDITION_FAILED,
                Problem::with_remedy(
                    "someone else has changed the pipeline meanwhile, so this edit was not applied",
                    "read the pipeline again, and make the edit on that",
                ),
            ),
            Self::Mistake(mistake) => {
                let position = mistake.position.map(|(line, column)| vec![line, column]);
                let problem = Problem::new(mistake.cause, mistake.remedy);
                (StatusCode::BAD_REQUEST, Problem { key: Some(mistake.key), position, ..problem })
            }
            Self::Fault(fault) => {
                let status = match fault.class {
                    Class::NeedsPerson => StatusCode::CONFLICT,
                    _ => StatusCode::SERVICE_UNAVAILABLE,
                };
                let problem = Problem::new(fault.located_cause(), fault.remedy);
                (status, Problem { key: fault.key, ..problem })
            }
        };
        (status, Json(problem)).into_response()
    }
}

/// Gives a [`Problem`] for its body to a refusal that axum itself made, which is plain text or empty.
pub async fn ensure_problem_body(response: Response) -> Response {
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (mut head, _) = response.into_parts();
    let problem = match head.status {
        StatusCode::PAYLOAD_TOO_LARGE => Problem::with_remedy("the body is too large", "send 2 MiB at most"),
        // Our own extractors read JSON and queries, which leaves axum only paths and text bodies to refuse.
        StatusCode::BAD_REQUEST => {
            Problem::with_remedy("the request cannot be read as UTF-8", "send its path and body in UTF-8")
        }
        status => Problem::with_remedy(
            status.to_string(),
            "/api/v1/openapi.json lists the routes and their methods",
        ),
    };
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    (head, Json(problem)).into_response()
}
