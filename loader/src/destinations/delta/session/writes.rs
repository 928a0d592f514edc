//! Writes and removes a table's rows.

use std::time::Instant;

use arrow_array::RecordBatch;
use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::batch::{self, Batch};
use blobsluice_model::load::{NewRows, Tally};
use blobsluice_model::sources::FileMove;
use blobsluice_model::table::Table;

use super::open::DeltaSession;
use crate::destinations::delta::change::{Mark, Start};
use crate::destinations::delta::copy::Copy;
use crate::destinations::delta::data::{Rows, Shape};
use crate::destinations::delta::draft::{Draft, parts_of};
use crate::destinations::delta::heartbeat;
use crate::destinations::delta::rows::{Staged, census};
use crate::destinations::delta::stage::{Encoder, Stage};
use crate::error::Result;
use crate::ledger::holdings::{self, Gains};
use crate::sql::{BatchColumn, BatchOrigin, batch_columns};
use crate::transactional::{Access, FileRows, TableWrites, key_collision};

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

    async fn merge(&mut self, table: &Table) -> Result<Vec<String>> {
        let gains = self.work_in_staged(table).await?;
        holdings::add(&mut self.ledger, &table.key.id(), gains).await
    }

    async fn mark_rows(&mut self, table: &Table, selections: &[FileRows], is_deleted: bool) -> Result<()> {
        let mark =
            Mark { rows: selections.to_vec(), deleted_at: is_deleted.then_some(self.ledger.started_at) };
        self.edit(table)?.change.marks.push(mark);
        Ok(())
    }

    async fn move_rows(&mut self, to: &Table, file_move: &FileMove) -> Result<()> {
        self.copy_rows(
            Copy { from: to, to, conversions: Vec::new(), file_move: Some(file_move) },
            Start::Rebuilt,
        )
        .await
    }

    async fn count_written(&mut self, table: &Table, files: &[String]) -> Result<Vec<Tally>> {
        self.work_in_staged(table).await?;
        self.count_in_draft(table, files).await
    }

    async fn remove_misread_keys(&mut self, table: &Table, files: &[String]) -> Result<()> {
        self.edit(table)?.change.reread = files.to_vec();
        Ok(())
    }

    async fn recount_holdings(&mut self, table: &Table, files: &[String]) -> Result<()> {
        let (id, counted) = (table.key.id(), self.count_in_draft(table, files).await?);
        let recorded = holdings::of_files(&mut self.ledger, &id, files).await?;
        holdings::put(&mut self.ledger, &id, holdings::corrections(&recorded, &counted)).await
    }
}

impl DeltaSession {
    /// Makes the copied rows all that `copy.to` has. The caller has inspected both tables, and holds their locks alone.
    pub async fn copy_rows(&mut self, copy: Copy<'_>, start: Start) -> Result<()> {
        let (source, to) = (self.edit(copy.from)?, copy.to);
        let (folder, parts) =
            (source.table.folder.clone(), source.view.snapshot.as_deref().map(parts_of).unwrap_or_default());
        let shape = source.view.shape.grown(to, folder.options.timestamp_ntz);
        let mut stage = Stage::new(&self.tables.folder(&to.name), &shape);
        let copied = heartbeat::during(&mut self.ledger, copy.run(&folder, &parts, &mut stage)).await??;
        let edit = self.edit(to)?;
        (edit.change.start, edit.change.table, edit.stage) = (start, to.clone(), Some(stage));
        if start == Start::Created {
            return Ok(());
        }
        let kept: i64 = self.work_in_staged(to).await?.values().sum();
        if to.is_keyed() && kept != copied.cast_signed() {
            return Err(key_collision(to, None).into());
        }
        Ok(())
    }

    async fn work_in_staged(&mut self, table: &Table) -> Result<Gains> {
        let edit = self.edits.get_mut(&table.name).ok_or_else(|| Fault::bug("a table was not inspected"))?;
        heartbeat::during(&mut self.ledger, edit.end_staging()).await??;
        if edit.change.touches_rows() { self.work_in(table).await } else { Ok(Gains::new()) }
    }

    /// Counts in the table's latest version where there is no draft.
    async fn count_in_draft(&mut self, table: &Table, files: &[String]) -> Result<Vec<Tally>> {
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
        Ok(census::tallies(counted))
    }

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
