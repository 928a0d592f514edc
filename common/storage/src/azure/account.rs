//! From a source's keys to the account's address and its one credential.

use std::collections::HashMap;

use async_trait::async_trait;
use blobsluice_config::{AzureAuth, AzureSource, Resolver, Template};
use blobsluice_model::{Fault, Result};
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use object_store::client::HttpRequest;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use url::{Host, Url};

use super::entra::Entra;
use crate::http::{Signer, parse_url, plain_name};
use crate::store::Place;

/// The first with tags, versions and encoded names.
const API_VERSION: &str = "2021-12-02";

pub struct Account {
    pub name: String,
    pub endpoint: Url,
    /// From a connection string.
    pub queue_endpoint: Option<String>,
    /// Empty under `containers`.
    pub container: String,
    pub credential: Credential,
}

pub enum Credential {
    Fixed(AzureCredential),
    Entra(Box<Entra>),
    Anonymous,
}

/// What a SAS URL or a connection string says beside its secret.
#[derive(Default)]
struct Implied {
    account: Option<String>,
    endpoint: Option<String>,
    queue_endpoint: Option<String>,
    container: Option<String>,
}

impl Account {
    pub fn new(source: &AzureSource, place: &Place, resolver: &Resolver) -> Result<Self> {
        let secret = |secret, key| resolver.secret(secret, &place.key(key));
        let (credential, implied) = match &source.auth {
            AzureAuth::AccessKey { key } => {
                let key = secret(key, "auth.key")?;
                if key.expose_secret().contains("AccountKey=") {
                    let right = "{type: connection_string, value: ...}";
                    return Err(misplaced("key", "a connection string", right, place));
                }
                (access_key(key.expose_secret(), place)?, Implied::default())
            }
            AzureAuth::Sas { url: Some(url), .. } => {
                // A reference in it stands for the whole query, which is encoded already.
                let url = secret(url, "auth.url")?;
                if url.expose_secret().contains("sig=") && !url.expose_secret().contains("://") {
                    return Err(misplaced("url", "no whole URL", "{type: sas, token: ...}", place));
                }
                let url = parse_url(url.expose_secret(), &place.key("auth.url"))?;
                (sas(url.query().unwrap_or_default(), place)?, implied_by(&url))
            }
            AzureAuth::Sas { token: Some(token), .. } => {
                let token = secret(token, "auth.token")?;
                if ["http://", "https://"].iter().any(|scheme| token.expose_secret().starts_with(scheme)) {
                    return Err(misplaced("token", "a whole URL", "{type: sas, url: ...}", place));
                }
                (sas(token.expose_secret(), place)?, Implied::default())
            }
            AzureAuth::ConnectionString { value } => {
                connection_string(secret(value, "auth.value")?.expose_secret(), place)?
            }
            AzureAuth::Anonymous {} | AzureAuth::Sas { .. } => (Credential::Anonymous, Implied::default()),
            _ => (Credential::Entra(Entra::new(source, place, resolver)?.into()), Implied::default()),
        };
        let named = |template: &Option<Template>, key| {
            template.as_ref().map(|it| plain_name(resolver, it, &place.key(key))).transpose()
        };
        let missing = |key| {
            Fault::needs_person(
                format!("`{}` is not set, and `auth` does not name it", place.key(key)),
                "add it",
            )
        };
        let name =
            named(&source.account, "account")?.or(implied.account).ok_or_else(|| missing("account"))?;
        let container = match source.containers {
            Some(_) => String::new(),
            None => named(&source.container, "container")?
                .or(implied.container)
                .ok_or_else(|| missing("container"))?,
        };
        let endpoint =
            source.endpoint.as_ref().map(|it| resolver.text(it, &place.key("endpoint"))).transpose()?;
        let endpoint =
            endpoint.or(implied.endpoint).unwrap_or_else(|| format!("https://{name}.blob.core.windows.net"));
        let endpoint = parse_url(&endpoint, &place.key("endpoint"))?;
        if endpoint.scheme() == "http"
            && matches!(credential, Credential::Entra(_))
            && !crate::http::is_local(&endpoint)
        {
            return Err(Fault::needs_person(
                "a token must not travel over plain HTTP",
                format!("use https in `{}`", place.key("endpoint")),
            ));
        }
        Ok(Self { name, endpoint, queue_endpoint: implied.queue_endpoint, container, credential })
    }

