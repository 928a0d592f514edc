//! Counts rows by their file and version.

use blobsluice_model::load::Tally;
use blobsluice_model::table::Table;

use crate::error::Result;
use crate::sql::{Datum, SqlSession, tallies};

/// `from` is all that follows that word in the query, and `alias` names the item in it whose rows are counted.
pub async fn count_rows(
    session: &mut SqlSession,
    table: &Table,
    alias: &str,
    from: &str,
    parameters: &[Datum],
) -> Result<Vec<Tally>> {
    let sql = if table.layout.version {
        format!("select {alias}.__file, {alias}.__version, count(*) from {from} group by 1, 2")
    } else {
        format!("select {alias}.__file, '', count(*) from {from} group by 1")
    };
    session.connection.query(&sql, parameters).await.map(tallies)
}
