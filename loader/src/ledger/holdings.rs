//! The ledger's table `holdings`: how many rows of a keyed table still come from each file. Each merge adds to them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use blobsluice_model::load::Tally;

use super::write;
use crate::error::Result;
use crate::sql::{Datum, SqlSession, tallies};

/// The holdings of every file that has rows in the table.
pub async fn of_table(session: &mut SqlSession, table_id: &str) -> Result<Vec<Tally>> {
    let sql = format!(r#"{} and "rows" <> 0"#, select(session));
    session.connection.query(&sql, &[session.pipeline_name(), table_id.into()]).await.map(tallies)
}

/// The holdings of these values of `__file`.
pub async fn of_files(session: &mut SqlSession, table_id: &str, files: &[String]) -> Result<Vec<Tally>> {
    let sql = session.dialect.look_up(&select(session), "file", 3);
    let parameters = [session.pipeline_name(), table_id.into(), Datum::from_iter(files.iter().cloned())];
    session.connection.query(&sql, &parameters).await.map(tallies)
}

/// The rows that all files hold in the table.
pub async fn sum(session: &mut SqlSession, table_id: &str) -> Result<u64> {
    let sql = format!("select {} from {}", session.dialect.integer_sum(r#""rows""#), source(session));
    session.query_number(&sql, &[session.pipeline_name(), table_id.into()]).await
}

/// Adds or replaces holdings.
pub async fn put(session: &mut SqlSession, table_id: &str, holdings: Vec<Tally>) -> Result<()> {
    let row = |Tally { file, row_version, rows }| {
        vec![session.pipeline_name(), table_id.into(), file.into(), row_version.into(), rows.into()]
    };
    let rows = holdings.into_iter().map(row).collect();
    write::upsert(session, "holdings", &["pipeline", "id", "file", "version"], &["rows"], rows).await
}

/// How many rows each version of each file gains in a table, or loses if the number is negative.
pub type Gains = BTreeMap<(String, String), i64>;

/// Returns the files, each once. The caller holds the table's merge lock.
pub async fn add(session: &mut SqlSession, table_id: &str, gains: Gains) -> Result<Vec<String>> {
    let files = Vec::from_iter(BTreeSet::from_iter(gains.keys().map(|(file, _)| file.clone())));
    let held = of_files(session, table_id, &files).await?.into_iter();
    let held: HashMap<_, _> = held.map(|tally| ((tally.file, tally.row_version), tally.rows)).collect();
    let new = gains.into_iter().filter(|(_, gain)| *gain != 0).map(|(origin, gain)| {
        let rows = held.get(&origin).copied().unwrap_or(0).saturating_add_signed(gain);
        Tally { file: origin.0, row_version: origin.1, rows }
    });
    put(session, table_id, new.collect()).await?;
    Ok(files)
}

pub async fn clear(session: &mut SqlSession, table_id: &str) -> Result<()> {
    let sql = format!("delete from {} where pipeline = $1 and id = $2", session.ledger_table("holdings"));
    session.execute(&sql, &[session.pipeline_name(), table_id.into()]).await
}

/// A query for the file, version and rows of each holding. It takes the parameters of [`source`].
pub fn select(session: &SqlSession) -> String {
    format!(r#"select file, version, "rows" from {}"#, source(session))
}

/// What follows `from` in a query of one table's holdings. Its parameters are the pipeline and the table's id.
pub fn source(session: &SqlSession) -> String {
    format!("{} where pipeline = $1 and id = $2", session.ledger_table("holdings"))
}

/// The holdings that record more rows than were counted, each with the counted number in place of its own.
pub fn corrections(recorded: &[Tally], counted: &[Tally]) -> Vec<Tally> {
    let counted: HashMap<_, _> =
        counted.iter().map(|tally| ((&tally.file, &tally.row_version), tally.rows)).collect();
    let correct = |holding: &Tally| {
        let rows = counted.get(&(&holding.file, &holding.row_version)).copied().unwrap_or(0);
        (rows < holding.rows).then(|| Tally { rows, ..holding.clone() })
    };
    recorded.iter().filter_map(correct).collect()
}
