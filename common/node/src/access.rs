//! Who may call a node.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

/// Without a token, a node listens on loopback only.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub token: Option<Arc<SecretString>>,
}

impl Access {
    pub fn guard(&self, routes: Router) -> Router {
        routes.layer(middleware::from_fn_with_state(self.clone(), check))
    }

    /// The value of an `authorization` header.
    pub fn bearer(&self) -> Option<String> {
        self.token.as_ref().map(|token| format!("Bearer {}", token.expose_secret()))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &header::HeaderName) -> Option<&'a str> {
    headers.get(name).and_then(|value| value.to_str().ok())
}

async fn check(State(access): State<Access>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let refusal = match access.bearer() {
        Some(wanted)
            if text(headers, &header::AUTHORIZATION)
                .is_some_and(|shown| shown.as_bytes().ct_eq(wanted.as_bytes()).into()) =>
        {
            None
        }
        Some(_) => {
            Some((StatusCode::UNAUTHORIZED, "the cluster's token is missing or wrong; set BLOBSLUICE_TOKEN"))
        }
        // A web page can send requests to loopback, under its own name or across sites.
        None => {
            let host = text(headers, &header::HOST)
                .and_then(|host| host.parse().ok())
                .or(request.uri().authority().cloned());
            let is_foreign = headers.contains_key(header::ORIGIN) || !host.as_ref().is_some_and(is_loopback);
            is_foreign.then_some((
                StatusCode::FORBIDDEN,
                "without a token, only programs on this machine are answered",
            ))
        }
    };
    match refusal {
        None => next.run(request).await,
        Some((_, why))
            if text(headers, &header::CONTENT_TYPE).is_some_and(|it| it.starts_with("application/grpc")) =>
        {
            tonic::Status::unauthenticated(why).into_http()
        }
        Some(refusal) => refusal.into_response(),
    }
}

fn is_loopback(host: &Authority) -> bool {
    host.host() == "localhost"
        || host.host().trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
