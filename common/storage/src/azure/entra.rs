//! Access tokens from Entra ID, by the one means that the source names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use blobsluice_config::{AzureAuth, AzureSource, Resolver, Template};
use blobsluice_model::{Fault, Result};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::certificate::Certificate;
use crate::http::{Call, Http, Leased, base_of, parse_url, plain_name};
use crate::store::Place;

const RESOURCE: &str = "https://storage.azure.com";
const USUAL_AUTHORITY: &str = "https://login.microsoftonline.com";
/// Reached only under `auth.type: managed_identity`, and only where IDENTITY_ENDPOINT is not set.
const INSTANCE_METADATA: &str = "http://169.254.169.254/metadata/identity/oauth2/token";

pub struct Entra {
    key: String,
    means: Means,
    token: Leased<SecretString>,
}

enum Means {
    Application { http: Http, url: String, client_id: String, proof: Proof },
    Managed { http: Http, call: Call },
    Cli,
}

enum Proof {
    Secret(SecretString),
    Certificate(Box<Certificate>),
    /// Kubernetes rewrites it before it expires.
    TokenFile(PathBuf),
}

impl Entra {
    pub fn new(source: &AzureSource, place: &Place, resolver: &Resolver) -> Result<Self> {
        let key = place.key("auth");
        let name = |template: &Template, what: &str| plain_name(resolver, template, &format!("{key}.{what}"));
        let variable = |name: &str| {
            std::env::var(name).map_err(|_| {
                Fault::needs_person(format!("{name} is not set"), format!("set it, or its key in `{key}`"))
            })
        };
        let application = |tenant: String, client_id, proof, usual_authority: String| {
            let authority_key = place.key("authority_host");
            let authority = source
                .authority_host
                .as_ref()
                .map_or(Ok(usual_authority), |it| resolver.text(it, &authority_key))?;
            let authority = parse_url(
                &if authority.contains("://") { authority } else { format!("https://{authority}") },
                &authority_key,
            )?;
            let http = Http::new(&authority, authority_key, source.transfer(), None)?;
            Ok::<_, Fault>(Means::Application {
                http,
                url: format!("{}/{tenant}/oauth2/v2.0/token", base_of(&authority)),
                client_id,
                proof,
            })
        };
        let means = match &source.auth {
            AzureAuth::ClientSecret { tenant_id, client_id, secret } => {
                let proof = Proof::Secret(resolver.secret(secret, &format!("{key}.secret"))?);
                application(
                    name(tenant_id, "tenant_id")?,
                    name(client_id, "client_id")?,
                    proof,
                    USUAL_AUTHORITY.to_owned(),
                )?
            }
            AzureAuth::ClientCertificate { tenant_id, client_id, certificate, private_key, passphrase } => {
                let proof = Proof::Certificate(
                    Certificate::new(certificate, private_key.as_ref(), passphrase.as_ref(), &key, resolver)?
                        .into(),
                );
                application(
                    name(tenant_id, "tenant_id")?,
                    name(client_id, "client_id")?,
                    proof,
                    USUAL_AUTHORITY.to_owned(),
                )?
            }
            AzureAuth::WorkloadIdentity { tenant_id, client_id, token_file } => {
                resolver.ambient_identity(&key)?;
                let file = match token_file {
                    Some(path) => resolver.secret_file(Path::new(&resolver.text(path, &key)?), &key)?,
                    None => variable("AZURE_FEDERATED_TOKEN_FILE")?.into(),
                };
                application(
                    tenant_id
                        .as_ref()
                        .map_or_else(|| variable("AZURE_TENANT_ID"), |it| name(it, "tenant_id"))?,
                    client_id
                        .as_ref()
                        .map_or_else(|| variable("AZURE_CLIENT_ID"), |it| name(it, "client_id"))?,
                    Proof::TokenFile(file),
                    variable("AZURE_AUTHORITY_HOST").unwrap_or_else(|_| USUAL_AUTHORITY.to_owned()),
                )?
            }
            AzureAuth::ManagedIdentity { client_id } => {
                resolver.ambient_identity(&key)?;
                let client_id =
                    client_id.as_ref().map(|it| name(it, "client_id")).transpose()?.unwrap_or_default();
                let (url, version, header) = match variable("IDENTITY_ENDPOINT") {
                    Ok(url) => (url, "2019-08-01", ("x-identity-header", variable("IDENTITY_HEADER")?)),
                    Err(_) => (INSTANCE_METADATA.to_owned(), "2018-02-01", ("metadata", "true".to_owned())),
                };
                let call = Call::get(
                    &url,
                    &[("api-version", version), ("resource", RESOURCE), ("client_id", &client_id)],
                )
                .with(header.0, header.1);
                Means::Managed {
                    http: Http::new(
                        &parse_url(&url, "IDENTITY_ENDPOINT")?,
                        key.clone(),
                        source.transfer(),
                        None,
                    )?,
                    call,
                }
            }
            AzureAuth::AzureCli {} => resolver.ambient_identity(&key).map(|()| Means::Cli)?,
            _ => return Err(Fault::bug("this way of signing in has no token")),
        };
        Ok(Self { key, means, token: Leased::default() })
    }

