//! The URL that names a pipeline's Destination. It can hold a password, so no message quotes it.

use blobsluice_config::{Destination, DestinationKind, Pipeline, Resolver};
use blobsluice_model::{Fault, Result};
use secrecy::{ExposeSecret, SecretString};

/// The URL's key in the pipeline file.
pub const URL_KEY: &str = "destination.url";
/// The key of the database that holds a Delta Destination's ledger.
pub const LEDGER_KEY: &str = "destination.ledger";

/// The URL with its references filled in, or the default one. It fails if the Destination's other keys do not fit.
pub fn resolve(pipeline: &Pipeline, resolver: &Resolver) -> Result<SecretString> {
    match &pipeline.destination.url {
        Some(url) => {
            let url = resolver.secret_url(url, URL_KEY)?;
            let kind = kind(url.expose_secret())?;
            pipeline.destination.check_with_url(url.expose_secret()).map_err(|it| it.under("destination"))?;
            if kind == DestinationKind::Delta && resolver.is_in_cluster() {
                let ledger = pipeline.destination.ledger.as_ref();
                let ledger = ledger.map(|ledger| resolver.secret_url(ledger, LEDGER_KEY)).transpose()?;
                Destination::check_shared_ledger(ledger.as_ref().map(ExposeSecret::expose_secret))?;
            }
            Ok(url)
        }
        None => Ok(format!("sqlite:{}.db", pipeline.name).into()),
    }
}

pub fn kind(url: &str) -> Result<DestinationKind> {
    DestinationKind::of_url(url).ok_or_else(|| {
        Fault::needs_person(format!("`{URL_KEY}` names no known database"), DestinationKind::REMEDY)
    })
}

/// `key` is [`URL_KEY`], [`LEDGER_KEY`] or a flag.
pub fn unreachable_destination(cause: impl std::fmt::Display, key: &str) -> Fault {
    let what = match key {
        URL_KEY => "the Destination".to_owned(),
        LEDGER_KEY => "the Destination's ledger".to_owned(),
        flag => format!("the database of `{flag}`"),
    };
    Fault::passing(format!("cannot reach {what}: {cause}")).with_remedy(format!("check `{key}`"))
}

/// Has a fault about the form of a URL, which names [`URL_KEY`], name the key that the URL came from.
pub fn naming(key: &str, fault: Fault) -> Fault {
    let rename = |text: &String| text.replace(&format!("`{URL_KEY}`"), &format!("`{key}`"));
    Fault { cause: rename(&fault.cause), remedy: fault.remedy.as_ref().map(rename), ..fault }
}
