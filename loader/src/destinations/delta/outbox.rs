//! The ledger's table `outbox`: each table's changes, numbered from 1 under its ownership marker.
//!
//! A table's last change stays even once it is published, since its number says how far the ledger has come.

use blobsluice_model::Fault;
use serde::Deserialize;

use super::change::Change;
use super::log::properties::require_known_format;
use super::pending;
use crate::error::Result;
use crate::sql::SqlSession;
use crate::sql::names::ledger_table;

/// The most changes that go into one version.
const PAGE: u32 = 100;

#[derive(Default)]
pub struct Backlog {
    /// The number of the table's last change, or 0.
    pub last: u64,
    /// The first of the changes that the table lacks, with their numbers.
    pub changes: Vec<(u64, Change)>,
}

/// The caller is making a table, taking one over or migrating the ledger.
pub async fn create_if_missing(ledger: &mut SqlSession) -> Result<()> {
    let outbox = "marker text, number bigint, change text not null, primary key (marker, number)";
    for (name, columns) in [("outbox", outbox), (pending::TABLE, pending::COLUMNS)] {
        if !ledger.connection.exists(&ledger_table(name)).await? {
            ledger.execute(&format!("create table {} ({columns})", ledger.ledger_table(name)), &[]).await?;
        }
    }
    Ok(())
}

async fn exists(ledger: &mut SqlSession) -> Result<bool> {
    ledger.connection.exists(&ledger_table("outbox")).await
}

pub async fn backlog(ledger: &mut SqlSession, marker: &str, published: u64) -> Result<Backlog> {
    if !exists(ledger).await? {
        return Ok(Backlog::default());
    }
    let last = last_number(ledger, marker).await?;
    let mut changes = Vec::new();
    if last > published {
        let sql = format!(
            "select number, change from {} where marker = $1 and number > $2 order by number limit {PAGE}",
            ledger.ledger_table("outbox")
        );
        for mut row in ledger.connection.query(&sql, &[marker.into(), published.into()]).await? {
            changes.push((row.number(), parse(&row.text())?));
        }
    }
    Ok(Backlog { last, changes })
}

pub async fn last_number(ledger: &mut SqlSession, marker: &str) -> Result<u64> {
    let sql = format!("select max(number) from {} where marker = $1", ledger.ledger_table("outbox"));
    ledger.query_number(&sql, &[marker.into()]).await
}

/// The id, marker and last number of each of the pipeline's tables.
pub async fn last_numbers(ledger: &mut SqlSession) -> Result<Vec<(String, String, u64)>> {
    if !exists(ledger).await? {
        return Ok(Vec::new());
    }
    let sql = format!(
        "select id, mark, (select max(number) from {} where marker = mark) from {} where pipeline = $1 and mark <> ''",
        ledger.ledger_table("outbox"),
        ledger.ledger_table("tables")
    );
    let rows = ledger.connection.query(&sql, &[ledger.pipeline_name()]).await?;
    Ok(rows.into_iter().map(|mut row| (row.text(), row.text(), row.number())).collect())
}

/// Adds a change, and removes those up to `done`. The caller holds the outbox's lock for this marker.
pub async fn add(
    ledger: &mut SqlSession,
    marker: &str,
    number: u64,
    change: &Change,
    done: u64,
) -> Result<()> {
    let outbox = ledger.ledger_table("outbox");
    let change = serde_json::to_string(change).map_err(Fault::bug)?;
    let insert = format!("insert into {outbox} (marker, number, change) values ($1, $2, $3)");
    ledger.execute(&insert, &[marker.into(), number.into(), change.into()]).await?;
    let delete = format!("delete from {outbox} where marker = $1 and number <= $2");
    ledger.execute(&delete, &[marker.into(), done.into()]).await
}

/// Removes the changes of dropped tables. One that comes back is then known to be apart from the ledger.
pub async fn forget_dropped_tables(ledger: &mut SqlSession) -> Result<()> {
    if !exists(ledger).await? {
        return Ok(());
    }
    for name in ["outbox", pending::TABLE] {
        let (table, tables) = (ledger.ledger_table(name), ledger.ledger_table("tables"));
        ledger
            .execute(&format!("delete from {table} where marker not in (select mark from {tables})"), &[])
            .await?;
    }
    Ok(())
}

fn parse(text: &str) -> Result<Change> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }
    let damaged =
        |error| Fault::needs_person(format!("the ledger's outbox is damaged: {error}"), "restore the ledger");
    require_known_format(serde_json::from_str::<Versioned>(text).map_err(damaged)?.format)?;
    Ok(serde_json::from_str(text).map_err(damaged)?)
}
