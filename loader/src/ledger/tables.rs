//! The ledger's table `tables`. Its column `place` holds a table's name in SQL, `mark` its ownership marker or empty
//! text once it is dropped, and `shape` the [`Table`] as JSON.

use async_trait::async_trait;
use blobsluice_model::load::{TableQuery, Tally};
use blobsluice_model::table::{Capacity, Table, TableName};

use super::json::{from_json, to_json};
use super::{holdings, write};
use crate::error::Result;
use crate::sql::{Datum, Row, SqlSession};
use crate::transactional::{TableLedger, TableRecord};

/// The columns that make up a [`TableRecord`].
const RECORD: &str = "pipeline, mark, shape";

#[async_trait]
impl TableLedger for SqlSession {
    async fn tables(&mut self, query: &TableQuery) -> Result<Vec<TableRecord>> {
        let mut sql = format!("select {RECORD} from {} where pipeline = $1", self.ledger_table("tables"));
        let mut parameters = vec![self.pipeline_name()];
        if let TableQuery::Ids(ids) = query {
            sql += &format!(" and {}", self.dialect.in_list("id", 2));
            parameters.push(ids.iter().cloned().collect());
        }
        let rows = self.connection.query(&sql, &parameters).await?;
        rows.into_iter().map(|row| read_record(row, self.capacity)).collect()
    }

    async fn table_named(&mut self, name: &TableName) -> Result<Option<TableRecord>> {
        let sql =
            format!("select {RECORD} from {} where place = $1 and mark <> ''", self.ledger_table("tables"));
        let row = self.connection.query(&sql, &[place(self, name)]).await?.pop();
        row.map(|row| read_record(row, self.capacity)).transpose()
    }

    async fn put_table(&mut self, record: &TableRecord) -> Result<()> {
        let TableRecord { pipeline, table, marker } = record;
        let row = vec![
            pipeline.as_str().into(),
            table.key.id().into(),
            place(self, &table.name),
            marker.as_deref().unwrap_or_default().into(),
            to_json(table)?,
        ];
        write::upsert(self, "tables", &["pipeline", "id"], &["place", "mark", "shape"], vec![row]).await
    }

    async fn remove_table(&mut self, table_id: &str) -> Result<()> {
        holdings::clear(self, table_id).await?;
        let sql = format!("delete from {} where pipeline = $1 and id = $2", self.ledger_table("tables"));
        self.execute(&sql, &[self.pipeline_name(), table_id.into()]).await
    }

    async fn put_holdings(&mut self, table_id: &str, holdings: Vec<Tally>) -> Result<()> {
        holdings::put(self, table_id, holdings).await
    }

    async fn holdings_of(&mut self, table_id: &str, files: &[String]) -> Result<Vec<Tally>> {
        holdings::of_files(self, table_id, files).await
    }

    async fn increment_table_count(&mut self) -> Result<u64> {
        let statements = self.dialect.increment_table_count(&self.pipeline);
        Ok(self.execute_all(statements).await?.pop().map_or(0, |mut row| row.number()))
    }

    async fn holdings(&mut self, table_id: &str) -> Result<Vec<Tally>> {
        holdings::of_table(self, table_id).await
    }

    async fn held_rows(&mut self, table_id: &str) -> Result<u64> {
        holdings::sum(self, table_id).await
    }
}

fn place(session: &SqlSession, name: &TableName) -> Datum {
    format!("{}{}", session.place, session.dialect.sql_name(name)).into()
}

/// Reads the columns of [`RECORD`].
fn read_record(mut row: Row, capacity: Capacity) -> Result<TableRecord> {
    Ok(TableRecord {
        pipeline: row.text(),
        marker: Some(row.text()).filter(|marker| !marker.is_empty()),
        table: Table { capacity, ..from_json(&row.text())? },
    })
}
