//! Decides who may call a node: checks tokens and sessions, and refuses requests that come from other web sites.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use blobsluice_model::digest::digest;
use blobsluice_model::{Fault, Result};
use ring::rand::{SystemRandom, generate};

use crate::token::Token;

const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// What a caller may do. [`Access::guard`] adds it to the extensions of each request that it lets through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    ReadOnly,
    ReadWrite,
}

#[derive(Clone)]
pub struct Access {
    /// A node without a token listens only on loopback, and lets every caller read and write.
    pub token: Option<Token>,
    read_only_token: Option<Token>,
    address: SocketAddr,
    /// The host names, beside `localhost`, by which a browser may call this node.
    host_names: Arc<[String]>,
    /// By the digest of each session's id, so that the time a look-up takes reveals nothing about an id.
    sessions: Arc<Mutex<HashMap<String, Session>>>,
}

struct Session {
    permission: Permission,
    opened_at: Instant,
}

impl Access {
    /// `tokens` holds the cluster's token, and then the read-only token.
    pub fn new(tokens: [Option<Token>; 2], address: SocketAddr, host_names: Vec<String>) -> Self {
        let [token, read_only_token] = tokens;
        Self { token, read_only_token, address, host_names: host_names.into(), sessions: Arc::default() }
    }

    /// Makes the routes require a token or a session. A read-only one allows only GET requests.
    pub fn guard(&self, routes: Router) -> Router {
        routes.layer(middleware::from_fn_with_state(self.clone(), check_permission))
    }

    /// Makes the routes refuse requests from other sites' pages. Such a page can reach any address, even loopback,
    /// with a cross-site request or by pointing its own host name at the address (DNS rebinding).
    pub fn for_own_site(&self, routes: Router) -> Router {
        routes.layer(middleware::from_fn_with_state(self.clone(), check_site))
    }

    /// Trades a token for a session. Returns the value of the `set-cookie` header, or `None` if the token is wrong.
    pub fn open_session(&self, token: &str, headers: &HeaderMap) -> Result<Option<String>> {
        let Some(permission) = self.permission_of_token(token) else { return Ok(None) };
        let id: [u8; 32] = generate(&SystemRandom::new()).map_err(Fault::bug)?.expose();
        let id = BASE64_URL_SAFE_NO_PAD.encode(id);
        self.live_sessions().insert(digest([&id]), Session { permission, opened_at: Instant::now() });
        // A proxy in front of this node may serve TLS, which only the browser's `origin` header shows.
        let is_https = header(headers, "origin").is_some_and(|origin| origin.starts_with("https:"));
        Ok(Some(self.cookie(&id, SESSION_LIFETIME) + if is_https { "; Secure" } else { "" }))
    }

    /// Ends the caller's session. Returns the value of the `set-cookie` header that clears its cookie.
    pub fn close_session(&self, headers: &HeaderMap) -> String {
        if let Some(session) = self.session_digest(headers) {
            self.live_sessions().remove(&session);
        }
        self.cookie("", Duration::ZERO)
    }

    /// The name includes the port, because browsers share cookies between the ports of a host.
    fn cookie_name(&self) -> String {
        format!("blobsluice_{}", self.address.port())
    }

    fn cookie(&self, id: &str, lifetime: Duration) -> String {
        format!("{}={id}; HttpOnly; SameSite=Strict; Max-Age={}", self.cookie_name(), lifetime.as_secs())
    }

    /// The digest of the session id in the request's cookie.
    fn session_digest(&self, headers: &HeaderMap) -> Option<String> {
        let lines = headers.get_all("cookie").into_iter().filter_map(|line| line.to_str().ok());
        let mut cookies =
            lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
        let (_, id) = cookies.find(|(name, _)| *name == self.cookie_name())?;
        Some(digest([id]))
    }

