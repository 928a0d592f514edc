//! Checks the Entra ID token that comes with a delivery.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use blobsluice_config::{Entra, Resolver};
use blobsluice_model::fault::chain;
use blobsluice_model::{Fault, Result};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value;
use tokio::sync::Mutex;

const KEYS_LAST: Duration = Duration::from_secs(3600);
/// An unknown key may be new, but whoever sends one must not make us fetch each time.
const BETWEEN_FETCHES: Duration = Duration::from_secs(60);
const CLOCK_SKEW_SECONDS: i64 = 300;

/// Each tenant's, by their URL, with the time at which they were fetched.
#[derive(Default)]
pub struct SigningKeys(Mutex<HashMap<String, (Value, Instant)>>);

impl SigningKeys {
    pub async fn admit(&self, token: &str, entra: &Entra, resolver: &Resolver) -> Result<bool> {
        let text = |template| resolver.text(template, "triggers.entra");
        let json = |part: &str| serde_json::from_slice::<Value>(&BASE64.decode(part).ok()?).ok();
        let Some((signed, signature)) = token.rsplit_once('.') else { return Ok(false) };
        let Some((header, claims)) =
            signed.split_once('.').and_then(|(header, claims)| json(header).zip(json(claims)))
        else {
            return Ok(false);
        };
        let (tenant, app, now) =
            (text(&entra.tenant_id)?, text(&entra.app_id)?, chrono::Utc::now().timestamp());
        let is_for_us = header["alg"] == "RS256"
            && claims["tid"] == tenant
            && claims["aud"] == text(&entra.audience)?
            && (claims["appid"] == app || claims["azp"] == app)
            && claims["exp"].as_i64().is_some_and(|end| end > now - CLOCK_SKEW_SECONDS)
            && claims["nbf"].as_i64().is_none_or(|start| start < now + CLOCK_SKEW_SECONDS);
        if !is_for_us {
            return Ok(false);
        }
        let authority =
            entra.authority_host.as_ref().map_or(Ok("https://login.microsoftonline.com".to_owned()), text)?;
        let key = self
            .key(format!("{}/{tenant}/discovery/v2.0/keys", authority.trim_end_matches('/')), &header["kid"])
            .await?;
        let bytes = |text: Option<&str>| BASE64.decode(text.unwrap_or_default()).unwrap_or_default();
        let key = RsaPublicKeyComponents { n: bytes(key["n"].as_str()), e: bytes(key["e"].as_str()) };
        Ok(key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &bytes(Some(signature))).is_ok())
    }

    /// Null if the tenant has none with this id.
    async fn key(&self, url: String, id: &Value) -> Result<Value> {
        let find = |keys: &Value| keys["keys"].as_array()?.iter().find(|key| key["kid"] == *id).cloned();
        let mut tenants = self.0.lock().await;
        if let Some((keys, fetched_at)) = tenants.get(&url)
            && fetched_at.elapsed() < if find(keys).is_some() { KEYS_LAST } else { BETWEEN_FETCHES }
        {
            return Ok(find(keys).unwrap_or_default());
        }
        let fetch = async {
            reqwest::Client::builder().build()?.get(&url).send().await?.error_for_status()?.bytes().await
        };
        let unavailable = |cause: String| {
            Fault::passing(format!("cannot fetch Entra ID's signing keys: {cause}")).with_remedy(
                "check `tenant_id` and `authority_host` in the trigger's `entra`, and the network",
            )
        };
        let keys = serde_json::from_slice(&fetch.await.map_err(|error| unavailable(chain(&error)))?)
            .map_err(|error| unavailable(error.to_string()))?;
        let key = find(&keys).unwrap_or_default();
        tenants.insert(url, (keys, Instant::now()));
        Ok(key)
    }
}