    /// A parameter of the SAS, if there is one.
    pub fn sas(&self, name: &str) -> Option<&str> {
        let Credential::Fixed(AzureCredential::SASToken(pairs)) = &self.credential else { return None };
        pairs.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

#[async_trait]
impl Signer for Account {
    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        request.headers_mut().insert("x-ms-version", http::HeaderValue::from_static(API_VERSION));
        let credential = match &self.credential {
            Credential::Fixed(credential) => credential,
            Credential::Entra(entra) => {
                &AzureCredential::BearerToken(entra.token().await?.expose_secret().to_owned())
            }
            Credential::Anonymous => return Ok(()),
        };
        AzureAuthorizer::new(credential, &self.name).try_authorize(request).map_err(Fault::bug)
    }
}

fn unusable(cause: &str, place: &Place) -> Fault {
    Fault::needs_person(cause, format!("copy it into `{}` again, whole", place.key("auth")))
}

/// Copying it again would not help, since it belongs under another key.
fn misplaced(key: &str, what: &str, right: &str, place: &Place) -> Fault {
    let auth = place.key("auth");
    Fault::needs_person(format!("`{auth}.{key}` holds {what}"), format!("write `{auth}` as `{right}`"))
}

fn access_key(key: &str, place: &Place) -> Result<Credential> {
    let key =
        AzureAccessKey::try_new(key.trim()).map_err(|_| unusable("the access key is not base64", place))?;
    Ok(Credential::Fixed(AzureCredential::AccessKey(key)))
}

fn sas(token: &str, place: &Place) -> Result<Credential> {
    // Not form decoding: a `+` in a signature is a `+`.
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = token.trim().trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
    let pairs: Vec<_> = pairs.map(|(key, value)| (decoded(key), decoded(value))).collect();
    if pairs.iter().all(|(key, _)| key != "sig") {
        return Err(unusable("the SAS has no signature (`sig`)", place));
    }
    Ok(Credential::Fixed(AzureCredential::SASToken(pairs)))
}

/// An emulator has the account in its path, and Azure has it in the host's name.
fn implied_by(url: &Url) -> Implied {
    let mut folders =
        url.path_segments().into_iter().flatten().filter(|part| !part.is_empty()).map(str::to_owned);
    let origin = url.origin().ascii_serialization();
    let (account, endpoint) = match url.host() {
        Some(Host::Domain(host)) if host.contains('.') => {
            (host.split('.').next().map(str::to_owned), origin.replacen(".dfs.", ".blob.", 1))
        }
        _ => folders
            .next()
            .map_or((None, origin.clone()), |account| (Some(account.clone()), format!("{origin}/{account}"))),
    };
    Implied { account, endpoint: Some(endpoint), queue_endpoint: None, container: folders.next() }
}

fn connection_string(text: &str, place: &Place) -> Result<(Credential, Implied)> {
    let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
    let mut pairs: HashMap<_, _> =
        pairs.map(|(key, value)| (key.trim().to_ascii_lowercase(), value.trim().to_owned())).collect();
    let credential = match (pairs.get("accountkey"), pairs.get("sharedaccesssignature")) {
        (Some(key), _) => access_key(key, place)?,
        (None, Some(token)) => sas(token, place)?,
        (None, None) if pairs.contains_key("usedevelopmentstorage") => {
            return Err(Fault::needs_person(
                "`UseDevelopmentStorage` names no key and no endpoint",
                "use the emulator's full connection string, with AccountName, AccountKey and BlobEndpoint",
            ));
        }
        (None, None) => {
            return Err(unusable(
                "the connection string has no AccountKey and no SharedAccessSignature",
                place,
            ));
        }
    };
    let scheme = pairs.remove("defaultendpointsprotocol").unwrap_or_else(|| "https".to_owned());
    let suffix = pairs.remove("endpointsuffix").unwrap_or_else(|| "core.windows.net".to_owned());
    let account =
        pairs.remove("accountname").or_else(|| implied_by(&pairs.get("blobendpoint")?.parse().ok()?).account);
    let endpoint = pairs
        .remove("blobendpoint")
        .or_else(|| Some(format!("{scheme}://{}.blob.{suffix}", account.as_ref()?)));
    Ok((
        credential,
        Implied { account, endpoint, queue_endpoint: pairs.remove("queueendpoint"), container: None },
    ))
}
