//! The `storage` of a Delta Destination: the keys of a source that say where a store is and how to sign in.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::lake_url::LakeUrl;
use crate::mistake::Mistake;
use crate::source::{AzureAuth, AzureSource, S3Auth, S3Source, Source, Ssh};
use crate::template::{Template, escape_references};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with `auth`")]
pub struct LakeStorage {
    /// It may be left out, since the URL tells.
    #[serde(rename = "type")]
    kind: Option<Cloud>,
    /// Azure's storage account. A connection string or a SAS URL names it by itself.
    account: Option<Template>,
    /// The region of an S3 bucket. It may be left out with an `endpoint`.
    region: Option<Template>,
    /// The URL of the blob service, or of an S3 store other than Amazon's.
    endpoint: Option<Template>,
    auth: LakeAuth,
    /// Entra ID's URL, for Azure's other clouds.
    authority_host: Option<Template>,
    /// Reach an Azure account through an SSH server.
    ssh: Option<Ssh>,
    /// Accept the charges for a Requester Pays bucket.
    #[serde(default)]
    requester_pays: bool,
    /// How long a connection may take to open. The default is 5s.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    connect_timeout: Option<Duration>,
    /// How long a request may go unanswered before it is made again. The default is 45s.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    read_timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Cloud {
    Azure,
    S3,
}

/// How to sign in, as for a source of the same cloud.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
enum LakeAuth {
    Azure(AzureAuth),
    S3(S3Auth),
}

impl LakeStorage {
    /// The source that reaches the URL's container or bucket. Keys in a mistake are relative to `storage`.
    pub fn source(&self, url: &LakeUrl) -> Result<Source, Mistake> {
        let template = |name: &str| Template::from(escape_references(name).as_str());
        let source = match url {
            LakeUrl::Folder(_) => {
                return Err(Mistake::new("", "a local folder needs no `storage`", "remove it"));
            }
            LakeUrl::Azure { container, .. } => Source::Azure(Box::new(self.azure(template(container))?)),
            LakeUrl::S3 { bucket, .. } => Source::S3(Box::new(self.s3(template(bucket))?)),
        };
        source.validate()?;
        Ok(source)
    }

    fn azure(&self, container: Template) -> Result<AzureSource, Mistake> {
        let of_s3 = [
            ("type", self.kind == Some(Cloud::S3)),
            ("region", self.region.is_some()),
            ("requester_pays", self.requester_pays),
        ];
        refuse_any(&of_s3, "S3", "an Azure container")?;
        let LakeAuth::Azure(auth) = &self.auth else {
            let cause = "this signs in to S3, and the URL names an Azure container";
            return Err(Mistake::new("auth", cause, "write it as for an Azure source"));
        };
        Ok(AzureSource {
            account: self.account.clone(),
            container: Some(container),
            containers: None,
            endpoint: self.endpoint.clone(),
            auth: auth.clone(),
            authority_host: self.authority_host.clone(),
            ssh: self.ssh.clone(),
            include: Vec::new(),
            blob_prefix: String::new(),
            blob_patterns: Vec::new(),
            modified_since: None,
            connect_timeout: self.connect_timeout,
            read_timeout: self.read_timeout,
            downloads: None,
            pgp: None,
        })
    }

    fn s3(&self, bucket: Template) -> Result<S3Source, Mistake> {
        let of_azure = [
            ("type", self.kind == Some(Cloud::Azure)),
            ("account", self.account.is_some()),
            ("authority_host", self.authority_host.is_some()),
            ("ssh", self.ssh.is_some()),
        ];
        refuse_any(&of_azure, "Azure", "an S3 bucket")?;
        let auth = match &self.auth {
            LakeAuth::S3(auth) => auth.clone(),
            // Both clouds write it alike.
            LakeAuth::Azure(AzureAuth::Anonymous {}) => S3Auth::Anonymous {},
            LakeAuth::Azure(_) => {
                let cause = "this signs in to Azure, and the URL names an S3 bucket";
                return Err(Mistake::new("auth", cause, "write it as for an S3 source"));
            }
        };
        Ok(S3Source {
            bucket,
            region: self.region.clone(),
            endpoint: self.endpoint.clone(),
            auth,
            requester_pays: self.requester_pays,
            blob_prefix: String::new(),
            blob_patterns: Vec::new(),
            modified_since: None,
            connect_timeout: self.connect_timeout,
            read_timeout: self.read_timeout,
            downloads: None,
            pgp: None,
        })
    }
}

/// Refuses the first of the other cloud's keys that is set.
fn refuse_any(keys: &[(&str, bool)], other_cloud: &str, place: &str) -> Result<(), Mistake> {
    let Some((key, _)) = keys.iter().find(|(_, is_set)| *is_set) else { return Ok(()) };
    let cause = format!("this is for {other_cloud}, and the URL names {place}");
    Err(Mistake::new(*key, cause, "remove it, or change `destination.url`"))
}
