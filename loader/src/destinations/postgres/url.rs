//! Reads a `postgres://` URL as libpq would. It can hold a password, so no message quotes it.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use blobsluice_config::Resolver;
use blobsluice_model::fault::chain;
use blobsluice_model::{Fault, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use super::errors::unusable_url;
use crate::destinations::server::tls::{FileOptions, TlsSettings, Verification};
use crate::destinations::url::URL_KEY;

/// These options are read here, since the client knows only three of the modes and none of the files.
const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
const FILE_OPTIONS: FileOptions =
    FileOptions { authorities: "sslrootcert", certificate: "sslcert", key: "sslkey" };

/// The client's options whose values it checks.
const CHECKED_OPTIONS: [&str; 12] = [
    "channel_binding",
    "connect_timeout",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "sslnegotiation",
    "target_session_attrs",
    "tcp_user_timeout",
];

/// Also reads the files that the URL names.
pub fn parse(url: &str, resolver: &Resolver) -> Result<(Config, TlsSettings)> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let mut tls_options = HashMap::new();
    let mut client_options = Vec::new();
    for option in query.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some((name, value)) if TLS_OPTIONS.contains(&name) => {
                tls_options.insert(name, value);
            }
            _ => client_options.push(option),
        }
    }
    let mut config: Config = format!("{base}?{}", client_options.join("&"))
        .parse()
        .map_err(|_| find_mistake(base, &client_options, query))?;

    let (mode, verification) =
        tls_mode(tls_options.get("sslmode").copied(), tls_options.get("sslrootcert").copied())?;
    let file = |option| match tls_options.get(option) {
        None | Some(&"system") => Ok(None),
        Some(path) => {
            let path = percent_decode_str(path).decode_utf8_lossy();
            FILE_OPTIONS.read(option, &resolver.secret_file(Path::new(&*path), URL_KEY)?).map(Some)
        }
    };
    let (authorities, identity) = (file("sslrootcert")?, file("sslcert")?.zip(file("sslkey")?));

    config.ssl_mode(mode).keepalives_idle(Duration::from_secs(30));
    Ok((config, TlsSettings { options: FILE_OPTIONS, verification, authorities, identity }))
}

/// Says what is wrong with a URL that the client refused, by giving it each part alone.
fn find_mistake(base: &str, options: &[&str], query: &str) -> Fault {
    // A `?` in a password makes the rest of the password look like an option.
    let unknown_option = unusable_url("it has an unknown option")
        .with_remedy("correct or remove the option after `?`; in a password, write `?` as `%3F`");
    for option in options {
        let Err(error) = format!("postgres://user@host/database?{option}").parse::<Config>() else {
            continue;
        };
        return match option.split_once('=') {
            Some(("port", _)) => unusable_url(chain(&error)),
            Some((name, _)) if CHECKED_OPTIONS.contains(&name) => {
                unusable_url(format!("`{name}` has a wrong value"))
                    .with_remedy("correct that option, or remove it")
            }
            _ => match showable_name(option, query) {
                Some(name) => unusable_url(format!("it has the unknown option `{name}`"))
                    .with_remedy("correct that option, or remove it"),
                None => unknown_option,
            },
        };
    }
    match base.parse::<Config>() {
        Err(error) => unusable_url(chain(&error)),
        Ok(_) => unknown_option,
    }
}

/// An option's name, unless it could be part of a password: one that ends at a later `@`, or one that began in an
/// earlier `password` option.
fn showable_name<'a>(option: &'a str, query: &str) -> Option<&'a str> {
    let name = option.split('=').next()?;
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let (before, _) = query.rsplit_once(option)?;
    let (_, after) = query.split_once(name)?;
    let may_be_password = before.contains("password=") || after.contains('@');
    (is_plain && !may_be_password).then_some(name)
}

fn tls_mode(sslmode: Option<&str>, sslrootcert: Option<&str>) -> Result<(SslMode, Verification)> {
    let (mode, verification) = match (sslmode.unwrap_or("prefer"), sslrootcert) {
        ("disable", _) => (SslMode::Disable, Verification::None),
        ("allow" | "prefer", None) => (SslMode::Prefer, Verification::None),
        ("require", None) => (SslMode::Require, Verification::None),
        ("allow" | "prefer" | "require" | "verify-ca", _) => (SslMode::Require, Verification::Authority),
        ("verify-full", _) => (SslMode::Require, Verification::AuthorityAndName),
        _ => {
            return Err(unusable_url("`sslmode` has an unknown value")
                .with_remedy("use disable, allow, prefer, require, verify-ca or verify-full"));
        }
    };
    // Anyone can get a certificate from one of the system's authorities, so only its name proves anything.
    if sslrootcert == Some("system") || (sslrootcert.is_none() && verification == Verification::Authority) {
        return Ok((mode, Verification::AuthorityAndName));
    }
    Ok((mode, verification))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_without_any_part_of_the_password() {
        for (url, expected) in [
            ("postgres://u:hunter2@h/d?colour=red", "unknown option `colour`"),
            ("postgres://u:hunter2@h/d?sslmode=require&gssencmode=disable", "unknown option `gssencmode`"),
            ("postgres://h/d?password=a&hunter2=1", "unknown option"),
            ("postgres://u:p?hunter2=1&sslmode=a@h/d", "cannot be used"),
            ("postgres://u:p?hunter2=@h/d?colour=red", "unknown option"),
            ("postgres://h/d?password=a@b?hunter2=1", "unknown option"),
            (
                "postgres://u:hunter2@h/d?keepalives=1&connect_timeout=soon",
                "`connect_timeout` has a wrong value",
            ),
            ("postgres://u:hunter2@h:x/d?keepalives=1", "`port`"),
            ("postgres://u:hunter2@h/d?port=x", "`port`"),
            ("postgres://u:hunter2@h/d?sslmode=always", "`sslmode` has an unknown value"),
        ] {
            let Err(fault) = parse(url, &Resolver::trusting(Path::new("."))) else {
                panic!("{url} was taken")
            };
            let message = fault.to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
