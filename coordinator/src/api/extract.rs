//! Reads JSON bodies and queries as axum does, but refuses a malformed one with a cause and a remedy.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::JsonRejection;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use blobsluice_config::Mistake;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::malformed::{explain_body, explain_query};
use super::problem::Problem;

pub struct JsonBody<T>(pub T);

pub struct QueryParameters<T>(pub T);

impl<T: DeserializeOwned + ToSchema, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let (head, body) = request.into_parts();
        // axum's extractor consumes the body, which is needed again to explain a refusal.
        let body = Bytes::from_request(Request::from_parts(head.clone(), body), state).await;
        let body = body.map_err(IntoResponse::into_response)?;
        let rejection = match Json::from_request(Request::from_parts(head, body.clone().into()), state).await
        {
            Ok(Json(value)) => return Ok(Self(value)),
            Err(rejection) => rejection,
        };
        let mistake = match rejection {
            JsonRejection::MissingJsonContentType(_) => {
                Mistake::new("", "the body is not marked as JSON", "send `Content-Type: application/json`")
            }
            _ => explain_body::<T>(&body),
        };
        Err(refuse(rejection.status(), mistake))
    }
}

impl<T: DeserializeOwned + ToSchema, S: Send + Sync> FromRequestParts<S> for QueryParameters<T> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        if let Ok(Query(parameters)) = Query::try_from_uri(&parts.uri) {
            return Ok(Self(parameters));
        }
        let Query(pairs) = Query::try_from_uri(&parts.uri).map_err(IntoResponse::into_response)?;
        Err(refuse(StatusCode::BAD_REQUEST, explain_query::<T>(pairs)))
    }
}

/// Reads an operation's options from a body of any content type. An empty body stands for `{}`.
pub fn parse_options<T: DeserializeOwned + ToSchema>(body: &str) -> Result<T, Mistake> {
    let body = if body.trim().is_empty() { "{}" } else { body };
    serde_json::from_str(body).map_err(|_| explain_body::<T>(body.as_bytes()))
}

fn refuse(status: StatusCode, mistake: Mistake) -> Response {
    (status, Json(Problem::new(mistake.cause, mistake.remedy))).into_response()
}
