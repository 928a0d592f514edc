//! Makes tables, changes their columns, and compares them with their records.

use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::names::shortened;
use blobsluice_model::table::{Capacity, Table, TableName};

use super::{missing_privileges, retype};
use crate::error::Result;
use crate::ledger::holdings;
use crate::sql::names::LEDGER_SCHEMA;
use crate::sql::{Alteration, MarkedTable, SqlSession, Wants, columns};
use crate::transactional::{Conversion, TableRecord, TableSchemas, TableState, TableUse, TableWrites};

#[async_trait]
impl TableSchemas for SqlSession {
    fn allowed_name(&self, name: &TableName) -> TableName {
        let is_reserved = name.schema.starts_with(LEDGER_SCHEMA) || self.dialect.is_reserved(&name.schema);
        // Names are reserved by how they start, so only a prefix frees one.
        let schema =
            if is_reserved { shortened(&format!("files_{}", name.schema)) } else { name.schema.clone() };
        TableName { schema, name: name.name.clone() }
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    async fn lost_tables(&mut self, mut records: Vec<TableRecord>) -> Result<Vec<TableRecord>> {
        if records.is_empty() {
            return Ok(records);
        }
        let marked = self.connection.marked_tables().await?;
        records.retain(|record| {
            let Some(marker) = record.marker.clone() else { return true };
            !marked.contains(&MarkedTable { sql_name: self.dialect.sql_name(&record.table.name), marker })
        });
        Ok(records)
    }

    async fn inspect(&mut self, record: &TableRecord) -> Result<TableState> {
        let table = &record.table;
        let types = match &record.marker {
            Some(marker) => self.connection.lock_columns(&table.name, marker).await?,
            None => None,
        };
        let Some(types) = types else {
            let exists = self.connection.exists(&table.name).await?;
            return Ok(if exists { TableState::Foreign } else { TableState::Missing });
        };
        let change = columns::all(table).into_iter().find_map(|(name, kind)| match types.get(name) {
            None => Some(format!("column {name} is gone")),
            Some(actual) if actual.eq_ignore_ascii_case(self.dialect.type_name(kind)) => None,
            Some(actual) => Some(format!("column {name} is {actual}, not {kind}")),
        });
        Ok(change.map_or(TableState::Intact, TableState::Altered))
    }

    async fn create_table(&mut self, record: &TableRecord) -> Result<()> {
        // A dropped table with the same id may have left holdings.
        holdings::clear(self, &record.table.key.id()).await?;
        self.connection.create_table(&record.table, record.required_marker()?).await
    }

    async fn grow_table(&mut self, from: &Table, to: &TableRecord) -> Result<()> {
        self.connection.alter_table(from, &to.table, to.required_marker()?, Alteration::Grow).await
    }

    async fn rebuild_table(&mut self, from: &Table, to: &TableRecord) -> Result<()> {
        if self.dialect.rebuilds_in_place() {
            self.clear(&to.table).await?;
        } else {
            holdings::clear(self, &to.table.key.id()).await?;
        }
        self.connection.alter_table(from, &to.table, to.required_marker()?, Alteration::Rebuild).await
    }

    async fn retype_table(
        &mut self,
        from: &Table,
        to: &TableRecord,
        mut conversions: Vec<Conversion>,
    ) -> Result<()> {
        for conversion in &mut conversions {
            retype::convert(self, from, conversion).await?;
        }
        let positions: Vec<_> = conversions.iter().map(|conversion| conversion.position).collect();
        retype::require_distinct_keys(self, from, &positions).await?;
        self.connection.alter_table(from, &to.table, to.required_marker()?, Alteration::Retype).await
    }

    async fn rename_table(&mut self, from: &TableRecord, to: Table) -> Result<TableRecord> {
        self.connection.rename_table(&from.table.name, &to.name).await?;
        Ok(TableRecord { table: to, ..from.clone() })
    }

    async fn drop_table(&mut self, record: &TableRecord) -> Result<()> {
        self.connection.drop_table(&record.table.name).await
    }

    async fn obstacles(&mut self, uses: &[(TableRecord, TableUse)]) -> Result<Vec<Fault>> {
        let wants = Wants {
            tables: uses.iter().map(|(record, table_use)| (record.table.name.clone(), *table_use)).collect(),
            temporary_tables: uses.iter().any(|(record, _)| record.table.is_keyed()),
        };
        Ok(Vec::from_iter(missing_privileges(self, wants).await?))
    }
}
