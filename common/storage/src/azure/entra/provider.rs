//! Runs one of `object_store`'s credential providers, which makes token requests and caches their tokens.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_model::fault::chain;
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use object_store::azure::{AzureCredential, AzureCredentialProvider, MicrosoftAzureBuilder};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, RetryConfig};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use url::form_urlencoded;

use super::token::{AccessToken, parse_token_response, unix_time};
use crate::config_path::ConfigPath;
use crate::credential_cache::{CredentialCache, Temporary};
use crate::error_chain::find_cause;
use crate::http::{Client, Request};

pub struct Provider {
    inner: AzureCredentialProvider,
    auth: ConfigPath,
}

impl Provider {
    /// `credential_type` is `object_store`'s name for the one method to use, and `settings` holds what that method
    /// needs. Left to choose, `object_store` would fall back on the machine's managed identity.
    pub fn new(
        credential_type: &str,
        settings: MicrosoftAzureBuilder,
        client: Client,
        auth: &ConfigPath,
    ) -> Result<Self> {
        // A provider can only be had from a store. The store itself is never used.
        let store = settings
            .with_credential_type(credential_type)
            .with_http_connector(Transport { client, auth: auth.clone(), cache: Arc::default() })
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .with_account("unused")
            .with_container_name("unused")
            .build()
            .map_err(Fault::bug)?;
        Ok(Self { inner: store.credentials().clone(), auth: auth.clone() })
    }

    pub async fn credential(&self) -> Result<Arc<AzureCredential>> {
        self.inner.get_credential().await.map_err(|error| match find_cause::<Fault>(&error) {
            Some(fault) => fault.clone(),
            None => Fault::needs_person(
                format!("signing in failed: {}", chain(&error).trim_end()),
                format!("check `{}`", self.auth),
            ),
        })
    }
}

/// Sends the provider's requests with our own client, so that they get the same retries, timeouts, proxy and CA
/// certificates as any other. A failure travels through `object_store` as a [`Fault`], with its class and remedy.
#[derive(Clone)]
struct Transport {
    client: Client,
    auth: ConfigPath,
    /// The last token, and when it expires in seconds since 1970. `object_store` asks again every 100 ms for a token
    /// that has under five minutes left, and this keeps those requests from the token service.
    cache: Arc<CredentialCache<(SecretString, u64)>>,
}

impl Transport {
    async fn fetch_token(&self, request: HttpRequest) -> Result<AccessToken> {
        let (head, body) = request.into_parts();
        let mut request = Request::new(head.method, head.uri.to_string());
        for (name, value) in &head.headers {
            request.headers.push((name.clone(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
        }
        request.body = body.as_bytes().map(|form| trim_assertion(form)).unwrap_or_default();
        parse_token_response(&self.client.send(&request).await?.body, &self.auth)
    }
}

/// `object_store` sends a federated token file as it is, with any line break at its end.
fn trim_assertion(form: &[u8]) -> Bytes {
    let mut trimmed = form_urlencoded::Serializer::new(String::new());
    for (name, value) in form_urlencoded::parse(form) {
        trimmed.append_pair(&name, if name == "client_assertion" { value.trim() } else { &value });
    }
    trimmed.finish().into()
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let fetch = async {
            let Temporary { credential, lifetime } = self.fetch_token(request).await?;
            Ok(Temporary { credential: (credential, unix_time() + lifetime.as_secs()), lifetime })
        };
        let cached = self.cache.get_or_fetch(fetch).await;
        let (token, expiry) = cached.map_err(|fault| HttpError::new(HttpErrorKind::Unknown, fault))?;
        // Token services spell the expiry in several ways, and each provider accepts only one of these two.
        let body = json!({
            "access_token": token.expose_secret(),
            "expires_in": expiry.saturating_sub(unix_time()),
            "expires_on": expiry.to_string(),
        });
        Ok(HttpResponse::new(body.to_string().into()))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Transport").finish_non_exhaustive()
    }
}
