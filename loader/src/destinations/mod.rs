//! The Destinations. Each is one folder here, and one arm of the match in [`open`].

mod common;
mod delta;
mod mysql;
mod postgres;
mod server;
mod sql_destination;
mod sqlite;
mod url;

use blobsluice_config::{DestinationKind, Pipeline, Resolver};
use blobsluice_model::{Fault, Result};
use secrecy::ExposeSecret;

use self::delta::DeltaDestination;
use self::mysql::MySql;
pub use self::postgres::Postgres;
use self::sql_destination::SqlDestination;
use self::sqlite::Sqlite;
use crate::sql::Connector;
use crate::transactional::TransactionalDestination;

/// Resolves the pipeline's `destination`. It makes no connection.
pub fn open(pipeline: &Pipeline, resolver: &Resolver) -> Result<Box<dyn TransactionalDestination>> {
    let url = url::resolve(pipeline, resolver)?;
    let url = url.expose_secret();
    let connector: Box<dyn Connector> = match url::kind(url)? {
        DestinationKind::Postgres => {
            let settings = &pipeline.destination;
            let url = settings.url.as_ref().ok_or_else(|| Fault::bug("PostgreSQL was opened with no URL"))?;
            Box::new(Postgres::new(url, url::URL_KEY, settings, resolver)?)
        }
        DestinationKind::MySql => Box::new(MySql::new(&pipeline.destination, resolver)?),
        DestinationKind::Sqlite => Box::new(Sqlite::new(url, url::URL_KEY, resolver)?),
        DestinationKind::Delta => return Ok(Box::new(DeltaDestination::new(url, pipeline, resolver)?)),
    };
    Ok(Box::new(SqlDestination::new(connector, &pipeline.name)))
}