    pub async fn token(&self) -> Result<SecretString> {
        self.token.get(self.fetch()).await
    }

    async fn fetch(&self) -> Result<(SecretString, Duration)> {
        let refused = |cause: String| Fault::needs_person(cause, format!("check `{}`", self.key));
        let body = match &self.means {
            Means::Application { http, url, client_id, proof } => {
                let (field, value) = match proof {
                    Proof::Secret(secret) => ("client_secret", secret.expose_secret().to_owned()),
                    Proof::Certificate(certificate) => {
                        ("client_assertion", certificate.assertion(client_id, url)?)
                    }
                    Proof::TokenFile(path) => {
                        let token = tokio::fs::read_to_string(path).await;
                        (
                            "client_assertion",
                            token
                                .map_err(|error| refused(format!("cannot read {}: {error}", path.display())))?
                                .trim()
                                .to_owned(),
                        )
                    }
                };
                let kind = if field == "client_secret" {
                    ""
                } else {
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
                };
                let scope = format!("{RESOURCE}/.default");
                let form = [
                    ("grant_type", "client_credentials"),
                    ("client_id", client_id),
                    ("scope", &scope),
                    ("client_assertion_type", kind),
                    (field, &value),
                ];
                http.send(&Call::post_form(url, &form)).await?.body.to_vec()
            }
            Means::Managed { http, call } => http.send(call).await?.body.to_vec(),
            Means::Cli => {
                let mut command = tokio::process::Command::new("az");
                command
                    .args(["account", "get-access-token", "--output", "json", "--resource", RESOURCE])
                    .kill_on_drop(true);
                let output =
                    command.output().await.map_err(|error| refused(format!("cannot run `az`: {error}")))?;
                if !output.status.success() {
                    return Err(Fault::needs_person(
                        format!("`az` says: {}", String::from_utf8_lossy(&output.stderr).trim()),
                        "run `az login`",
                    ));
                }
                output.stdout
            }
        };
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = reply["access_token"].as_str().or(reply["accessToken"].as_str());
        let Some(token) = token.filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic())) else {
            let why = reply["error_description"]
                .as_str()
                .or(reply["error"].as_str())
                .unwrap_or("the reply holds no token");
            return Err(refused(format!("signing in failed: {}", why.lines().next().unwrap_or_default())));
        };
        // Each service spells the expiry in its own way, and an old `az` in local time only.
        let number = |name| reply[name].as_u64().or_else(|| reply[name].as_str()?.parse().ok());
        let until = number("expires_on")
            .map(|end: u64| end.saturating_sub(chrono::Utc::now().timestamp().cast_unsigned()));
        Ok((token.into(), Duration::from_secs(number("expires_in").or(until).unwrap_or(300))))
    }
}
