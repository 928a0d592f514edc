//! Reads an access token, or the reason for refusing one, from a token service's response.

use std::time::Duration;

use blobsluice_model::{Fault, Result};
use secrecy::SecretString;
use serde_json::Value;

use crate::config_path::ConfigPath;
use crate::credential_cache::{LONGEST_LIFETIME, Temporary};

/// What tokens are asked for.
pub const STORAGE_RESOURCE: &str = "https://storage.azure.com";
/// The lifetime of a token whose response gives none that we can read. An old `az` gives only a local time.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);

pub type AccessToken = Temporary<SecretString>;

/// `body` comes from Entra ID, a managed identity's endpoint or `az`. `auth` is the path of the `auth` map.
pub fn parse_token_response(body: &[u8], auth: &ConfigPath) -> Result<AccessToken> {
    let response: Value = serde_json::from_slice(body).unwrap_or_default();
    let token = response["access_token"].as_str().or(response["accessToken"].as_str());
    let fits_in_header = |token: &&str| token.bytes().all(|byte| byte.is_ascii_graphic());
    let Some(token) = token.filter(fits_in_header) else {
        let reason = response["error_description"].as_str().or(response["error"].as_str());
        let reason = reason.and_then(|text| text.lines().next()).unwrap_or("the response holds no token");
        return Err(Fault::needs_person(format!("signing in failed: {reason}"), format!("check `{auth}`")));
    };
    let lifetime = lifetime(&response).unwrap_or(ASSUMED_LIFETIME).min(LONGEST_LIFETIME);
    Ok(Temporary { credential: token.into(), lifetime })
}

/// Services give either the seconds that are left or the time of expiry, as a number or as text.
fn lifetime(response: &Value) -> Option<Duration> {
    let number = |name: &str| response[name].as_u64().or_else(|| response[name].as_str()?.parse().ok());
    let until_expiry = number("expires_on").map(|expiry| expiry.saturating_sub(unix_time()));
    number("expires_in").or(until_expiry).map(Duration::from_secs)
}

/// The present time, in seconds since 1970.
pub fn unix_time() -> u64 {
    chrono::Utc::now().timestamp().cast_unsigned()
}
