//! Encodes rows as one Parquet file in memory, with its columns side by side on all cores. It does no I/O.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Schema, SchemaRef};
use arrow_select::concat::concat;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::shape::{Field, Stored};

/// A row group ends once it takes this much memory, beside what each column needs to begin with.
const ROW_GROUP_BYTES: usize = 16 << 20;
/// Parquet's statistics have whole values up to this length, which every `__file` should be within.
const LONGEST_BOUND: usize = 2048;
/// A column with more distinct values than fit here gains little from a dictionary, and looking them up is slow.
const DICTIONARY_BYTES: usize = 64 << 10;
/// Room for most footers.
const FOOTER_BYTES: usize = 16 << 10;
/// So many batches are small ones, which are joined since each write has a cost of its own.
const MANY_BATCHES: usize = 32;

/// An array for each of a file's fields.
pub type Columns = Vec<ArrayRef>;

pub struct ParquetEncoder {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    row_groups: ArrowRowGroupWriterFactory,
    /// Those of the unfinished row group, if there is one.
    columns: Vec<ArrowColumnWriter>,
}

impl ParquetEncoder {
    pub fn new(fields: &[Field]) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_statistics_truncate_length(Some(LONGEST_BOUND))
            .set_column_dictionary_enabled("__line".into(), false);
        // Readers that skip by a float's bounds miss NaN.
        for field in fields.iter().filter(|field| field.stored == Stored::Double) {
            properties =
                properties.set_column_statistics_enabled(field.name.as_str().into(), EnabledStatistics::None);
        }
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let columns =
            fields.iter().map(|field| arrow_schema::Field::new(&field.name, field.stored.in_arrow(), true));
        let schema = Arc::new(Schema::new(columns.collect::<Vec<_>>()));
        let writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?;
        let (file, row_groups) = writer.into_serialized_writer()?;
        Ok(Self { schema, file, row_groups, columns: Vec::new() })
    }

    pub fn write(&mut self, batches: &[Columns]) -> Result<()> {
        if batches.is_empty() {
            return Ok(());
        }
        if self.columns.is_empty() {
            self.columns = self.row_groups.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut columns = Vec::from_iter(self.columns.iter_mut().enumerate());
        // The largest go first, so that no thread is left alone with one at the end.
        columns.sort_by_cached_key(|(position, _)| Reverse(batches[0][*position].get_buffer_memory_size()));
        columns.into_iter().par_bridge().try_for_each(|(position, column)| {
            let mut write = |array: &ArrayRef| {
                compute_leaves(self.schema.field(position), array)?
                    .iter()
                    .try_for_each(|leaf| column.write(leaf))
            };
            if batches.len() < MANY_BATCHES {
                return batches.iter().try_for_each(|batch| write(&batch[position]));
            }
            write(&concat(&Vec::from_iter(batches.iter().map(|batch| &*batch[position])))?)
        })?;
        let encoded: usize = self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum();
        if encoded >= ROW_GROUP_BYTES / 2
            || self.buffered_bytes() >= ROW_GROUP_BYTES + (self.columns.len() << 17)
        {
            self.end_row_group()?;
        }
        Ok(())
    }

    /// The memory that rows take while they wait for their row group to end.
    pub fn buffered_bytes(&self) -> usize {
        self.columns.iter().map(ArrowColumnWriter::memory_size).sum()
    }

    /// The file's size so far.
    pub fn size(&self) -> usize {
        self.file.bytes_written()
    }

    /// The file's next bytes.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(self.file.inner_mut())
    }

    pub fn finish(&mut self) -> Result<ParquetMetaData> {
        self.end_row_group()?;
        self.file.finish()
    }

    fn end_row_group(&mut self) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        let chunks =
            std::mem::take(&mut self.columns).into_par_iter().with_max_len(1).map(ArrowColumnWriter::close);
        let chunks = chunks.collect::<Result<Vec<_>>>()?;
        let size: i64 = chunks.iter().map(|chunk| chunk.close().metadata.compressed_size()).sum();
        self.file.inner_mut().reserve(size as usize + FOOTER_BYTES);
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    }
}
