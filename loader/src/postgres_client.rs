//! The loader's way to PostgreSQL, with its URLs, TLS and deadlines, for what is not a Destination.

use blobsluice_config::{Destination, Resolver, Secret};
use blobsluice_model::Result;

use crate::destinations::Postgres;
use crate::sql::{Connector, Datum};
use crate::transactional::Access;

pub struct PostgresClient(Postgres);

impl PostgresClient {
    /// `flag` is where the URL came from, which messages name. It makes no connection.
    pub fn new(url: &Secret, flag: &'static str) -> Result<Self> {
        Ok(Self(Postgres::new(url, flag, &Destination::default(), &Resolver::trusting("."))?))
    }

    /// Gives the rows of a statement that has one column, of text. Each statement commits by itself, so a process that
    /// freezes holds no lock.
    pub async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<String>> {
        let parameters: Vec<_> = parameters.iter().copied().map(Datum::from).collect();
        // No other access comes without a transaction.
        let rows = self.0.connect(Access::Read).await?.query(sql, &parameters).await?;
        Ok(rows.into_iter().map(|mut row| row.text()).collect())
    }
}
