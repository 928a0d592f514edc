//! The ledger's table `pending_changes`. A reader that finds a file in `changes` must find its rows too, so they wait here
//! until the outbox's change of the same number has been published.

use blobsluice_model::table::TableName;

use crate::error::Result;
use crate::ledger::json::{from_json, to_json};
use crate::ledger::{changes, write};
use crate::sql::SqlSession;
use crate::sql::names::ledger_table;
use crate::transactional::{FileCounts, Sequenced};

pub const TABLE: &str = "pending_changes";
pub const COLUMNS: &str =
    "marker text, number bigint, part bigint, files text not null, primary key (marker, number, part)";
const FILES_PER_PART: usize = 1000;
const PUBLISHED: &str = "marker = $1 and number <= $2";

pub async fn add(ledger: &mut SqlSession, marker: &str, number: u64, counts: FileCounts) -> Result<()> {
    let counts = Vec::from_iter(counts);
    let row = |(files, part): (_, u64)| Ok(vec![marker.into(), number.into(), part.into(), to_json(&files)?]);
    let rows = counts.chunks(FILES_PER_PART).zip(0..).map(row).collect::<Result<_>>()?;
    write::insert(ledger, TABLE, &["marker", "number", "part", "files"], rows).await
}

/// Whether some wait for no more than the change with the number `published`.
pub async fn are_due(ledger: &mut SqlSession, marker: &str, published: u64) -> Result<bool> {
    if !ledger.connection.exists(&ledger_table(TABLE)).await? {
        return Ok(false);
    }
    let sql = format!("select '' from {} where {PUBLISHED} limit 1", ledger.ledger_table(TABLE));
    Ok(!ledger.connection.query(&sql, &[marker.into(), published.into()]).await?.is_empty())
}

/// The latest count of each file that waits.
pub async fn all(ledger: &mut SqlSession, marker: &str) -> Result<FileCounts> {
    read(ledger, marker, i64::MAX.cast_unsigned()).await
}

/// Has the commit move those that are due to `changes`.
pub async fn release(ledger: &mut SqlSession, table: &TableName, marker: &str, published: u64) -> Result<()> {
    ledger.lock_sequence().await?;
    let counts = read(ledger, marker, published).await?;
    changes::note(ledger, &ledger.pipeline.clone(), table, counts);
    let sql = format!("delete from {} where {PUBLISHED}", ledger.ledger_table(TABLE));
    ledger.execute(&sql, &[marker.into(), published.into()]).await
}

async fn read(ledger: &mut SqlSession, marker: &str, last: u64) -> Result<FileCounts> {
    let mut counts = FileCounts::new();
    if are_due(ledger, marker, last).await? {
        let sql =
            format!("select files from {} where {PUBLISHED} order by number", ledger.ledger_table(TABLE));
        for mut row in ledger.connection.query(&sql, &[marker.into(), last.into()]).await? {
            counts.extend(from_json::<Vec<(String, u64)>>(&row.text())?);
        }
    }
    Ok(counts)
}
