//! The URL that names a pipeline's Destination. It can hold a password, so no message quotes it.

use blobsluice_config::{DestinationKind, Pipeline, Resolver};
use blobsluice_model::{Fault, Result};
use secrecy::SecretString;

/// The URL's key in the pipeline file.
pub const URL_KEY: &str = "destination.url";

/// The URL with its references filled in, or the default one.
pub fn resolve(pipeline: &Pipeline, resolver: &Resolver) -> Result<SecretString> {
    match &pipeline.destination.url {
        Some(url) => resolver.secret_url(url, URL_KEY),
        None => Ok(format!("sqlite:{}.db", pipeline.name).into()),
    }
}

pub fn kind(url: &str) -> Result<DestinationKind> {
    DestinationKind::of_url(url).ok_or_else(|| {
        Fault::needs_person(format!("`{URL_KEY}` names no known database"), DestinationKind::REMEDY)
    })
}

pub fn unreachable_destination(cause: impl std::fmt::Display) -> Fault {
    Fault::passing(format!("cannot reach the Destination: {cause}")).with_remedy(format!("check `{URL_KEY}`"))
}
