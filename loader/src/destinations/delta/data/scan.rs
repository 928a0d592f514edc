//! Reads the rows of a data file that still count.

use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter_record_batch;
use blobsluice_model::{Fault, Result};
use roaring::RoaringTreemap;

use super::deletion_vector;
use super::reader::FileReader;
use super::stats::Stats;
use super::values::Values;
use crate::destinations::delta::folder::Folder;
use crate::destinations::delta::log::actions::Add;

/// A data file, and what is about to change in it.
#[derive(Clone)]
pub struct Part {
    pub file: Arc<Add>,
    /// The positions of rows that go, beside those in the file's deletion vector.
    pub removed: RoaringTreemap,
    /// Its columns are not those that the table will have.
    pub needs_rewrite: bool,
    /// The positions of rows that get a new `__deleted_at`, and its value. The last that has a row counts.
    pub marks: Vec<(RoaringTreemap, Option<i64>)>,
}

impl Part {
    pub fn new(file: Arc<Add>) -> Self {
        Self { file, removed: RoaringTreemap::new(), needs_rewrite: false, marks: Vec::new() }
    }

    /// How many rows still count, if the log tells.
    pub fn live_rows(&self) -> Option<u64> {
        let hidden = self.file.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality);
        Stats::of(&self.file).num_records?.checked_sub(hidden + self.removed.len())
    }

    /// The positions of all the rows that do not count.
    pub async fn dead_rows(&self, folder: &Folder) -> Result<RoaringTreemap> {
        Ok(match &self.file.deletion_vector {
            Some(vector) => deletion_vector::read(folder, vector).await? | &self.removed,
            None => self.removed.clone(),
        })
    }
}

/// Some rows of a data file.
pub struct Rows {
    pub batch: RecordBatch,
    /// Where each row is in the file.
    pub positions: Vec<u64>,
}

impl Rows {
    pub fn values(&self, column: &str) -> Result<Values> {
        Values::of(self.batch.column_by_name(column))
    }
}

pub struct Scan {
    reader: FileReader,
    dead: RoaringTreemap,
    next_position: u64,
}

impl Scan {
    pub async fn open(folder: &Folder, part: &Part, columns: &[&str]) -> Result<Self> {
        let (reader, dead) =
            tokio::try_join!(FileReader::open(folder, &part.file, columns), part.dead_rows(folder))?;
        Ok(Self { reader, dead, next_position: 0 })
    }

    pub async fn next(&mut self) -> Result<Option<Rows>> {
        // A long scan shares its task with the ledger's heartbeat.
        tokio::task::yield_now().await;
        let Some(mut batch) = self.reader.next().await? else { return Ok(None) };
        let all = self.next_position..self.next_position + batch.num_rows() as u64;
        self.next_position = all.end;
        let mut dead = self.dead.iter();
        dead.advance_to(all.start);
        let mut dead = dead.peekable();
        let is_live: BooleanBuffer =
            all.clone().map(|position| dead.next_if_eq(&position).is_none()).collect();
        let positions: Vec<_> = is_live.set_indices().map(|row| all.start + row as u64).collect();
        if positions.len() < batch.num_rows() {
            batch = filter_record_batch(&batch, &BooleanArray::from(is_live)).map_err(Fault::bug)?;
        }
        Ok(Some(Rows { batch, positions }))
    }
}
