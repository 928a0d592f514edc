//! Reads a `postgres://` URL as libpq would. No message quotes it.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use blobsluice_config::Resolver;
use blobsluice_model::fault::chain;
use blobsluice_model::{Fault, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::APPLICATION;
use super::tls::{self, Check};
use crate::URL_KEY;

const TLS_KEYS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

pub fn wrong(cause: impl std::fmt::Display) -> Fault {
    Fault::needs_person(
        format!("`{URL_KEY}` cannot be used: {cause}"),
        "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded",
    )
}

pub fn parse(url: &str, resolver: &Resolver) -> Result<(Config, MakeRustlsConnect)> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    // The client knows only three of the modes, and none of the files.
    let is_for_tls = |pair: &&str| pair.split_once('=').is_some_and(|(key, _)| TLS_KEYS.contains(&key));
    let (for_tls, others): (Vec<_>, Vec<_>) =
        query.split('&').filter(|pair| !pair.is_empty()).partition(is_for_tls);
    let for_tls: HashMap<_, _> = for_tls.into_iter().filter_map(|pair| pair.split_once('=')).collect();
    let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(|error| {
        let cause = chain(&error);
        // A `?` in a password makes the rest of it look like an option's name.
        if cause.contains("unknown option") {
            return wrong("it has an unknown option")
                .with_remedy("mend or remove the option after `?`; in a password, write `?` as `%3F`");
        }
        match cause.split_once("invalid value for option ") {
            Some((_, option)) if option != "`port`" => {
                wrong(format!("{option} has a wrong value")).with_remedy("mend that option, or remove it")
            }
            _ => wrong(cause),
        }
    })?;
    let (mode, check) = match (for_tls.get("sslmode").copied(), for_tls.contains_key("sslrootcert")) {
        (Some("disable"), _) => (SslMode::Disable, Check::Nothing),
        (None | Some("allow" | "prefer"), false) => (SslMode::Prefer, Check::Nothing),
        (Some("require"), false) => (SslMode::Require, Check::Nothing),
        (Some("verify-full"), _) => (SslMode::Require, Check::AuthorityAndName),
        (None | Some("allow" | "prefer" | "require" | "verify-ca"), _) => {
            (SslMode::Require, Check::Authority)
        }
        _ => {
            return Err(wrong("`sslmode` has an unknown value")
                .with_remedy("use disable, allow, prefer, require, verify-ca or verify-full"));
        }
    };
    let check = if for_tls.get("sslrootcert") == Some(&"system") { Check::AuthorityAndName } else { check };
    let file = |key| {
        let path = for_tls
            .get(key)
            .filter(|path| **path != "system")
            .map(|path| percent_decode_str(path).decode_utf8_lossy());
        path.map(|path| resolver.secret_file(Path::new(&*path), URL_KEY)).transpose()
    };
    let connector = tls::connector(check, file("sslrootcert")?, file("sslcert")?.zip(file("sslkey")?))?;
    config.ssl_mode(mode).application_name(APPLICATION).keepalives_idle(Duration::from_secs(30));
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(10));
    }
    Ok((config, connector))
}
