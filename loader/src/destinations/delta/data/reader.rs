//! Reads some columns of a Parquet file in a lake, one row group at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, TimeUnit};
use blobsluice_model::Result;
use bytes::Bytes;
use futures::future::try_join_all;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};
use tokio::task::block_in_place;

use crate::destinations::delta::folder::Folder;
use crate::destinations::delta::log::actions::Add;

/// The first request reads this much of a file's end, which is all of a small file.
const TAIL_BYTES: u64 = 256 << 10;
/// Columns that lie this close are read in one request.
const LARGEST_GAP: u64 = 64 << 10;
const LARGEST_REQUEST: u64 = 8 << 20;
const BATCH_BYTES: i64 = 4 << 20;
const BATCH_ROWS: i64 = 8192;

pub struct FileReader {
    source: Source,
    decoder: ParquetPushDecoder,
}

impl FileReader {
    /// Of the named columns, batches have those that the file has.
    pub async fn open(folder: &Folder, file: &Add, columns: &[&str]) -> Result<Self> {
        let mut source =
            Source { folder: folder.clone(), path: file.path.clone(), tail: (file.size, Bytes::new()) };
        let start = file.size.saturating_sub(TAIL_BYTES);
        source.tail = (start, source.read(start..file.size).await?);

        let decoder = ParquetMetaDataPushDecoder::try_new(file.size);
        let mut decoder = source.check(decoder)?.with_page_index_policy(PageIndexPolicy::Skip);
        loop {
            match source.check(decoder.try_decode())? {
                DecodeResult::NeedsData(ranges) => {
                    let data = source.read_all(&ranges).await?;
                    source.check(decoder.push_ranges(ranges, data))?;
                }
                DecodeResult::Data(footer) => {
                    return Ok(Self { decoder: source.check(row_decoder(footer, columns))?, source });
                }
                DecodeResult::Finished => return Err(folder.damaged(format!("{} has no footer", file.path))),
            }
        }
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            match self.source.check(block_in_place(|| self.decoder.try_decode()))? {
                DecodeResult::NeedsData(ranges) => {
                    let data = self.source.read_all(&ranges).await?;
                    self.source.check(self.decoder.push_ranges(ranges, data))?;
                }
                DecodeResult::Data(batch) => return Ok(Some(batch)),
                DecodeResult::Finished => return Ok(None),
            }
        }
    }
}

struct Source {
    folder: Folder,
    /// As the log has it.
    path: String,
    /// Where the bytes that were read first start, and those bytes.
    tail: (u64, Bytes),
}

impl Source {
    fn check<T>(&self, result: Result<T, ParquetError>) -> Result<T> {
        result.map_err(|error| self.folder.damaged(format!("{}: {error}", self.path)))
    }

    async fn read_all(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let requests = joined(ranges);
        let replies = try_join_all(requests.iter().map(|request| self.read(request.clone()))).await?;
        let slice = |range: &Range<u64>| {
            let at = requests.partition_point(|request| request.start <= range.start) - 1;
            let start = requests[at].start;
            replies[at].slice((range.start - start) as usize..(range.end - start) as usize)
        };
        Ok(ranges.iter().map(slice).collect())
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let (start, tail) = &self.tail;
        if range.start >= *start && range.end <= start + tail.len() as u64 {
            return Ok(tail.slice((range.start - start) as usize..(range.end - start) as usize));
        }
        let path = self.folder.path_of(&self.path)?;
        let mut pieces = Vec::new();
        for start in range.clone().step_by(LARGEST_REQUEST as usize) {
            let piece =
                self.folder.lake.get_range(&path, start..range.end.min(start + LARGEST_REQUEST)).await?;
            pieces.push(piece.ok_or_else(|| self.folder.gone(&self.path))?);
        }
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
    }
}

/// The ranges in order, with neighbours made one.
fn joined(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut joined = ranges.to_vec();
    joined.sort_by_key(|range| range.start);
    joined.dedup_by(|next, last| {
        let is_near = next.start <= last.end + LARGEST_GAP;
        if is_near {
            last.end = last.end.max(next.end);
        }
        is_near
    });
    joined
}

fn row_decoder(footer: ParquetMetaData, columns: &[&str]) -> Result<ParquetPushDecoder, ParquetError> {
    let footer = Arc::new(footer);
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let mut metadata = ArrowReaderMetadata::try_new(footer.clone(), options.clone())?;
    let leaves = footer.file_metadata().schema_descr().columns();
    // Spark writes timestamps as INT96, and in the nanoseconds that it is read as by default the year 9999 overflows.
    if leaves.iter().any(|leaf| leaf.physical_type() == Type::INT96) {
        let mut fields: Vec<_> = metadata.schema().fields().iter().map(|field| (**field).clone()).collect();
        for (field, _) in
            fields.iter_mut().zip(leaves).filter(|(_, leaf)| leaf.physical_type() == Type::INT96)
        {
            field.set_data_type(DataType::Timestamp(TimeUnit::Microsecond, None));
        }
        metadata =
            ArrowReaderMetadata::try_new(footer.clone(), options.with_schema(Arc::new(Schema::new(fields))))?;
    }
    let wanted: Vec<_> = (0..leaves.len()).filter(|leaf| columns.contains(&leaves[*leaf].name())).collect();
    let widest_row = footer.row_groups().iter().map(|group| {
        let chunks = wanted.iter().map(|leaf| group.column(*leaf));
        let bytes = chunks.map(|it| it.unencoded_byte_array_data_bytes().unwrap_or(it.uncompressed_size()));
        bytes.sum::<i64>() / group.num_rows().max(1) + 8 * wanted.len() as i64
    });
    let rows = (BATCH_BYTES / widest_row.max().unwrap_or(1).max(1)).clamp(1, BATCH_ROWS);
    let projection = ProjectionMask::leaves(metadata.parquet_schema(), wanted);
    ParquetPushDecoderBuilder::new_with_metadata(metadata)
        .with_projection(projection)
        .with_batch_size(rows as usize)
        .build()
}
