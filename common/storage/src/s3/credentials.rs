//! Gets AWS credentials in the one way that a source's `auth` names, and signs requests with them.

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{Resolver, S3Auth, Transfer};
use blobsluice_model::{Fault, Result};
use chrono::{DateTime, Utc};
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::HttpRequest;
use secrecy::ExposeSecret;

use crate::config_path::ConfigPath;
use crate::credential_cache::{CredentialCache, Temporary};
use crate::http::{Client, Request, Signer, urls, xml};

/// `auth.type: environment` needs all the variables of one of these sets. Without that, `object_store` would fall
/// back on the instance metadata service.
const VARIABLE_SETS: [&[&str]; 4] = [
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
];

/// How to reach the Security Token Service, which gives out temporary credentials.
pub struct Sts<'a> {
    pub region: &'a str,
    /// Used unless `auth` has an `sts_endpoint`.
    pub default_endpoint: &'a str,
    pub transfer: Transfer,
}

pub struct Credentials {
    /// The path of the `auth` map.
    auth: ConfigPath,
    method: Method,
}

enum Method {
    AccessKey(Arc<AwsCredential>),
    /// One of `object_store`'s providers.
    Provider(AwsCredentialProvider),
    /// `object_store` has no provider for this.
    AssumeRole(Box<AssumeRole>),
    Anonymous,
}

struct AssumeRole {
    sts: Client,
    request: Request,
    cache: CredentialCache<Arc<AwsCredential>>,
}

impl Credentials {
    /// Makes no request. `auth` is the path of `settings` in the pipeline file.
    pub fn new(settings: &S3Auth, auth: ConfigPath, sts: &Sts<'_>, resolver: &Resolver) -> Result<Self> {
        let secret = |secret, key| -> Result<String> {
            Ok(resolver.secret(secret, &auth.key(key))?.expose_secret().trim().to_owned())
        };
        let provider = |builder: AmazonS3Builder| -> Result<Method> {
            resolver.ambient_identity(&auth.to_string())?;
            // A provider can only be had from a store. The store itself is never used.
            let store = builder.with_region(sts.region).with_bucket_name("unused").build();
            let store =
                store.map_err(|error| Fault::needs_person(error.to_string(), "check the AWS_* variables"))?;
            Ok(Method::Provider(store.credentials().clone()))
        };
        let method = match settings {
            S3Auth::AccessKey { access_key_id, secret_access_key, session_token } => {
                Method::AccessKey(Arc::new(AwsCredential {
                    key_id: resolver.text(access_key_id, &auth.key("access_key_id"))?.trim().to_owned(),
                    secret_key: secret(secret_access_key, "secret_access_key")?,
                    token: session_token.as_ref().map(|token| secret(token, "session_token")).transpose()?,
                }))
            }
            S3Auth::AssumeRole { role_arn, external_id, using, sts_endpoint } => {
                let using = using.as_deref().unwrap_or(&S3Auth::Environment {});
                let credentials = Arc::new(Self::new(using, auth.child("using"), sts, resolver)?);
                let signer = AwsSigner { credentials, service: "sts", region: sts.region.to_owned() };
                let endpoint_key = auth.key("sts_endpoint");
                let endpoint = match sts_endpoint {
                    Some(endpoint) => urls::parse(&resolver.text(endpoint, &endpoint_key)?, &endpoint_key)?,
                    None => urls::parse(sts.default_endpoint, &endpoint_key)?,
                };
                let role_arn = resolver.text(role_arn, &auth.key("role_arn"))?;
                let external_id = external_id.as_ref().map(|id| secret(id, "external_id")).transpose()?;
                Method::AssumeRole(Box::new(AssumeRole {
                    sts: Client::new(&endpoint, endpoint_key, sts.transfer, None)?
                        .signed_by(Arc::new(signer)),
                    request: assume_role_request(endpoint.as_str(), &role_arn, external_id.as_deref()),
                    cache: CredentialCache::default(),
                }))
            }
            S3Auth::Environment {} => {
                check_environment(&auth)?;
                provider(AmazonS3Builder::from_env())?
            }
            S3Auth::InstanceProfile {} => provider(AmazonS3Builder::new())?,
            S3Auth::Anonymous {} => Method::Anonymous,
        };
        Ok(Self { auth, method })
    }

    pub fn is_anonymous(&self) -> bool {
        matches!(self.method, Method::Anonymous)
    }

    /// A credential that is valid now, or `None` for anonymous access.
    async fn current(&self) -> Result<Option<Arc<AwsCredential>>> {
        let credential = match &self.method {
            Method::AccessKey(credential) => credential.clone(),
            Method::Provider(provider) => {
                provider.get_credential().await.map_err(|error| self.unusable(&error.to_string()))?
            }
            Method::AssumeRole(role) => role.cache.get_or_fetch(self.assume(role)).await?,
            Method::Anonymous => return Ok(None),
        };
        let fits_in_header = |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic());
        if !fits_in_header(&credential.key_id) || !credential.token.as_deref().is_none_or(fits_in_header) {
            return Err(
                self.unusable("the key id or session token holds a space or a character that is not ASCII")
            );
        }
        Ok(Some(credential))
    }

    async fn assume(&self, role: &AssumeRole) -> Result<Temporary<Arc<AwsCredential>>> {
        let response = role.sts.send(&role.request).await?;
        let field = |name| {
            xml::first(&response.body, &format!("/Credentials/{name}")).ok_or_else(|| {
                let code = response.error_code();
                self.unusable(&format!(
                    "the role cannot be assumed with this `role_arn` and `external_id` ({code})"
                ))
            })
        };
        let credential = Arc::new(AwsCredential {
            key_id: field("AccessKeyId")?,
            secret_key: field("SecretAccessKey")?,
            token: Some(field("SessionToken")?),
        });
        let expiry = field("Expiration")?.parse::<DateTime<Utc>>().unwrap_or_default();
        Ok(Temporary { credential, lifetime: (expiry - Utc::now()).to_std().unwrap_or_default() })
    }

    fn unusable(&self, cause: &str) -> Fault {
        Fault::needs_person(
            format!("there are no usable AWS credentials: {cause}"),
            format!("check `{}`", self.auth),
        )
    }
}

fn assume_role_request(endpoint: &str, role_arn: &str, external_id: Option<&str>) -> Request {
    let mut form = vec![
        ("Action", "AssumeRole"),
        ("Version", "2011-06-15"),
        ("RoleArn", role_arn),
        ("RoleSessionName", "blobsluice"),
    ];
    if let Some(id) = external_id.filter(|id| !id.is_empty()) {
        form.push(("ExternalId", id));
    }
    Request::post_form(endpoint, &form)
}

fn check_environment(auth: &ConfigPath) -> Result<()> {
    let is_set = |name: &&str| std::env::var(name).is_ok_and(|value| !value.is_empty());
    if VARIABLE_SETS.iter().any(|set| set.iter().all(is_set)) {
        return Ok(());
    }
    Err(Fault::needs_person(
        "the environment holds no AWS credentials",
        format!(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or change `{auth}`; on EC2, use \
             `type: instance_profile`"
        ),
    ))
}

/// Signs requests to one service in one region, with Signature Version 4.
#[derive(Clone)]
pub struct AwsSigner {
    pub credentials: Arc<Credentials>,
    pub service: &'static str,
    pub region: String,
}

#[async_trait]
impl Signer for AwsSigner {
    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        let Some(credential) = self.credentials.current().await? else { return Ok(()) };
        AwsAuthorizer::new(&credential, self.service, &self.region)
            .try_authorize(request, None)
            .map_err(Fault::bug)
    }
}