    fn live_sessions(&self) -> MutexGuard<'_, HashMap<String, Session>> {
        let mut sessions = self.sessions.lock().unwrap_or_else(PoisonError::into_inner);
        sessions.retain(|_, session| session.opened_at.elapsed() < SESSION_LIFETIME);
        sessions
    }

    fn permission_of_token(&self, presented: &str) -> Option<Permission> {
        let matches = |token: &Option<Token>| token.as_ref().is_some_and(|token| token.is(presented));
        if matches(&self.token) {
            Some(Permission::ReadWrite)
        } else if matches(&self.read_only_token) {
            Some(Permission::ReadOnly)
        } else {
            None
        }
    }

    fn permission_of_bearer(&self, headers: &HeaderMap) -> Option<Permission> {
        self.permission_of_token(header(headers, "authorization")?.strip_prefix("Bearer ")?)
    }

    fn permission_of_session(&self, headers: &HeaderMap) -> Option<Permission> {
        let session = self.session_digest(headers)?;
        self.live_sessions().get(&session).map(|session| session.permission)
    }

    fn is_own_host(&self, host: &Authority) -> bool {
        match host.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || !self.address.ip().is_loopback(),
            Err(_) => {
                let mut names = self.host_names.iter().map(String::as_str).chain(["localhost"]);
                names.any(|name| name.eq_ignore_ascii_case(host.host()))
            }
        }
    }
}

async fn check_permission(State(access): State<Access>, mut request: Request, next: Next) -> Response {
    let headers = request.headers();
    let permission = match access.token {
        None => Some(Permission::ReadWrite),
        Some(_) => access.permission_of_bearer(headers).or_else(|| access.permission_of_session(headers)),
    };
    let (status, cause) = match permission {
        None => (StatusCode::UNAUTHORIZED, "the cluster's token is missing or wrong"),
        Some(Permission::ReadOnly) if request.method() != Method::GET || is_grpc(&request) => {
            (StatusCode::FORBIDDEN, "this token is read-only")
        }
        Some(permission) => {
            request.extensions_mut().insert(permission);
            return next.run(request).await;
        }
    };
    refuse(&request, status, cause, "set BLOBSLUICE_TOKEN to the cluster's token")
}

async fn check_site(State(access): State<Access>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host =
        header(headers, "host").and_then(|host| host.parse().ok()).or(request.uri().authority().cloned());
    // Other nodes and the command line may use any name that reaches this node. They send a token, which another
    // site's page does not have.
    let may_use_any_host = access.permission_of_bearer(headers).is_some()
        && (is_grpc(&request) || !access.address.ip().is_loopback());
    if !may_use_any_host && !host.as_ref().is_some_and(|host| access.is_own_host(host)) {
        let remedy = "if the name is this node's, start the node with `--host NAME`";
        return refuse(&request, StatusCode::FORBIDDEN, "this node does not answer to that name", remedy);
    }
    if is_cross_site(&request, host.as_ref()) {
        let remedy = "open the console at its own address";
        return refuse(&request, StatusCode::FORBIDDEN, "the request comes from another site", remedy);
    }
    next.run(request).await
}

/// Whether another site's page made the request. Following a link from there to the console does not count.
fn is_cross_site(request: &Request, host: Option<&Authority>) -> bool {
    let headers = request.headers();
    let is_own_origin = |origin: &str| match (origin.split_once("://"), host) {
        (Some((_scheme, origin_host)), Some(host)) => host == origin_host,
        _ => false,
    };
    if header(headers, "origin").is_some_and(|origin| !is_own_origin(origin)) {
        return true;
    }
    let is_from_own_page = matches!(header(headers, "sec-fetch-site"), None | Some("same-origin" | "none"));
    let is_link_to_console =
        request.uri().path() == "/" && header(headers, "sec-fetch-mode") == Some("navigate");
    !is_from_own_page && !is_link_to_console
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).and_then(|value| value.to_str().ok())
}

fn is_grpc(request: &Request) -> bool {
    header(request.headers(), "content-type").is_some_and(|value| value.starts_with("application/grpc"))
}

fn refuse(request: &Request, status: StatusCode, cause: &str, remedy: &str) -> Response {
    let fault = Fault::needs_person(cause, remedy);
    if is_grpc(request) {
        tonic::Status::unauthenticated(fault.to_string()).into_http()
    } else {
        (status, Json(fault)).into_response()
    }
}
