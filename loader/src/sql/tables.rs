//! The tables that hold the files' rows.

use std::collections::HashMap;

use async_trait::async_trait;
use blobsluice_model::Result;
use blobsluice_model::batch::{self, Batch};
use blobsluice_model::load::{NewRows, Tally};
use blobsluice_model::names::shortened;
use blobsluice_model::table::{Capacity, Table, TableName};

use super::columns::{self, Common, STAGING};
use super::rows::{self, stage_of};
use super::{Alteration, Datum, LEDGER_SCHEMA, Row, SqlSession, quoted};
use crate::store::{Destination, Found, Rows, TableRecord};

pub fn tallies(rows: Vec<Row>) -> Vec<Tally> {
    rows.into_iter()
        .map(|mut row| Tally { file: row.text(), row_version: row.text(), rows: row.number() })
        .collect()
}

/// Those of the holdings that count more rows than `found` does, each with the number found.
fn overcounted(holdings: Vec<Tally>, found: &[Tally]) -> Vec<(Tally, u64)> {
    let found: HashMap<_, _> = found.iter().map(|it| ((&*it.file, &*it.row_version), it.rows)).collect();
    let compared = holdings.into_iter().map(|held| {
        let rows = found.get(&(&*held.file, &*held.row_version)).copied().unwrap_or(0);
        (held, rows)
    });
    compared.filter(|(held, rows)| held.rows > *rows).collect()
}

impl SqlSession {
    async fn has_row(&mut self, table: &Table, test: &str) -> Result<bool> {
        let sql = format!("select '' from {} where {test} limit 1", self.dialect.place(&table.name));
        Ok(!self.connection.query(&sql, &[]).await?.is_empty())
    }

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

    fn capacity(&self) -> Capacity {
        self.dialect.capacity()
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
        let found: HashMap<_, _> = found.into_iter().collect();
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

    async fn is_beyond_float(&mut self, table: &Table, position: usize) -> Result<bool> {
        self.has_row(table, &self.dialect.beyond_float(&quoted(&table.columns[position].name))).await
    }

    async fn filled_user_columns(&mut self, record: &TableRecord) -> Result<Vec<String>> {
        let (table, mut filled) = (&record.table, Vec::new());
        let ours = columns::all(table);
        for name in self.connection.stored_columns(&table.name).await? {
            if ours.iter().all(|(own, _)| *own != name)
                && self.has_row(table, &format!("{} is not null", quoted(&name))).await?
            {
                filled.push(name);
            }
        }
        Ok(filled)
    }

    async fn grow_table(&mut self, from: &Table, to: &TableRecord) -> Result<()> {
        self.connection.alter(from, to, Alteration::Grow).await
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

    async fn recount(&mut self, table: &Table, files: &[String]) -> Result<()> {
        let (place, ledger) = (self.dialect.place(&table.name), self.ledger("holdings"));
        let (id, files) = (Datum::from(table.key.id()), Datum::from_iter(files.iter().cloned()));
        let sql = format!(
            "select file, version, rows from {ledger} where pipeline = $1 and id = $2 and file {}",
            self.dialect.among(3)
        );
        let holdings = tallies(self.connection.query(&sql, &[self.own(), id.clone(), files.clone()]).await?);
        // No index leads to a file's rows, so the table is read only if the staged keys leave some unexplained.
        let staged = tallies(self.connection.query(&rows::tally_of_staged_keys(&place, table), &[]).await?);
        if overcounted(holdings.clone(), &staged).is_empty() {
            return Ok(());
        }
        let sql = rows::tally(table, "t", &format!("{place} t where __file {}", self.dialect.among(1)));
        let found = tallies(self.connection.query(&sql, &[files]).await?);
        let sql = format!(
            "update {ledger} set rows = $5 where pipeline = $1 and id = $2 and file = $3 and version = $4"
        );
        for (held, rows) in overcounted(holdings, &found) {
            let parameters = [self.own(), id.clone(), held.file.into(), held.row_version.into(), rows.into()];
            self.execute(&sql, &parameters).await?;
        }
        Ok(())
    }

    async fn recast(&mut self, from: &Table, to: &TableRecord) -> Result<()> {
        self.clear(&to.table).await?;
        self.connection.alter(from, to, Alteration::Rebuild).await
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
