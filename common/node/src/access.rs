//! Who may call a node: the tokens, the sessions that they open, and the refusal of other sites.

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
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);

#[derive(Clone, Debug)]
pub struct Token(Arc<SecretString>);

impl Token {
    /// `None` if it could not stand in a header.
    pub fn new(text: &str) -> Option<Self> {
        text.bytes().all(|byte| byte.is_ascii_graphic()).then(|| Self(Arc::new(text.into())))
    }

    /// The value of an `authorization` header.
    pub fn bearer(&self) -> String {
        format!("Bearer {}", self.0.expose_secret())
    }

    pub fn is(&self, shown: &str) -> bool {
        shown.as_bytes().ct_eq(self.0.expose_secret().as_bytes()).into()
    }
}

/// The guard puts it among a request's extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Look,
    Act,
}

#[derive(Clone)]
pub struct Access {
    /// Without one, a node listens on loopback only, and asks for none.
    pub token: Option<Token>,
    read_only_token: Option<Token>,
    address: SocketAddr,
    /// The names, beside `localhost`, by which a browser may call this node.
    names: Arc<[String]>,
    /// By the digest of their cookies, so that a look-up's time tells nothing of one.
    sessions: Arc<Mutex<HashMap<String, (Right, Instant)>>>,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).and_then(|value| value.to_str().ok())
}

fn is_grpc(request: &Request) -> bool {
    header(request.headers(), "content-type").is_some_and(|it| it.starts_with("application/grpc"))
}

fn refuse(request: &Request, status: StatusCode, cause: &str, remedy: &str) -> Response {
    let fault = Fault::needs_person(cause, remedy);
    match is_grpc(request) {
        true => tonic::Status::unauthenticated(fault.to_string()).into_http(),
        false => (status, Json(fault)).into_response(),
    }
}

impl Access {
    pub fn new(tokens: [Option<Token>; 2], address: SocketAddr, names: Vec<String>) -> Self {
        let [token, read_only_token] = tokens;
        Self { token, read_only_token, address, names: names.into(), sessions: Arc::default() }
    }

    /// These routes need a token or a session, and the right to act unless they only read.
    pub fn guard(&self, routes: Router) -> Router {
        routes.layer(middleware::from_fn_with_state(self.clone(), check_right))
    }

    /// A web page can send requests to any address, even loopback: across sites, or under its own name once it has
    /// pointed that name here. These routes refuse both.
    pub fn for_own_site(&self, routes: Router) -> Router {
        routes.layer(middleware::from_fn_with_state(self.clone(), check_site))
    }

    /// Gives the `set-cookie` header, or `None` for a wrong token.
    pub fn open_session(&self, token: &str, headers: &HeaderMap) -> Result<Option<String>> {
        let Some(right) = self.right_of_token(token) else { return Ok(None) };
        let id: [u8; 32] = generate(&SystemRandom::new()).map_err(Fault::bug)?.expose();
        let id = BASE64_URL_SAFE_NO_PAD.encode(id);
        self.sessions().insert(digest([&id]), (right, Instant::now()));
        // Only the browser knows whether a proxy in front serves TLS.
        let is_secure = header(headers, "origin").is_some_and(|origin| origin.starts_with("https:"));
        Ok(Some(self.cookie(&id, SESSION_LIFE) + if is_secure { "; Secure" } else { "" }))
    }

    /// Gives the `set-cookie` header.
    pub fn close_session(&self, headers: &HeaderMap) -> String {
        self.session_of(headers).and_then(|session| self.sessions().remove(&session));
        self.cookie("", Duration::ZERO)
    }

    /// Browsers share cookies between the ports of a host.
    fn cookie_start(&self) -> String {
        format!("blobsluice_{}=", self.address.port())
    }

    fn cookie(&self, id: &str, life: Duration) -> String {
        format!("{}{id}; HttpOnly; SameSite=Strict; Max-Age={}", self.cookie_start(), life.as_secs())
    }

    fn session_of(&self, headers: &HeaderMap) -> Option<String> {
        let lines = headers.get_all("cookie").into_iter().filter_map(|line| line.to_str().ok());
        let mut cookies = lines.flat_map(|line| line.split(';'));
        cookies.find_map(|cookie| cookie.trim().strip_prefix(&self.cookie_start())).map(|id| digest([id]))
    }

    fn sessions(&self) -> MutexGuard<'_, HashMap<String, (Right, Instant)>> {
        let mut sessions = self.sessions.lock().unwrap_or_else(PoisonError::into_inner);
        sessions.retain(|_, (_, opened)| opened.elapsed() < SESSION_LIFE);
        sessions
    }

    fn right_of_token(&self, shown: &str) -> Option<Right> {
        let tokens = [(&self.token, Right::Act), (&self.read_only_token, Right::Look)];
        tokens.into_iter().find_map(|(token, right)| token.as_ref()?.is(shown).then_some(right))
    }

    fn right_of_bearer(&self, headers: &HeaderMap) -> Option<Right> {
        self.right_of_token(header(headers, "authorization")?.strip_prefix("Bearer ")?)
    }

    fn is_own(&self, host: &Authority) -> bool {
        match host.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || !self.address.ip().is_loopback(),
            Err(_) => {
                let mut names = self.names.iter().map(String::as_str).chain(["localhost"]);
                names.any(|name| name.eq_ignore_ascii_case(host.host()))
            }
        }
    }
}

async fn check_right(State(access): State<Access>, mut request: Request, next: Next) -> Response {
    let of_session = || Some(access.sessions().get(&access.session_of(request.headers())?)?.0);
    let right = match access.token {
        None => Some(Right::Act),
        Some(_) => access.right_of_bearer(request.headers()).or_else(of_session),
    };
    let (status, cause) = match right {
        None => (StatusCode::UNAUTHORIZED, "the cluster's token is missing or wrong"),
        Some(Right::Look) if request.method() != Method::GET || is_grpc(&request) => {
            (StatusCode::FORBIDDEN, "this token can look, but not act")
        }
        Some(right) => {
            request.extensions_mut().insert(right);
            return next.run(request).await;
        }
    };
    refuse(&request, status, cause, "set BLOBSLUICE_TOKEN to the cluster's token")
}

async fn check_site(State(access): State<Access>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = header(headers, "host").and_then(|it| it.parse().ok()).or(request.uri().authority().cloned());
    // Other nodes and the command line use whatever name reaches this node, and no page has their token.
    let is_program = access.right_of_bearer(headers).is_some()
        && (is_grpc(&request) || !access.address.ip().is_loopback());
    if !is_program && !host.as_ref().is_some_and(|host| access.is_own(host)) {
        let remedy = "start the node with `--host NAME` if the name is its own";
        return refuse(&request, StatusCode::FORBIDDEN, "this node does not answer to that name", remedy);
    }
    let is_own_origin =
        |origin: &str| origin.split_once("://").zip(host).is_some_and(|((_, it), host)| host == it);
    let is_link = request.uri().path() == "/" && header(headers, "sec-fetch-mode") == Some("navigate");
    let is_own_page = matches!(header(headers, "sec-fetch-site"), None | Some("same-origin" | "none"));
    if !header(headers, "origin").is_none_or(is_own_origin) || !(is_own_page || is_link) {
        return refuse(
            &request,
            StatusCode::FORBIDDEN,
            "the request comes from another site",
            "open the console itself",
        );
    }
    next.run(request).await
}
