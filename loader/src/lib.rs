//! Batches in, commits out. A loader writes a file's rows and its ledger entry in one transaction, after comparing
//! the entry's revision with the one that the decoder claimed.
//!
//! [`protocol`] is that protocol, written once against the traits in [`store`]. [`sql`] serves those traits for
//! any SQL database, through the little that [`postgres`] and [`sqlite`] do differently.

pub mod keys;
mod postgres;
mod protocol;
mod sql;
mod sqlite;
mod store;

use std::path::Path;

use blobsluice_config::{DestinationKind, Pipeline, Resolver};
use blobsluice_model::{Fault, Result};
use secrecy::ExposeSecret;

pub use self::protocol::PipelineLoader;
use self::sql::Engine;

const URL_KEY: &str = "destination.url";

/// Resolves the Destination's URL. It makes no connection.
fn engine(pipeline: &Pipeline, resolver: &Resolver) -> Result<Box<dyn Engine>> {
    let settings = &pipeline.destination;
    let url = match &settings.url {
        Some(url) => resolver.secret_url(url, URL_KEY)?,
        None => format!("sqlite:{}.db", pipeline.name).into(),
    };
    let url = url.expose_secret();
    Ok(match DestinationKind::of_url(url) {
        Some(DestinationKind::Postgres) => Box::new(postgres::Postgres::new(url, settings, resolver)?),
        Some(DestinationKind::Sqlite) => {
            let path = &url["sqlite:".len()..];
            Box::new(sqlite::Sqlite::new(
                resolver.data_path(Path::new(path.strip_prefix("//").unwrap_or(path)), URL_KEY)?,
            ))
        }
        None => {
            return Err(Fault::needs_person(
                format!("`{URL_KEY}` names no known database"),
                DestinationKind::REMEDY,
            ));
        }
    })
}
