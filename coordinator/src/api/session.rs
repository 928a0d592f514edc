//! Signing a browser in and out.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use blobsluice_node::Permission;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::JsonBody;
use super::state::{Api, Routes};
use crate::coordinator::Coordinator;
use crate::refusal::Refusal;

pub fn guarded_routes() -> Routes {
    Routes::new().routes(routes!(session))
}

/// The routes that need no token.
pub fn open_routes() -> Routes {
    Routes::new().routes(routes!(sign_in, sign_out))
}

#[derive(Serialize, ToSchema)]
struct Session {
    /// False for the read-only token.
    may_act: bool,
    needs_token: bool,
}

#[derive(Deserialize, ToSchema)]
struct SignIn {
    token: String,
}

/// What the caller may do.
#[utoipa::path(get, path = "/session", responses((status = OK, body = Session)))]
async fn session(State(api): State<Api>, Extension(permission): Extension<Permission>) -> Json<Session> {
    Json(Session { may_act: permission == Permission::ReadWrite, needs_token: api.access.token.is_some() })
}

/// Trades a token for a cookie, which lasts twelve hours. Every coordinator knows it.
#[utoipa::path(post, path = "/session", security(()), request_body = SignIn, responses((status = NO_CONTENT)))]
async fn sign_in(
    State(api): State<Api>,
    headers: HeaderMap,
    JsonBody(body): JsonBody<SignIn>,
) -> Result<impl IntoResponse, Refusal> {
    let cookie = api.access.open_session(body.token.trim(), &headers)?;
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie.ok_or(Refusal::WrongToken)?)]))
}

/// Ends the session.
#[utoipa::path(delete, path = "/session", security(()), responses((status = NO_CONTENT)))]
async fn sign_out(State(api): State<Api>, headers: HeaderMap) -> impl IntoResponse {
    let sessions = api.access.sessions(&headers);
    // The browser forgets its cookie even if the store is down.
    let cookie = api.access.close_session(&headers);
    let end = |coordinator: &Coordinator| {
        Ok(sessions.into_iter().try_for_each(|it| coordinator.end_session(it))?)
    };
    ([(header::SET_COOKIE, cookie)], api.coordinator.blocking(end).await.map(|()| StatusCode::NO_CONTENT))
}
