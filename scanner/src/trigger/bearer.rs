//! Verifies the Entra ID token that comes with a webhook delivery.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use blobsluice_config::{Entra, Resolver};
use blobsluice_model::fault::chain;
use blobsluice_model::{Fault, Result};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

const DEFAULT_AUTHORITY: &str = "https://login.microsoftonline.com";
/// How long a tenant's signing keys are used before they are fetched again.
const KEY_SET_LIFETIME: Duration = Duration::from_secs(3600);
/// A token with an unknown key id makes us fetch the keys sooner, since the key may be new. But a sender must not be
/// able to cause a fetch with every request.
const SHORTEST_TIME_BETWEEN_FETCHES: Duration = Duration::from_secs(60);
const CLOCK_SKEW_SECONDS: u64 = 300;

#[derive(Default)]
pub struct TokenVerifier {
    /// Each tenant's signing keys, by the URL that they come from.
    key_sets: Mutex<HashMap<String, KeySet>>,
}

struct KeySet {
    /// By key id.
    keys: HashMap<String, DecodingKey>,
    fetched_at: Instant,
}

/// The claims that say who sent a token. `jsonwebtoken` checks the standard claims.
#[derive(Deserialize)]
struct Sender {
    /// The tenant.
    tid: String,
    /// The application, in a version 1 token.
    appid: Option<String>,
    /// The application, in a version 2 token.
    azp: Option<String>,
}

impl TokenVerifier {
    /// Whether the token is signed by the tenant, comes from the expected application, is meant for us, and is valid
    /// now. Fails if that cannot be decided, because the settings or the tenant's keys are not to be had.
    pub async fn accepts(&self, token: &str, entra: &Entra, resolver: &Resolver) -> Result<bool> {
        let Ok(unverified) = jsonwebtoken::dangerous::insecure_decode::<Sender>(token) else {
            return Ok(false);
        };
        let text = |template| resolver.text(template, "triggers.entra");
        let (tenant_id, app_id) = (text(&entra.tenant_id)?, text(&entra.app_id)?);
        let is_expected = |sender: &Sender| {
            sender.tid == tenant_id
                && [&sender.appid, &sender.azp].into_iter().flatten().any(|id| *id == app_id)
        };
        // A stranger's token is refused before it can cause a request for the keys.
        if !is_expected(&unverified.claims) {
            return Ok(false);
        }
        let Some(key_id) = &unverified.header.kid else { return Ok(false) };
        let authority = match &entra.authority_host {
            Some(host) => text(host)?,
            None => DEFAULT_AUTHORITY.to_owned(),
        };
        let url = format!("{}/{tenant_id}/discovery/v2.0/keys", authority.trim_end_matches('/'));
        let Some(key) = self.signing_key(url, key_id).await? else { return Ok(false) };

        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_audience(&[text(&entra.audience)?]);
        validation.set_required_spec_claims(&["aud", "exp"]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;
        Ok(jsonwebtoken::decode(token, &key, &validation).is_ok_and(|verified| is_expected(&verified.claims)))
    }

    /// Returns `None` if the tenant has no key with this id.
    async fn signing_key(&self, url: String, key_id: &str) -> Result<Option<DecodingKey>> {
        let mut key_sets = self.key_sets.lock().await;
        if let Some(cached) = key_sets.get(&url) {
            let key = cached.keys.get(key_id);
            let usable_for = if key.is_some() { KEY_SET_LIFETIME } else { SHORTEST_TIME_BETWEEN_FETCHES };
            if cached.fetched_at.elapsed() < usable_for {
                return Ok(key.cloned());
            }
        }
        let keys = fetch_keys(&url).await.map_err(|error| {
            Fault::passing(format!("cannot fetch Entra ID's signing keys: {}", chain(&*error))).with_remedy(
                "check `tenant_id` and `authority_host` in the trigger's `entra`, and the network",
            )
        })?;
        let key = keys.get(key_id).cloned();
        key_sets.insert(url, KeySet { keys, fetched_at: Instant::now() });
        Ok(key)
    }
}

/// Fetches a JSON Web Key Set. Keys that are not RSA keys are left out.
async fn fetch_keys(
    url: &str,
) -> Result<HashMap<String, DecodingKey>, Box<dyn std::error::Error + Send + Sync>> {
    let response = reqwest::Client::builder().build()?.get(url).send().await?.error_for_status()?;
    let key_set: Value = serde_json::from_slice(&response.bytes().await?)?;
    let parse = |jwk: &Value| {
        let key = DecodingKey::from_rsa_components(jwk["n"].as_str()?, jwk["e"].as_str()?).ok()?;
        Some((jwk["kid"].as_str()?.to_owned(), key))
    };
    Ok(key_set["keys"].as_array().into_iter().flatten().filter_map(parse).collect())
}
