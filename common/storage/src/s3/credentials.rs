//! AWS credentials, by the one means that the source names, and signatures made with them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_config::{Resolver, S3Auth, Transfer};
use blobsluice_model::{Fault, Result};
use chrono::{DateTime, Utc};
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredential, AwsCredentialProvider};
use object_store::client::HttpRequest;
use secrecy::{ExposeSecret, SecretString};

use crate::http::{Call, Http, Leased, Signer, parse_url, xml};

/// With none of these sets, `object_store` would fall back on the instance metadata address.
const COMPLETE_SETS: [&[&str]; 4] = [
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
];

pub struct Credentials {
    /// Their place in the pipeline file.
    key: String,
    means: Means,
}

enum Means {
    Fixed(Arc<AwsCredential>),
    Provided(AwsCredentialProvider),
    Role { sts: Box<Http>, call: Box<Call>, held: Leased<Arc<AwsCredential>> },
    Anonymous,
}

impl Credentials {
    pub fn new(
        auth: &S3Auth,
        key: &str,
        (region, usual_sts): (&str, &str),
        transfer: Transfer,
        resolver: &Resolver,
    ) -> Result<Self> {
        let secret = |secret, name| {
            resolver
                .secret(secret, &format!("{key}.{name}"))
                .map(|it: SecretString| it.expose_secret().trim().to_owned())
        };
        let provided = |builder: AmazonS3Builder| {
            resolver.ambient_identity(key)?;
            let store = builder.with_region(region).with_bucket_name("unused").build();
            let store =
                store.map_err(|error| Fault::needs_person(error.to_string(), "check the AWS_* variables"))?;
            Ok::<_, Fault>(Means::Provided(store.credentials().clone()))
        };
        let means = match auth {
            S3Auth::AccessKey { access_key_id, secret_access_key, session_token } => {
                Means::Fixed(Arc::new(AwsCredential {
                    key_id: resolver.text(access_key_id, &format!("{key}.access_key_id"))?.trim().to_owned(),
                    secret_key: secret(secret_access_key, "secret_access_key")?,
                    token: session_token.as_ref().map(|token| secret(token, "session_token")).transpose()?,
                }))
            }
            S3Auth::AssumeRole { role_arn, external_id, using, sts_endpoint } => {
                let using = Self::new(
                    using.as_deref().unwrap_or(&S3Auth::Environment {}),
                    &format!("{key}.using"),
                    (region, usual_sts),
                    transfer,
                    resolver,
                )?;
                let sts_key = format!("{key}.sts_endpoint");
                let url = parse_url(
                    &sts_endpoint
                        .as_ref()
                        .map_or(Ok(usual_sts.to_owned()), |it| resolver.text(it, &sts_key))?,
                    &sts_key,
                )?;
                let role = resolver.text(role_arn, &format!("{key}.role_arn"))?;
                let external_id =
                    external_id.as_ref().map(|id| secret(id, "external_id")).transpose()?.unwrap_or_default();
                let form = [
                    ("Action", "AssumeRole"),
                    ("Version", "2011-06-15"),
                    ("RoleArn", &role),
                    ("RoleSessionName", "blobsluice"),
                    ("ExternalId", &external_id),
                ];
                let signature =
                    Signature { credentials: Arc::new(using), service: "sts", region: region.to_owned() };
                let sts = Http::new(&url, sts_key, transfer, None)?.signed_by(Arc::new(signature));
                Means::Role {
                    sts: sts.into(),
                    call: Call::post_form(url.as_str(), &form).into(),
                    held: Leased::default(),
                }
            }
            S3Auth::Environment {} => {
                let is_set = |name: &&str| std::env::var(name).is_ok_and(|value| !value.is_empty());
                if !COMPLETE_SETS.iter().any(|set| set.iter().all(is_set)) {
                    let remedy = format!(
                        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or change `{key}`; on EC2, its type is `instance_profile`"
                    );
                    return Err(Fault::needs_person("the environment holds no AWS credentials", remedy));
                }
                provided(AmazonS3Builder::from_env())?
            }
            S3Auth::InstanceProfile {} => provided(AmazonS3Builder::new())?,
            S3Auth::Anonymous {} => Means::Anonymous,
        };
        Ok(Self { key: key.to_owned(), means })
    }

    pub fn is_anonymous(&self) -> bool {
        matches!(self.means, Means::Anonymous)
    }

    async fn current(&self) -> Result<Option<Arc<AwsCredential>>> {
        let credential = match &self.means {
            Means::Fixed(credential) => credential.clone(),
            Means::Provided(provider) => {
                provider.get_credential().await.map_err(|error| self.refused(&error.to_string()))?
            }
            Means::Role { sts, call, held } => held.get(self.assume(sts, call)).await?,
            Means::Anonymous => return Ok(None),
        };
        // They go into headers.
        let is_plain = credential
            .token
            .iter()
            .chain([&credential.key_id])
            .all(|text| text.bytes().all(|byte| byte.is_ascii_graphic()));
        if is_plain {
            Ok(Some(credential))
        } else {
            Err(self.refused("they hold a space or an odd character"))
        }
    }

    async fn assume(&self, sts: &Http, call: &Call) -> Result<(Arc<AwsCredential>, Duration)> {
        let reply = sts.send(call).await?;
        let part = |name| {
            let found = xml::first(&reply.body, &format!("/Credentials/{name}"));
            found.ok_or_else(|| {
                self.refused(&format!(
                    "the role cannot be assumed with this `role_arn` and `external_id` ({})",
                    reply.code()
                ))
            })
        };
        let credential = AwsCredential {
            key_id: part("AccessKeyId")?,
            secret_key: part("SecretAccessKey")?,
            token: Some(part("SessionToken")?),
        };
        let expiry = part("Expiration")?.parse::<DateTime<Utc>>().unwrap_or_default();
        Ok((Arc::new(credential), (expiry - Utc::now()).to_std().unwrap_or_default()))
    }

    fn refused(&self, cause: &str) -> Fault {
        Fault::needs_person(
            format!("there are no usable AWS credentials: {cause}"),
            format!("check `{}`", self.key),
        )
    }
}

#[derive(Clone)]
pub struct Signature {
    pub credentials: Arc<Credentials>,
    pub service: &'static str,
    pub region: String,
}

#[async_trait]
impl Signer for Signature {
    async fn sign(&self, request: &mut HttpRequest) -> Result<()> {
        let Some(credential) = self.credentials.current().await? else { return Ok(()) };
        AwsAuthorizer::new(&credential, self.service, &self.region)
            .try_authorize(request, None)
            .map_err(Fault::bug)
    }
}
