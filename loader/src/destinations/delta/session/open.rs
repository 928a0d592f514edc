//! What a session holds, and how it finds a table.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use blobsluice_model::load::TableQuery;
use blobsluice_model::table::{Table, TableName};
use blobsluice_model::{Class, Fault};

use super::edit::Edit;
use crate::destinations::delta::data::Part;
use crate::destinations::delta::draft::parts_of;
use crate::destinations::delta::folder::Folder;
use crate::destinations::delta::heartbeat;
use crate::destinations::delta::rows::Staged;
use crate::destinations::delta::stage::Encoder;
use crate::destinations::delta::state::View;
use crate::destinations::delta::table::RACES;
use crate::destinations::delta::tables::Tables;
use crate::error::Result;
use crate::sql::SqlSession;
use crate::transactional::{Access, TableLedger, TableRecord};

pub struct DeltaSession {
    pub tables: Arc<Tables>,
    pub ledger: SqlSession,
    pub access: Access,
    /// The tables that it has inspected and found to be ours. A transaction writes only to these.
    pub edits: BTreeMap<TableName, Edit>,
    /// The rows of a comparison, which never reach the lake.
    pub compared: HashMap<TableName, (Encoder, Staged)>,
    pub last_heartbeat: Instant,
}

impl DeltaSession {
    pub async fn open(tables: Arc<Tables>, access: Access) -> Result<Self> {
        let ledger = tables.ledger(access).await?;
        let (edits, compared) = Default::default();
        Ok(Self { tables, ledger, access, edits, compared, last_heartbeat: Instant::now() })
    }

    pub fn edit(&mut self, table: &Table) -> Result<&mut Edit> {
        Ok(self
            .edits
            .get_mut(&table.name)
            .ok_or_else(|| Fault::bug("a table was written before it was inspected"))?)
    }

    pub async fn marker(&mut self, table: &Table) -> Result<String> {
        if let Some(edit) = self.edits.get(&table.name) {
            return Ok(edit.marker.clone());
        }
        let record = self.ledger.tables(&TableQuery::Ids(vec![table.key.id()])).await?.pop();
        Ok(record
            .and_then(|record: TableRecord| record.marker)
            .ok_or_else(|| Fault::moved("a table was dropped"))?)
    }

    /// The table with all that the ledger has committed to it, and without this session's own writes.
    pub async fn view(&mut self, table: &Table) -> Result<View> {
        let marker = self.marker(table).await?;
        self.tables.get(&table.name).catch_up(&mut self.ledger, &marker).await
    }

    /// Runs `read` on the latest version, and again on a newer one if a data file is deleted under it.
    pub async fn with_view<T, F>(&mut self, table: &Table, read: impl Fn(Folder, View) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let (mut view, mut retries) = (self.view(table).await?, RACES.start());
        loop {
            if !view.state.is_ours() {
                return Err(Fault::moved("a table was dropped").into());
            }
            let folder = self.tables.folder(&table.name);
            let gone = match heartbeat::during(&mut self.ledger, read(folder, view.clone())).await? {
                Err(fault) if fault.class == Class::Moved => fault,
                result => return Ok(result?),
            };
            let latest = self.view(table).await?;
            if latest.is_at(view.snapshot.as_deref()) {
                let cause = format!("someone changed table {}: {}", table.name, gone.cause);
                return Err(
                    Fault::needs_person(cause, "put it back, or run `resync --rebuild --force`").into()
                );
            }
            if !retries.pause().await {
                return Err(gone.into());
            }
            view = latest;
        }
    }

    pub async fn with_parts<T, F>(
        &mut self,
        table: &Table,
        read: impl Fn(Folder, Vec<Part>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        self.with_view(table, |folder, view| {
            read(folder, view.snapshot.as_deref().map(parts_of).unwrap_or_default())
        })
        .await
    }
}
