//! The tables that hold the files' rows.

use async_trait::async_trait;
use blobsluice_model::Result;
use blobsluice_model::batch::{self, Batch};
use blobsluice_model::load::{NewRows, Tally};
use blobsluice_model::names::shortened;
use blobsluice_model::table::{Table, TableName};

use super::columns::{self, Common, STAGING};
use super::rows::{self, stage_of};
use super::{LEDGER_SCHEMA, Row, SqlSession};
use crate::store::{Destination, Found, Rows, TableRecord};

pub fn tallies(rows: Vec<Row>) -> Vec<Tally> {
    rows.into_iter()
        .map(|mut row| Tally { file: row.text(), row_version: row.text(), rows: row.number() })
        .collect()
}

impl SqlSession {
    async fn clear_holdings(&mut self, table: &Table) -> Result<()> {
        let sql = format!("delete from {} where pipeline = $1 and id = $2", self.ledger("holdings"));
        self.execute(&sql, &[self.own(), table.key.id().into()]).await
    }
}

#[async_trait]
impl Destination for SqlSession {
    fn allowed_name(&self, name: &TableName) -> TableName {
        let is_reserved = name.schema.starts_with(LEDGER_SCHEMA) || self.dialect.is_reserved(&name.schema);
        // A suffix would not free a name that is reserved by its start.
        let schema =
            if is_reserved { shortened(&format!("files_{}", name.schema)) } else { name.schema.clone() };
        TableName { schema, name: name.name.clone() }
    }

    async fn lost(&mut self, mut records: Vec<TableRecord>) -> Result<Vec<TableRecord>> {
        if !records.is_empty() {
            let marks = self.connection.marks().await?;
            records.retain(|record| {
                !marks.contains(&(record.mark.clone(), self.dialect.place(&record.table.name)))
            });
        }
        Ok(records)
    }

    async fn find(&mut self, record: &TableRecord) -> Result<Found> {
        let Some(found) = self.connection.columns(record).await? else {
            return Ok(if self.connection.exists(&record.table.name).await? {
                Found::Foreign
            } else {
                Found::Nothing
            });
        };
        let found: std::collections::HashMap<_, _> = found.into_iter().collect();
        let change = columns::all(&record.table).into_iter().find_map(|(name, kind)| match found.get(name) {
            None => Some(format!("column {name} is gone")),
            Some(now) if now.eq_ignore_ascii_case(self.dialect.type_name(kind)) => None,
            Some(now) => Some(format!("column {name} is {now}, not {kind}")),
        });
        Ok(Found::Ours(change))
    }

    async fn create_table(&mut self, record: &TableRecord) -> Result<()> {
        let table = &record.table;
        self.clear_holdings(table).await?;
        self.connection.create_schema(&table.name.schema).await?;
        let (place, columns) =
            (self.dialect.place(&table.name), columns::definitions(self.dialect, columns::all(table)));
        self.execute(&format!("create table {place} ({columns}, {})", columns::key_constraint(record)), &[])
            .await
    }

    async fn grow_table(&mut self, from: &Table, to: &TableRecord) -> Result<()> {
        self.connection.alter(Some(from), to).await
    }

    async fn remove_rows(&mut self, table: &Table, rows: &[Rows]) -> Result<()> {
        self.delete(
            &format!("{} where", self.dialect.place(&table.name)),
            Vec::new(),
            ["__file", "__version"],
            rows,
        )
        .await
    }

    async fn clear(&mut self, table: &Table) -> Result<()> {
        self.clear_holdings(table).await?;
        self.execute(&format!("delete from {}", self.dialect.place(&table.name)), &[]).await
    }

    async fn stage(&mut self, table: &Table) -> Result<()> {
        let columns = columns::definitions(self.dialect, columns::all(table).into_iter().chain(STAGING));
        for statement in self.dialect.create_temporary(&stage_of(table), &columns) {
            self.execute(&statement, &[]).await?;
        }
        self.staged.insert(table.key.id());
        Ok(())
    }

    async fn append(&mut self, table: &Table, file: &str, rows: &NewRows, batch: &Batch) -> Result<()> {
        self.batches += 1;
        let is_staged = !self.staged.is_empty() && self.staged.contains(&table.key.id());
        let common =
            Common { file, rows, loaded_at: self.started_at, order: is_staged.then_some(self.batches) };
        let place = if is_staged { stage_of(table) } else { self.dialect.place(&table.name) };
        self.connection.insert(&place, &columns::feeds(table, batch, &common)?, batch::row_count(batch)).await
    }

    async fn merge(&mut self, table: &Table) -> Result<()> {
        let place = self.dialect.place(&table.name);
        if table.is_keyed() {
            self.execute(&format!("analyze {}", stage_of(table)), &[]).await?;
            self.execute(
                &rows::count_holdings(&place, &self.ledger("holdings"), table),
                &[self.own(), table.key.id().into()],
            )
            .await?;
        }
        for statement in rows::merge(&place, table) {
            self.execute(&statement, &[]).await?;
        }
        Ok(())
    }

    async fn recast(&mut self, to: &TableRecord) -> Result<()> {
        self.clear(&to.table).await?;
        self.connection.alter(None, to).await
    }

    async fn mismatches(&mut self, table: &Table) -> Result<Vec<Tally>> {
        self.connection
            .query(&rows::mismatches(&self.dialect.place(&table.name), table), &[])
            .await
            .map(tallies)
    }

    async fn tally(&mut self, table: &Table) -> Result<Vec<Tally>> {
        self.connection
            .query(&rows::tally(table, "t", &format!("{} t", self.dialect.place(&table.name))), &[])
            .await
            .map(tallies)
    }
}
