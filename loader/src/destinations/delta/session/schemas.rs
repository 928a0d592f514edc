//! Makes tables, changes their columns, and compares them with their records.

use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::names::shortened;
use blobsluice_model::table::{Capacity, Table, TableName};
use futures::{StreamExt, TryStreamExt, stream};

use super::edit::Edit;
use super::open::DeltaSession;
use crate::destinations::delta::change::Start;
use crate::destinations::delta::copy::Copy;
use crate::destinations::delta::folder::{DATA, LOG};
use crate::destinations::delta::log::properties;
use crate::destinations::delta::table::DeltaTable;
use crate::destinations::delta::{heartbeat, leftovers, outbox};
use crate::error::Result;
use crate::ledger::holdings;
use crate::sql::Wants;
use crate::tables::missing_privileges;
use crate::transactional::{Conversion, TableRecord, TableSchemas, TableState, TableUse};

const LOGS_AT_ONCE: usize = 16;

#[async_trait]
impl TableSchemas for DeltaSession {
    fn allowed_name(&self, name: &TableName) -> TableName {
        // Names that start so are the ledger's and the log's.
        let free = |name: &str| {
            let is_reserved = [DATA, LOG].iter().any(|folder| name.starts_with(folder.trim_end_matches('/')));
            if is_reserved { shortened(&format!("files_{name}")) } else { name.to_owned() }
        };
        TableName { schema: free(&name.schema), name: free(&name.name) }
    }

    fn capacity(&self) -> Capacity {
        Capacity::Unbounded
    }

    async fn lost_tables(&mut self, records: Vec<TableRecord>) -> Result<Vec<TableRecord>> {
        let tables = &self.tables;
        let look = |record: TableRecord| async move {
            let snapshot = tables.get(&record.table.name).snapshot().await?;
            let marker = snapshot.as_deref().and_then(properties::marker);
            Result::<_>::Ok((marker.is_none() || marker != record.marker.as_deref()).then_some(record))
        };
        let unmarked: Vec<_> = stream::iter(records).map(look).buffered(LOGS_AT_ONCE).try_collect().await?;
        let mut lost = Vec::new();
        for record in unmarked.into_iter().flatten() {
            // Its first version may still be in the outbox.
            let (table, marker) = (self.tables.get(&record.table.name), record.marker.as_deref());
            if marker.is_none()
                || !table.catch_up(&mut self.ledger, marker.unwrap_or_default()).await?.state.is_ours()
            {
                lost.push(record);
            }
        }
        Ok(lost)
    }

    async fn inspect(&mut self, record: &TableRecord) -> Result<TableState> {
        let table = self.tables.get(&record.table.name);
        let view = table.catch_up(&mut self.ledger, record.marker.as_deref().unwrap_or_default()).await?;
        let state = view.state.clone();
        if state == TableState::Missing
            && heartbeat::during(&mut self.ledger, has_other_files(&table)).await??
        {
            return Ok(TableState::Foreign);
        }
        let is_own =
            record.pipeline == self.tables.pipeline && state != TableState::Foreign && !record.is_dropped();
        if is_own && self.access.commits() {
            if let Some(refusal) = view.refusal {
                return Err(refusal.into());
            }
            if state.is_ours() {
                table.folder.lake.require_put_if_absent(&table.folder.path(DATA)).await?;
            }
            self.edits.insert(record.table.name.clone(), Edit::new(table, record, view)?);
        }
        Ok(state)
    }

    async fn create_table(&mut self, record: &TableRecord) -> Result<()> {
        let edit = self.edit(&record.table)?;
        edit.change.start = Start::Created;
        let folder = &edit.table.folder;
        folder.lake.require_put_if_absent(&folder.path(DATA)).await?;
        outbox::create_if_missing(&mut self.ledger).await?;
        // A dropped table with the same id may have left holdings.
        holdings::clear(&mut self.ledger, &record.table.key.id()).await
    }

    async fn grow_table(&mut self, _from: &Table, to: &TableRecord) -> Result<()> {
        self.edit(&to.table)?.change.table = to.table.clone();
        // A value that its new type cannot hold must stop the change before it is in the outbox.
        self.work_in(&to.table).await?;
        Ok(())
    }

    async fn rebuild_table(&mut self, _from: &Table, to: &TableRecord) -> Result<()> {
        let change = &mut self.edit(&to.table)?.change;
        (change.start, change.table) = (Start::Rebuilt, to.table.clone());
        // A new ledger that takes its tables over has none yet.
        outbox::create_if_missing(&mut self.ledger).await?;
        holdings::clear(&mut self.ledger, &to.table.key.id()).await
    }

    async fn retype_table(
        &mut self,
        from: &Table,
        to: &TableRecord,
        conversions: Vec<Conversion>,
    ) -> Result<()> {
        self.copy_rows(Copy { from, to: &to.table, conversions, file_move: None }, Start::Rebuilt).await
    }

    /// No store renames a folder at once, so the rows are copied to a new table.
    async fn rename_table(&mut self, from: &TableRecord, to: Table) -> Result<TableRecord> {
        let record = TableRecord::new(&from.pipeline, to);
        self.inspect(&record).await?;
        let copy = Copy { from: &from.table, to: &record.table, conversions: Vec::new(), file_move: None };
        self.copy_rows(copy, Start::Created).await?;
        self.drop_table(from).await?;
        Ok(record)
    }

    async fn drop_table(&mut self, record: &TableRecord) -> Result<()> {
        leftovers::add(&mut self.ledger, record).await
    }

    async fn obstacles(&mut self, uses: &[(TableRecord, TableUse)]) -> Result<Vec<Fault>> {
        let wants = Wants { tables: Vec::new(), temporary_tables: false };
        let mut faults = Vec::from_iter(missing_privileges(&mut self.ledger, wants).await?);
        for (record, _) in uses.iter().filter(|(_, table_use)| *table_use != TableUse::Create) {
            faults.extend(self.view(&record.table).await?.refusal);
        }
        Ok(faults)
    }
}

/// Whether a folder without a log holds something of someone else's, such as plain Parquet files.
async fn has_other_files(table: &DeltaTable) -> Result<bool> {
    let listing = table.folder.lake.list(&table.folder.path("")).await?;
    let is_ours = |folder: &String| [DATA, LOG].contains(&format!("{folder}/").as_str());
    Ok(listing.files.iter().any(|file| !file.name.starts_with('.')) || !listing.folders.iter().all(is_ours))
}
