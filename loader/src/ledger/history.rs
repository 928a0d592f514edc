//! The ledger's table `history`. Changes to tables are counted apart from other entries, so that frequent syncs do
//! not push them out.

use async_trait::async_trait;
use blobsluice_model::report::HistoryEntry;
use blobsluice_model::table::TableName;
use chrono::{DateTime, Utc};

use super::write;
use crate::error::Result;
use crate::sql::{Datum, Row, SqlSession};
use crate::transactional::History;

/// How many entries of each kind a pipeline keeps.
const ENTRIES_KEPT: u64 = 200;
/// Old entries are removed by about one write in so many, so that transactions seldom wait for one another to do it.
const WRITES_PER_PRUNING: u8 = 16;

const TABLE_CHANGES: &str = "pipeline = $1 and changed_table is not null";
const OTHER_ENTRIES: &str = "pipeline = $1 and changed_table is null";

#[async_trait]
impl History for SqlSession {
    async fn add_history(&mut self, table: Option<&TableName>, text: &str) -> Result<()> {
        let row = vec![
            self.pipeline_name(),
            Datum::Number(Utc::now().timestamp_micros()),
            text.into(),
            table.map_or(Datum::Null, |name| name.to_string().into()),
        ];
        write::insert(self, "history", &["pipeline", "at", "text", "changed_table"], vec![row]).await?;
        if fastrand::u8(..WRITES_PER_PRUNING) == 0 {
            prune(self, if table.is_some() { TABLE_CHANGES } else { OTHER_ENTRIES }).await?;
        }
        Ok(())
    }

    async fn history(&mut self, limit: u32) -> Result<Vec<HistoryEntry>> {
        let history = self.ledger_table("history");
        let latest = |kind| {
            format!(
                "select at, text, changed_table from {history} where {kind} order by at desc limit {limit}"
            )
        };
        let sql = format!(
            "select * from ({}) changes union all select * from ({}) others order by at desc",
            latest(TABLE_CHANGES),
            latest(OTHER_ENTRIES)
        );
        let read = |mut row: Row| HistoryEntry {
            at: DateTime::from_timestamp_micros(row.number().cast_signed()).unwrap_or_default(),
            text: row.text(),
            table: row.text(),
        };
        Ok(self.connection.query(&sql, &[self.pipeline_name()]).await?.into_iter().map(read).collect())
    }
}

/// Removes all but the newest of the entries that pass the test `kind`.
async fn prune(session: &mut SqlSession, kind: &str) -> Result<()> {
    let entries = format!("from {} where {kind}", session.ledger_table("history"));
    let newest_to_go = format!("select at {entries} order by at desc limit 1 offset {ENTRIES_KEPT}");
    // Some databases let a DELETE read its own table only through a derived table.
    let sql = format!("delete {entries} and at <= (select at from ({newest_to_go}) cutoff)");
    session.execute(&sql, &[session.pipeline_name()]).await
}
