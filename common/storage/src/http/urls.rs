//! Parses and builds the URLs of storage services.

use std::fmt::Display;

use blobsluice_model::{Fault, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Host, Position, Url};

const ENCODED_IN_VALUES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ENCODED_IN_PATHS: &AsciiSet = &ENCODED_IN_VALUES.remove(b'/');

/// Parses the value of `config_key`. The fault does not quote `text`, which may hold a signature.
pub fn parse(text: &str, config_key: &str) -> Result<Url> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.has_host() => Ok(url),
        _ => Err(Fault::needs_person(
            format!("`{config_key}` is not a URL"),
            "write one that starts with https://, or with http:// for a server without TLS",
        )),
    }
}

/// The fault for a setting with characters that no request can carry.
pub fn invalid_characters(config_key: &str) -> Fault {
    Fault::needs_person(
        format!("no valid request can be made from `{config_key}`"),
        "check it for stray characters",
    )
}

/// The URL without its query and its trailing slash, ready to have a path added.
pub fn base(url: &Url) -> String {
    url[..Position::AfterPath].trim_end_matches('/').to_owned()
}

/// The URL of the object called `name` under `base`.
pub fn of_object(base: &str, name: &str) -> Result<String> {
    if name.split('/').any(|part| part == "." || part == "..") {
        return Err(Fault::bad_file(
            "a name with `.` or `..` as a folder cannot be put into a URL",
            "rename the file",
        ));
    }
    Ok(format!("{base}/{}", utf8_percent_encode(name, ENCODED_IN_PATHS)))
}

/// Percent-encodes a value for a query or a form.
pub fn encode_value(value: &str) -> impl Display {
    utf8_percent_encode(value, ENCODED_IN_VALUES)
}

/// The part of a URL that is safe to show in a message.
pub fn host_and_port(url: &str) -> String {
    match Url::parse(url) {
        Ok(url) => url[Position::BeforeHost..Position::AfterPort].to_owned(),
        Err(_) => "the service".to_owned(),
    }
}

/// Whether the host is a loopback or link-local address, which no proxy can reach for us.
pub fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_link_local(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}
