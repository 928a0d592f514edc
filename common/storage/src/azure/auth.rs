//! Turns a source's `auth` into its credential.

use std::collections::HashMap;

use blobsluice_config::{AzureAuth, AzureSource, Resolver};
use blobsluice_model::{Fault, Result};
use object_store::azure::{AzureAccessKey, AzureCredential};
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use url::{Host, Url};

use super::directory::Directory;
use super::entra::EntraCredential;
use crate::config_path::ConfigPath;
use crate::http::urls;

pub enum Credential {
    /// An access key or a SAS.
    Static(AzureCredential),
    Entra(Box<EntraCredential>),
    Anonymous,
}

/// The settings that a SAS URL or a connection string carries beside its secret. The source's own keys override them.
#[derive(Default)]
pub struct Defaults {
    pub account: Option<String>,
    pub endpoint: Option<String>,
    pub queue_endpoint: Option<String>,
    pub container: Option<String>,
    pub directory: Directory,
}

/// `config` is the path of the source.
pub fn resolve(
    source: &AzureSource,
    config: &ConfigPath,
    resolver: &Resolver,
) -> Result<(Credential, Defaults)> {
    let auth = &config.child("auth");
    let credential = match &source.auth {
        AzureAuth::ConnectionString { value } => {
            return parse_connection_string(
                resolver.secret(value, &auth.key("value"))?.expose_secret(),
                auth,
            );
        }
        AzureAuth::Sas { url: Some(url), .. } => {
            // Resolved as a plain secret: a reference in the URL stands for a whole query, which is already encoded.
            return parse_sas_url(resolver.secret(url, &auth.key("url"))?.expose_secret(), auth);
        }
        AzureAuth::Sas { token: Some(token), .. } => {
            let token = resolver.secret(token, &auth.key("token"))?;
            let token = token.expose_secret();
            if token.starts_with("http://") || token.starts_with("https://") {
                return Err(wrong_key(auth, "token", "a whole URL", "{type: sas, url: ...}"));
            }
            parse_sas(token, auth)?
        }
        AzureAuth::AccessKey { key } => {
            let key = resolver.secret(key, &auth.key("key"))?;
            if key.expose_secret().contains("AccountKey=") {
                return Err(wrong_key(
                    auth,
                    "key",
                    "a connection string",
                    "{type: connection_string, value: ...}",
                ));
            }
            parse_access_key(key.expose_secret(), auth)?
        }
        AzureAuth::Anonymous {} | AzureAuth::Sas { .. } => Credential::Anonymous,
        AzureAuth::ClientSecret { .. }
        | AzureAuth::ClientCertificate { .. }
        | AzureAuth::ManagedIdentity { .. }
        | AzureAuth::WorkloadIdentity { .. }
        | AzureAuth::AzureCli {} => {
            Credential::Entra(Box::new(EntraCredential::new(source, config, resolver)?))
        }
    };
    Ok((credential, Defaults::default()))
}

/// The fault for a secret that was probably damaged when it was copied.
fn malformed(cause: &str, auth: &ConfigPath) -> Fault {
    Fault::needs_person(cause, format!("copy all of it into `{auth}` again")).at_key(auth.to_string())
}

/// The fault for a secret that looks sound, but belongs under another key.
fn wrong_key(auth: &ConfigPath, key: &str, found: &str, correct_form: &str) -> Fault {
    Fault::needs_person(
        format!("`{auth}.{key}` holds {found}"),
        format!("write `{auth}` as `{correct_form}`"),
    )
    .at_key(format!("{auth}.{key}"))
}

fn parse_access_key(key: &str, auth: &ConfigPath) -> Result<Credential> {
    let key =
        AzureAccessKey::try_new(key.trim()).map_err(|_| malformed("the access key is not base64", auth))?;
    Ok(Credential::Static(AzureCredential::AccessKey(key)))
}

