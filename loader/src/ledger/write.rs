//! Writes any number of rows to one of the ledger's tables, in as many statements as it takes.

use crate::error::Result;
use crate::sql::{Datum, Insert, Row, SqlSession};

/// Keeps a statement within the 32,766 parameters that SQLite takes, which is the lowest such limit.
const ROWS_PER_STATEMENT: usize = 1000;
/// Keeps a statement within a packet of 1 MiB, even if all its text has to be escaped.
const TEXT_BYTES_PER_STATEMENT: usize = 400 << 10;

pub async fn insert(
    session: &mut SqlSession,
    table: &str,
    columns: &[&str],
    rows: Vec<Vec<Datum>>,
) -> Result<()> {
    let table = session.ledger_table(table);
    for rows in chunks(rows) {
        let statement = session.dialect.insert(Insert { table: &table, columns, rows });
        session.execute(&statement.sql, &statement.parameters).await?;
    }
    Ok(())
}

/// Each row has the values of `key`, which is the primary key, and then those of `others`.
pub async fn upsert(
    session: &mut SqlSession,
    table: &str,
    key: &[&str],
    others: &[&str],
    rows: Vec<Vec<Datum>>,
) -> Result<()> {
    let table = session.ledger_table(table);
    let columns = [key, others].concat();
    for rows in chunks(rows) {
        let statement = session.dialect.upsert(Insert { table: &table, columns: &columns, rows }, key);
        session.execute(&statement.sql, &statement.parameters).await?;
    }
    Ok(())
}

/// Locks the rows whose primary `key` has these values, making those that are missing, and returns their `selected`
/// columns.
pub async fn insert_and_lock(
    session: &mut SqlSession,
    table: &str,
    key: &[&str],
    selected: &[&str],
    rows: Vec<Vec<Datum>>,
) -> Result<Vec<Row>> {
    let table = session.ledger_table(table);
    let mut locked = Vec::new();
    for rows in chunks(rows) {
        let statements =
            session.dialect.insert_and_lock(Insert { table: &table, columns: key, rows }, selected);
        locked.extend(session.execute_all(statements).await?);
    }
    Ok(locked)
}

fn chunks(rows: Vec<Vec<Datum>>) -> Vec<Vec<Vec<Datum>>> {
    let (mut chunks, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for row in rows {
        let row_bytes: usize =
            row.iter().map(|datum| if let Datum::Text(text) = datum { text.len() } else { 0 }).sum();
        bytes += row_bytes;
        match chunks.last_mut() {
            Some(chunk) if chunk.len() < ROWS_PER_STATEMENT && bytes <= TEXT_BYTES_PER_STATEMENT => {
                chunk.push(row)
            }
            _ => {
                chunks.push(vec![row]);
                bytes = row_bytes;
            }
        }
    }
    chunks
}
