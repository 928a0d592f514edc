//! Decides who may call a node: checks tokens and sessions, and refuses requests that come from other web sites.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use blobsluice_model::{Fault, Result};

use crate::session::Session;
use crate::token::Token;

const COOKIE_PREFIX: &str = "blobsluice_";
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
    /// By id, the sessions that were closed before their time, and that time.
    closed_sessions: Arc<Mutex<HashMap<String, i64>>>,
}

impl Access {
    /// `tokens` holds the cluster's token, and then the read-only token.
    pub fn new(tokens: [Option<Token>; 2], address: SocketAddr, host_names: Vec<String>) -> Self {
        let [token, read_only_token] = tokens;
        Self {
            token,
            read_only_token,
            address,
            host_names: host_names.into(),
            closed_sessions: Arc::default(),
        }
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
        let Some((token, _)) = self.tokens().find(|(own, _)| own.is(token)) else { return Ok(None) };
        let id = Session::new(now() + SESSION_LIFETIME.as_secs().cast_signed())?.signed(token);
        // A proxy in front of this node may serve TLS, which only the browser's `origin` header shows.
        let is_https = header(headers, "origin").is_some_and(|origin| origin.starts_with("https:"));
        Ok(Some(self.cookie(&id, SESSION_LIFETIME) + if is_https { "; Secure" } else { "" }))
    }

    /// Ends the caller's session. Returns the value of the `set-cookie` header that clears its cookie.
    pub fn close_session(&self, headers: &HeaderMap) -> String {
        self.refuse_sessions(self.sessions(headers));
        self.cookie("", Duration::ZERO)
    }

    /// The caller's open sessions.
    pub fn sessions(&self, headers: &HeaderMap) -> Vec<Session> {
        self.permitted_sessions(headers).into_iter().map(|(session, _)| session).collect()
    }

    /// Takes note of sessions that were closed, here or elsewhere.
    pub fn refuse_sessions(&self, sessions: impl IntoIterator<Item = Session>) {
        let mut closed = self.closed_sessions();
        closed.extend(sessions.into_iter().map(|session| (session.id, session.ends_at)));
        closed.retain(|_, ends_at| *ends_at >= now());
    }

    /// The name includes the port, because browsers share cookies between the ports of a host.
    fn cookie_name(&self) -> String {
        format!("{COOKIE_PREFIX}{}", self.address.port())
    }

    fn cookie(&self, id: &str, lifetime: Duration) -> String {
        format!("{}={id}; HttpOnly; SameSite=Strict; Max-Age={}", self.cookie_name(), lifetime.as_secs())
    }

    /// This node's own cookie comes first. Behind a load balancer, one on another port may have opened the session.
    fn permitted_sessions(&self, headers: &HeaderMap) -> Vec<(Session, Permission)> {
        let lines = headers.get_all("cookie").into_iter().filter_map(|line| line.to_str().ok());
        let cookies =
            lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
        let mut cookies: Vec<_> = cookies.filter(|(name, _)| name.starts_with(COOKIE_PREFIX)).collect();
        cookies.sort_by_key(|(name, _)| *name != self.cookie_name());
        let verified = |(_, cookie)| {
            self.tokens()
                .find_map(|(token, permission)| Some((Session::verified(cookie, token)?, permission)))
        };
        let is_open =
            |session: &Session| session.ends_at > now() && !self.closed_sessions().contains_key(&session.id);
        cookies.into_iter().filter_map(verified).filter(|(session, _)| is_open(session)).collect()
    }

    fn closed_sessions(&self) -> MutexGuard<'_, HashMap<String, i64>> {
        self.closed_sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tokens(&self) -> impl Iterator<Item = (&Token, Permission)> {
        let tokens = [(&self.token, Permission::ReadWrite), (&self.read_only_token, Permission::ReadOnly)];
        tokens.into_iter().filter_map(|(token, permission)| Some((token.as_ref()?, permission)))
    }

    fn permission_of_token(&self, presented: &str) -> Option<Permission> {
        self.tokens().find(|(token, _)| token.is(presented)).map(|(_, permission)| permission)
    }

    fn permission_of_bearer(&self, headers: &HeaderMap) -> Option<Permission> {
        self.permission_of_token(header(headers, "authorization")?.strip_prefix("Bearer ")?)
    }

    fn permission_of_session(&self, headers: &HeaderMap) -> Option<Permission> {
        self.permitted_sessions(headers).first().map(|(_, permission)| *permission)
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

/// In seconds since 1970.
fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed()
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
