//! Writes and removes a table's rows.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use arrow_array::RecordBatch;
use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::batch::{self, Batch};
use blobsluice_model::load::{NewRows, Tally};
use blobsluice_model::table::Table;

use super::open::DeltaSession;
use crate::destinations::delta::change::Start;
use crate::destinations::delta::data::{Rows, Shape};
use crate::destinations::delta::draft::Draft;
use crate::destinations::delta::heartbeat;
use crate::destinations::delta::rows::merge::Gains;
use crate::destinations::delta::rows::{Staged, census};
use crate::destinations::delta::stage::{Encoder, Stage};
use crate::error::Result;
use crate::ledger::holdings;
use crate::sql::{BatchColumn, BatchOrigin, batch_columns};
use crate::transactional::{Access, FileRows, TableWrites};

/// The most memory that the unfinished row groups of all of a load's tables take.
const BUFFERED_BYTES: usize = 64 << 20;

#[async_trait]
impl TableWrites for DeltaSession {
    async fn remove_rows(&mut self, table: &Table, selections: &[FileRows]) -> Result<()> {
        self.edit(table)?.change.removed.extend_from_slice(selections);
        Ok(())
    }

    async fn clear(&mut self, table: &Table) -> Result<()> {
        self.edit(table)?.change.start = Start::Cleared;
        holdings::clear(&mut self.ledger, &table.key.id()).await
    }

    async fn start_staging(&mut self, table: &Table) -> Result<()> {
        if self.access == Access::Scratch {
            let encoder = Encoder::new(&Shape::default().grown(table, false));
            self.compared.insert(table.name.clone(), (encoder, Staged::new(table, true)));
        }
        Ok(())
    }

    async fn append(&mut self, table: &Table, file: &str, rows: &NewRows, batch: &Batch) -> Result<()> {
        self.ledger.batches_appended += 1;
        let origin = BatchOrigin { file, rows, loaded_at: self.ledger.started_at, staging_order: Some(0) };
        let (columns, count) = (batch_columns(table, batch, &origin)?, batch::row_count(batch));
        if self.last_heartbeat.elapsed() > heartbeat::INTERVAL {
            self.last_heartbeat = Instant::now();
            heartbeat::beat(&mut self.ledger).await?;
        }
        if self.access == Access::Scratch {
            return self.hold_for_comparison(table, &columns, count);
        }
        let edit = self.edits.get_mut(&table.name).ok_or_else(|| Fault::bug("a table was not inspected"))?;
        let is_rebuild = table.revision != edit.change.table.revision;
        if is_rebuild && count > 0 && edit.change.table.is_keyed() {
            edit.staged_versions.insert((file.to_owned(), rows.version.modified_at.timestamp_micros()));
        }
        let stage = edit.stage.get_or_insert_with(|| {
            let (folder, old) =
                (&edit.table.folder, if is_rebuild { &Shape::default() } else { &edit.view.shape });
            Stage::new(folder, &old.grown(table, folder.options.timestamp_ntz))
        });
        heartbeat::during(&mut self.ledger, stage.append(&columns, count)).await??;
        self.limit_memory().await
    }

    async fn merge(&mut self, table: &Table) -> Result<()> {
        let edit = self.edits.get_mut(&table.name).ok_or_else(|| Fault::bug("a table was not inspected"))?;
        heartbeat::during(&mut self.ledger, edit.end_staging()).await??;
        if !edit.change.touches_rows() {
            return Ok(());
        }
        let (id, gains) = (table.key.id(), self.work_in(table).await?);
        let files = Vec::from_iter(BTreeSet::from_iter(gains.keys().map(|(file, _)| file.clone())));
        let held = holdings::of_files(&mut self.ledger, &id, &files).await?.into_iter();
        let held: HashMap<_, _> = held.map(|tally| ((tally.file, tally.row_version), tally.rows)).collect();
        let new = gains.into_iter().filter(|(_, gain)| *gain != 0).map(|(origin, gain)| {
            let rows = held.get(&origin).copied().unwrap_or(0).saturating_add_signed(gain);
            Tally { file: origin.0, row_version: origin.1, rows }
        });
        holdings::put(&mut self.ledger, &id, new.collect()).await
    }

    async fn remove_misread_keys(&mut self, table: &Table, files: &[String]) -> Result<()> {
        self.edit(table)?.change.reread = files.to_vec();
        Ok(())
    }

    async fn recount_holdings(&mut self, table: &Table, files: &[String]) -> Result<()> {
        let counted = match self
            .edits
            .get(&table.name)
            .and_then(|edit| Some((&edit.table, edit.draft.as_ref()?)))
        {
            Some((table, draft)) => {
                heartbeat::during(&mut self.ledger, census::count(&table.folder, &draft.parts, Some(files)))
                    .await??
            }
            None => {
                let count =
                    |folder, parts: Vec<_>| async move { census::count(&folder, &parts, Some(files)).await };
                self.with_parts(table, count).await?
            }
        };
        let id = table.key.id();
        let recorded = holdings::of_files(&mut self.ledger, &id, files).await?;
        holdings::put(&mut self.ledger, &id, holdings::corrections(&recorded, &census::tallies(counted)))
            .await
    }
}

impl DeltaSession {
    /// Works the table's change into its latest version, and keeps the draft for the publisher. The caller holds a
    /// lock that keeps all other changes out.
    pub async fn work_in(&mut self, table: &Table) -> Result<Gains> {
        let change = &self.edit(table)?.change.clone();
        let (draft, gains) = self
            .with_view(table, |folder, view| async move {
                if change.start != Start::Rebuilt {
                    view.require_writable(&folder.name)?;
                }
                let mut draft = Draft::new(&folder, view.snapshot, view.shape);
                let gains = draft.apply(change).await?;
                draft.write().await?;
                Ok((draft, gains))
            })
            .await?;
        self.edit(table)?.draft = Some(draft);
        Ok(gains)
    }

    fn hold_for_comparison(
        &mut self,
        table: &Table,
        columns: &[BatchColumn<'_>],
        count: usize,
    ) -> Result<()> {
        let (encoder, staged) =
            self.compared.get_mut(&table.name).ok_or_else(|| Fault::bug("nothing is staged"))?;
        let arrays = encoder.encode(columns, count)?;
        let named = encoder.fields().iter().zip(arrays).map(|(field, array)| (&field.name, array));
        let batch = RecordBatch::try_from_iter(named).map_err(Fault::bug)?;
        Ok(staged.add(
            &Rows { batch, positions: (0..count as u64).collect() },
            self.ledger.batches_appended as u32,
        )?)
    }

    async fn limit_memory(&mut self) -> Result<()> {
        let stages: Vec<_> = self.edits.values_mut().filter_map(|edit| edit.stage.as_mut()).collect();
        if stages.len() > 1
            && stages.iter().map(|stage| stage.buffered_bytes()).sum::<usize>() > BUFFERED_BYTES
            && let Some(fullest) = stages.into_iter().max_by_key(|stage| stage.buffered_bytes())
        {
            heartbeat::during(&mut self.ledger, fullest.end_file()).await??;
        }
        Ok(())
    }
}