fn parse_sas(token: &str, auth: &ConfigPath) -> Result<Credential> {
    // Form decoding would turn a `+` in the signature into a space.
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = token.trim().trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
    let pairs: Vec<_> = pairs.map(|(name, value)| (decode(name), decode(value))).collect();
    if pairs.iter().all(|(name, _)| name != "sig") {
        return Err(malformed("the SAS has no signature (`sig`)", auth));
    }
    Ok(Credential::Static(AzureCredential::SASToken(pairs)))
}

fn parse_sas_url(text: &str, auth: &ConfigPath) -> Result<(Credential, Defaults)> {
    if text.contains("sig=") && !text.contains("://") {
        return Err(wrong_key(auth, "url", "only a token", "{type: sas, token: ...}"));
    }
    let url = urls::parse(text, &auth.key("url"))?;
    Ok((parse_sas(url.query().unwrap_or_default(), auth)?, defaults_in_url(&url)))
}

/// Azure has the account's name in the host name, and an emulator has it at the start of the path.
fn defaults_in_url(url: &Url) -> Defaults {
    let mut segments = url.path_segments().into_iter().flatten().filter(|segment| !segment.is_empty());
    let origin = url.origin().ascii_serialization();
    let (account, endpoint) = if let Some(Host::Domain(host)) = url.host()
        && let Some((account, _)) = host.split_once('.')
    {
        (Some(account), origin.replacen(".dfs.", ".blob.", 1))
    } else if let Some(account) = segments.next() {
        (Some(account), format!("{origin}/{account}"))
    } else {
        (None, origin)
    };
    Defaults {
        account: account.map(str::to_owned),
        endpoint: Some(endpoint),
        queue_endpoint: None,
        container: segments.next().map(str::to_owned),
        directory: signed_directory(url, segments),
    }
}

/// The directory of a SAS with `sr=d`. `sdd` says how many of the `segments` after the container were signed.
fn signed_directory<'a>(url: &Url, segments: impl Iterator<Item = &'a str>) -> Directory {
    let parameter = |name| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value);
    if parameter("sr").as_deref() != Some("d") {
        return Directory::default();
    }
    let depth = parameter("sdd").and_then(|depth| depth.parse().ok()).unwrap_or(usize::MAX);
    // Some tools encode the slashes too.
    let path = segments.collect::<Vec<_>>().join("/");
    let path = percent_decode_str(&path).decode_utf8_lossy();
    Directory(path.split_terminator('/').take(depth).flat_map(|name| [name, "/"]).collect())
}

fn parse_connection_string(text: &str, auth: &ConfigPath) -> Result<(Credential, Defaults)> {
    let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
    let fields: HashMap<_, _> =
        pairs.map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim())).collect();
    let field = |name: &str| fields.get(name).copied();
    let credential = match (field("accountkey"), field("sharedaccesssignature")) {
        (Some(key), _) => parse_access_key(key, auth)?,
        (None, Some(token)) => parse_sas(token, auth)?,
        (None, None) if field("usedevelopmentstorage").is_some() => {
            return Err(Fault::needs_person(
                "`UseDevelopmentStorage` names no key and no endpoint",
                "use the emulator's full connection string, with AccountName, AccountKey and BlobEndpoint",
            ));
        }
        (None, None) => {
            return Err(malformed(
                "the connection string has no AccountKey and no SharedAccessSignature",
                auth,
            ));
        }
    };
    let account = match field("accountname") {
        Some(name) => Some(name.to_owned()),
        None => field("blobendpoint").and_then(|url| defaults_in_url(&url.parse().ok()?).account),
    };
    let scheme = field("defaultendpointsprotocol").unwrap_or("https");
    let suffix = field("endpointsuffix").unwrap_or("core.windows.net");
    let endpoint = match field("blobendpoint") {
        Some(url) => Some(url.to_owned()),
        None => account.as_ref().map(|account| format!("{scheme}://{account}.blob.{suffix}")),
    };
    let queue_endpoint = field("queueendpoint").map(str::to_owned);
    Ok((credential, Defaults { account, endpoint, queue_endpoint, ..Defaults::default() }))
}
