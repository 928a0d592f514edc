//! Gets a token from the Azure CLI.
//!
//! `object_store` has a provider for this, which is not used. It reads the token's expiry as a local time, and so
//! refuses every token that expires in the hour that repeats when the clocks go back. It also blocks a thread of the
//! runtime while `az` runs, and cannot be cancelled.

use blobsluice_model::{Fault, Result};
use tokio::process::Command;

use super::token::{AccessToken, STORAGE_RESOURCE, parse_token_response};
use crate::config_path::ConfigPath;

/// `auth` is the path of the `auth` map.
pub async fn fetch_token(auth: &ConfigPath) -> Result<AccessToken> {
    let output = Command::new("az")
        .args(["account", "get-access-token", "--output", "json", "--resource", STORAGE_RESOURCE])
        .kill_on_drop(true)
        .output()
        .await
        .map_err(|error| {
            Fault::needs_person(
                format!("cannot run `az`: {error}"),
                format!("install the Azure CLI, or change `{auth}`"),
            )
        })?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(Fault::needs_person(format!("`az` says: {}", message.trim()), "run `az login`"));
    }
    parse_token_response(&output.stdout, auth)
}
