//! Reads a `mysql://` URL. It can hold a password, so no message quotes it.

use std::path::Path;
use std::time::Duration;

use blobsluice_config::Resolver;
use blobsluice_model::{Fault, Result};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::wire::{Account, Address};
use crate::destinations::server::tls::{FileOptions, TlsSettings, Verification};
use crate::destinations::url::URL_KEY;

const FILE_OPTIONS: FileOptions =
    FileOptions { authorities: "ssl-ca", certificate: "ssl-cert", key: "ssl-key" };
const OPTIONS: [&str; 6] = ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket", "connect-timeout"];
const DEFAULT_PORT: u16 = 3306;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(7);

pub struct ParsedUrl {
    pub address: Address,
    pub account: Account,
    pub encryption: Encryption,
    pub tls: TlsSettings,
    pub connect_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    Disabled,
    Preferred,
    Required,
}

pub fn unusable_url(cause: impl std::fmt::Display) -> Fault {
    Fault::needs_person(
        format!("`{URL_KEY}` cannot be used: {cause}"),
        "write it as mysql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded",
    )
}

/// Also reads the files that the URL names.
pub fn parse(url: &str, resolver: &Resolver) -> Result<ParsedUrl> {
    let url = Url::parse(url).map_err(unusable_url)?;
    let account = account(&url)?;
    let [mode, authorities, certificate, key, socket, timeout] = options(&url)?;
    let address = match (socket, url.host()) {
        (Some(path), _) => {
            // Over a socket, a server may let in whoever runs this process, with no password.
            resolver.ambient_identity(URL_KEY)?;
            Address::Socket(path.into())
        }
        (None, Some(Host::Ipv6(address))) => {
            Address::Tcp(address.to_string(), url.port().unwrap_or(DEFAULT_PORT))
        }
        (None, Some(host)) => Address::Tcp(host.to_string(), url.port().unwrap_or(DEFAULT_PORT)),
        (None, None) => return Err(unusable_url("it names no host")),
    };
    let connect_timeout = match timeout.map(|seconds| seconds.parse::<u16>()) {
        None => CONNECT_TIMEOUT,
        Some(Ok(seconds @ 1..)) => Duration::from_secs(seconds.into()),
        Some(_) => {
            return Err(unusable_url("`connect-timeout` has a wrong value")
                .with_remedy("give it a number of seconds"));
        }
    };

    let (encryption, verification) = tls_mode(mode.as_deref(), authorities.as_deref())?;
    if certificate.is_some() != key.is_some() {
        return Err(
            unusable_url("it has only one of `ssl-cert` and `ssl-key`").with_remedy("set both, or neither")
        );
    }
    let read = |option, path: Option<String>| {
        path.map(|path| FILE_OPTIONS.read(option, &resolver.secret_file(Path::new(&path), URL_KEY)?))
            .transpose()
    };
    let tls = TlsSettings {
        options: FILE_OPTIONS,
        verification,
        authorities: read(FILE_OPTIONS.authorities, authorities.filter(|path| path != "system"))?,
        identity: read(FILE_OPTIONS.certificate, certificate)?.zip(read(FILE_OPTIONS.key, key)?),
    };
    Ok(ParsedUrl { address, account, encryption, tls, connect_timeout })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn account(url: &Url) -> Result<Account> {
    let database = url.path().trim_start_matches('/');
    // A `/`, `?` or `#` in a password makes its start look like the host, and puts the real host after it.
    if url.username().is_empty() || database.contains('@') || url.fragment().is_some() {
        return Err(unusable_url("it names no user, or its password has a special character"));
    }
    if database.is_empty() {
        return Err(unusable_url("it names no database"));
    }
    let password = decoded(url.password().unwrap_or_default()).into();
    Ok(Account { user: decoded(url.username()), password, database: decoded(database) })
}

/// The value of each of [`OPTIONS`]. Their names may have `_` for `-`.
fn options(url: &Url) -> Result<[Option<String>; OPTIONS.len()]> {
    let mut values = [const { None }; OPTIONS.len()];
    for option in url.query().unwrap_or_default().split('&').filter(|option| !option.is_empty()) {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let Some(position) = OPTIONS.iter().position(|known| *known == name.replace('_', "-")) else {
            let may_be_password = url.query().is_some_and(|query| query.contains('@'));
            let cause = if may_be_password {
                "it has an unknown option".to_owned()
            } else {
                format!("it has the unknown option `{name}`")
            };
            return Err(unusable_url(cause).with_remedy(format!("use only {}", OPTIONS.join(", "))));
        };
        values[position] = Some(decoded(value));
    }
    Ok(values)
}

fn tls_mode(mode: Option<&str>, authorities: Option<&str>) -> Result<(Encryption, Verification)> {
    let mode = mode.unwrap_or("preferred").to_ascii_lowercase().replace('-', "_");
    Ok(match (mode.as_str(), authorities) {
        ("disabled", _) => (Encryption::Disabled, Verification::None),
        ("preferred", None) => (Encryption::Preferred, Verification::None),
        ("required", None) => (Encryption::Required, Verification::None),
        // Anyone can get a certificate from one of the system's authorities, so only its name proves anything.
        ("verify_identity", _) | ("preferred" | "required" | "verify_ca", None | Some("system")) => {
            (Encryption::Required, Verification::AuthorityAndName)
        }
        ("preferred" | "required" | "verify_ca", Some(_)) => (Encryption::Required, Verification::Authority),
        _ => {
            return Err(unusable_url("`ssl-mode` has an unknown value")
                .with_remedy("use disabled, preferred, required, verify_ca or verify_identity"));
        }
    })
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn parsed(url: &str) -> Result<ParsedUrl> {
        parse(url, &Resolver::trusting(Path::new(".")))
    }

    #[test]
    fn the_parts_are_decoded() {
        let url = parsed("mysql://me%40corp:a%2Fb+c@[::1]/my%20shop?ssl_mode=REQUIRED").unwrap();
        let Account { user, password, database } = &url.account;
        assert_eq!([user, password.expose_secret(), database], ["me@corp", "a/b+c", "my shop"]);
        assert!(matches!(url.address, Address::Tcp(host, 3306) if host == "::1"));
        assert_eq!(url.encryption, Encryption::Required);
    }

    #[test]
    fn a_pipeline_from_the_api_may_not_use_a_socket() {
        let guarded = Resolver::guarded(blobsluice_config::Allowed::default());
        let fault = parse("mysql://root@h/d?socket=mysqld.sock", &guarded).err().unwrap();
        assert!(fault.to_string().contains("--allow-identity"), "{fault}");
    }

    #[test]
    fn a_mistake_is_named_without_any_part_of_the_password() {
        for (url, expected) in [
            ("mysql://u:hunter2@h/d?sslmode=require", "unknown option `sslmode`"),
            ("mysql://u:hunter2@h/d?ssl-mode=always", "`ssl-mode` has an unknown value"),
            ("mysql://u:hunter2@h/d?connect-timeout=0", "`connect-timeout` has a wrong value"),
            ("mysql://u:hunter2@h/d?ssl-cert=a.pem", "only one of"),
            ("mysql://u:hunter2@h", "names no database"),
            ("mysql://u:hunter2@h:x/d", "port"),
            ("mysql://u:12/hunter2@h/d", "special character"),
            ("mysql://u:12?hunter2@h/d", "special character"),
            ("mysql://u:a@b/c?hunter2@h/d", "an unknown option"),
        ] {
            let Err(fault) = parsed(url) else { panic!("{url} was taken") };
            let message = fault.to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
