//! Checks the flags that say how to call a node: its URL, the token and the certificate authority.

use blobsluice_node::Token;
use blobsluice_node::rpc::Dialer;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::outcome::Failure;
use crate::cli::AuthArgs;

pub fn node_url(text: &str, flag: &str) -> Result<Url, Failure> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.has_host() => Ok(url),
        _ => Err(Failure::in_flag(
            flag,
            "this is not the URL of a node",
            "write http://HOST:PORT or https://HOST:PORT",
        )),
    }
}

/// There is at least one.
pub fn coordinator_urls(list: &str) -> Result<Vec<String>, Failure> {
    list.split(',').map(str::trim).map(|url| node_url(url, "--coordinator").map(|_| url.to_owned())).collect()
}

/// An empty token counts as none. `variable` is where it came from.
pub fn token(text: Option<&SecretString>, variable: &str) -> Result<Option<Token>, Failure> {
    let Some(text) = text.map(|text| text.expose_secret().trim()).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    Token::new(text).map(Some).ok_or_else(|| {
        Failure::in_flag(variable, "the token cannot be sent in an HTTP header", "use ASCII without spaces")
    })
}

pub fn dialer(auth: &AuthArgs) -> Result<Dialer, Failure> {
    let unreadable =
        |error| Failure::in_flag("--tls-ca", format!("cannot read it: {error}"), "check its path");
    let authority = auth.tls_ca.as_ref().map(std::fs::read).transpose().map_err(unreadable)?;
    Ok(Dialer { token: token(auth.token.as_ref(), "BLOBSLUICE_TOKEN")?, authority })
}
