//! Decodes a file's rows a few at a time, and fewer where they prove to be heavy.

use std::ops::Range;

use arrow_array::RecordBatch;
use blobsluice_model::{Fault, Result};
use bytesize::ByteSize;
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::budget::{Budget, Excess};
use super::file::{Ranged, damaged};
use super::pages::{Group, Shared};
use super::weight::slot_bytes;

/// About what the rows of one step take in the file, uncompressed.
const STORED_STEP_BYTES: i64 = 1 << 20;
/// The library sets room aside for a step's values before it has seen any.
const MAX_SLOT_BYTES: u64 = 8 << 20;
const MAX_STEP_ROWS: u64 = 2048;

/// A file whose footer has been read.
pub struct Opened {
    pub file: Ranged,
    pub footer: ParquetMetaData,
    /// The bytes of memory that its pages and decoded rows may take.
    pub most: u64,
}

pub struct Steps<'a> {
    opened: &'a Opened,
    columns: &'a FieldLevels,
    /// The bytes of memory that its pages and decoded rows may take.
    most: u64,
    /// The row group being read, and those after it.
    groups: &'a [RowGroupMetaData],
    attempt: Option<Attempt>,
    /// How many rows of this group have been given.
    given: usize,
}

/// A row group, read from its start in steps of one size.
struct Attempt {
    reader: ParquetRecordBatchReader,
    shared: Shared,
    step_rows: usize,
    decoded: usize,
}

impl<'a> Steps<'a> {
    pub fn new(opened: &'a Opened, columns: &'a FieldLevels) -> Self {
        Self::of_groups(opened, columns, 0..opened.footer.num_row_groups(), opened.most)
    }

    pub fn of_groups(opened: &'a Opened, columns: &'a FieldLevels, groups: Range<usize>, most: u64) -> Self {
        Self { opened, columns, most, groups: &opened.footer.row_groups()[groups], attempt: None, given: 0 }
    }

    /// Leaves out so many rows of the first group.
    pub fn after(self, given: usize) -> Self {
        Self { given, ..self }
    }

    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(group) = self.groups.first() {
            let Some(attempt) = &mut self.attempt else {
                self.start(group, first_step_rows(group))?;
                continue;
            };
            attempt.shared.lock().0.start_step();
            match attempt.reader.next() {
                None => (self.groups, self.attempt, self.given) = (&self.groups[1..], None, 0),
                Some(Ok(batch)) => {
                    attempt.decoded += batch.num_rows();
                    // An earlier attempt may have given some of these rows.
                    if let new @ 1.. = attempt.decoded.saturating_sub(self.given) {
                        self.given = attempt.decoded;
                        let old = batch.num_rows() - new;
                        return Ok(Some(if old == 0 { batch } else { batch.slice(old, new) }));
                    }
                }
                Some(Err(error)) => {
                    let (excess, fewer) = (attempt.shared.lock().0.excess, attempt.step_rows.div_ceil(8));
                    match excess {
                        Some(Excess::Step) => self.start(group, fewer)?,
                        Some(Excess::Column(number)) => return Err(self.too_heavy(group, number)),
                        None => return Err(damaged(error)),
                    }
                }
            }
        }
        Ok(None)
    }

    fn start(&mut self, group: &RowGroupMetaData, step_rows: usize) -> Result<()> {
        let Opened { file, footer, .. } = self.opened;
        let shared = Shared::new(Budget::new(self.most, step_rows, group.num_columns()));
        let pages = Group { file, footer, group, shared: &shared };
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(self.columns, &pages, step_rows, None);
        self.attempt = Some(Attempt { reader: reader.map_err(damaged)?, shared, step_rows, decoded: 0 });
        Ok(())
    }

    fn too_heavy(&self, group: &RowGroupMetaData, column: usize) -> Fault {
        let name = crate::excerpt::quoted(&group.column(column).column_path().string());
        let most = ByteSize(self.opened.most);
        Fault::bad_file(
            format!(
                "with column {name}, the file's pages and one record would take more than {most} of memory"
            ),
            "have it written with smaller records, or with smaller pages, as by a lower `write_batch_size` in \
             pyarrow; or raise `limits.record_size`",
        )
    }
}

fn first_step_rows(group: &RowGroupMetaData) -> usize {
    let stored_row = group.total_byte_size() / group.num_rows().max(1);
    let slots: u64 = group.columns().iter().map(|chunk| slot_bytes(chunk.column_descr())).sum();
    let by_stored_size = (STORED_STEP_BYTES / stored_row.max(1)).unsigned_abs();
    by_stored_size.min(MAX_SLOT_BYTES / slots.max(1)).clamp(1, MAX_STEP_ROWS) as usize
}
