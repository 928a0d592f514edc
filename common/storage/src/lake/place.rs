//! Finds where a Delta Destination lies, and the settings that reach it.

use std::path::PathBuf;

use blobsluice_config::{AzureSource, Destination, LakeUrl, Resolver, S3Source, Source, environment};
use blobsluice_model::{Fault, Result};

/// A `path` is empty or ends in `/`.
pub enum Place {
    Folder(PathBuf),
    Azure { source: Box<AzureSource>, container: String, path: String },
    S3 { source: Box<S3Source>, path: String },
}

impl Place {
    pub fn of(url: &str, destination: &Destination, resolver: &Resolver) -> Result<Self> {
        let url = LakeUrl::parse(url).map_err(|mistake| mistake.under("destination"))?;
        let source = match &destination.storage {
            Some(storage) => Some(storage.source(&url).map_err(|it| it.under("destination.storage"))?),
            None => source_in_environment(&url, resolver)?,
        };
        match (url, source) {
            (LakeUrl::Folder(path), _) => resolver.data_path(&path, "destination.url").map(Self::Folder),
            (LakeUrl::Azure { container, path }, Some(Source::Azure(source))) => {
                Ok(Self::Azure { source, container, path })
            }
            (LakeUrl::S3 { path, .. }, Some(Source::S3(source))) => Ok(Self::S3 { source, path }),
            _ => Err(Fault::bug("the Destination's storage does not fit its URL")),
        }
    }
}

/// `None` for a local folder.
pub fn source_in_environment(url: &LakeUrl, resolver: &Resolver) -> Result<Option<Source>> {
    let (source, needed) = match url {
        LakeUrl::Folder(_) => return Ok(None),
        LakeUrl::Azure { container, .. } => (environment::azure_source(container), "Azure credentials"),
        LakeUrl::S3 { bucket, .. } => {
            let source = Some(environment::s3_source(bucket));
            (source.filter(|it| !it["region"].is_null() || !it["endpoint"].is_null()), "AWS region")
        }
    };
    // The variables are the node's own, and no pipeline that came over the network may use them unasked.
    resolver.ambient_identity("destination.url").map_err(|fault| {
        fault.with_remedy("add `destination.storage`, or start the node with `--allow-identity`")
    })?;
    let source = source.ok_or_else(|| {
        let is_azure = matches!(url, LakeUrl::Azure { .. });
        let variable = if is_azure { "AZURE_STORAGE_CONNECTION_STRING" } else { "AWS_REGION" };
        Fault::needs_person(
            format!("the Destination has no `storage`, and the environment holds no {needed}"),
            format!("add `destination.storage`, or set {variable}"),
        )
    })?;
    serde_json::from_value(source).map(Some).map_err(|_| Fault::bug("the environment gives no valid source"))
}
