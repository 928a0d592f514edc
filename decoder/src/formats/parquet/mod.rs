//! Parquet, read by ranges and a few rows at a time.

mod column;
mod file;
mod run;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_schema::Schema;
use blobsluice_config::Format;
use blobsluice_model::Fault;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use self::column::Column;
use self::file::{Ranged, damaged};
use super::reader::{Reader, not_in_format};
use super::row::Row;
use super::spark;
use crate::halt::Halt;
use crate::sink::Sink;
use crate::unpack::Content;

/// About what the rows that are decoded at once take in the file, uncompressed.
const STEP_BYTES: i64 = 1 << 20;
const MAX_STEP_ROWS: i64 = 2048;

pub struct Parquet;

impl Reader for Parquet {
    fn read(&self, content: Content<'_>, sink: &mut Sink) -> Result<(), Halt> {
        if content.start.is_empty() {
            return Ok(());
        } else if content.start.starts_with(b"PARE") {
            return Err(
                Fault::bad_file("the Parquet file is encrypted", "have it sent without encryption").into()
            );
        } else if content.start.len() >= 4 && !content.start.starts_with(b"PAR1") {
            return Err(not_in_format(Format::Parquet).into());
        }
        let file = Ranged(content.seekable()?);
        // Without Arrow's own hints, each Parquet type has just one Arrow type.
        let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = Arc::new(ParquetMetaDataReader::new().parse_and_finish(&file).map_err(damaged)?);
        let stored = corrected(&footer).and_then(|it| ArrowReaderMetadata::try_new(it, plain.clone()));
        let stored = stored.map_err(damaged)?;
        let hinted = ArrowReaderMetadata::try_new(footer.clone(), ArrowReaderOptions::new()).ok();
        let mut leaves = footer.file_metadata().schema_descr().columns().iter();
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for (index, field) in stored.schema().fields().iter().enumerate() {
            let hint = hinted.as_ref().and_then(|hinted| hinted.schema().fields().get(index));
            let (column, field) = Column::plan(field, hint, &mut leaves)?;
            sink.field(field.name(), column.kind())?;
            columns.push(column);
            fields.push(field);
        }
        let wanted = Arc::new(Schema::new(fields));
        let chosen = if wanted.fields() == stored.schema().fields() {
            stored.clone()
        } else {
            ArrowReaderMetadata::try_new(stored.metadata().clone(), plain.with_schema(wanted))
                .map_err(damaged)?
        };
        let metadata = footer.file_metadata().key_value_metadata().map_or(&[][..], Vec::as_slice);
        let has_old_calendar = spark::has_old_calendar(|key| {
            metadata
                .iter()
                .find(|it| it.key == key)
                .map(|it| it.value.as_deref().unwrap_or_default().as_bytes())
        });
        let needs_single_rows = has_old_calendar || !sink.rule().null_values.is_empty();
        let (mut row, mut count) = (Row::new(has_old_calendar), 0);
        for batch in batches(&file, &chosen, ProjectionMask::all())? {
            let batch = batch.map_err(damaged)?;
            let end = count + batch.num_rows() as u64;
            for number in 0..batch.num_rows() {
                // The file's first row readies the sink for runs.
                if (number == 0 || count == 1)
                    && !needs_single_rows
                    && sink.takes_runs()
                    && batch.get_array_memory_size() < sink.record_limit()
                {
                    let rest = batch.slice(number, batch.num_rows() - number);
                    if sink.run(count + 1..end + 1, |field, to| {
                        run::fill(&columns[field], rest.column(field), to)
                    })? {
                        count = end;
                        break;
                    }
                }
                for (field, (column, array)) in columns.iter().zip(batch.columns()).enumerate() {
                    column.push(array, number, field, &mut row);
                }
                count += 1;
                row.send(sink, count, None)?;
            }
        }
        let promised = stored.metadata().file_metadata().num_rows();
        if count.cast_signed() != promised {
            return Err(damaged(format!("it promises {promised} rows, and holds {count}")).into());
        }
        Ok(warn_of_int96_nanoseconds(&file, &stored, &chosen, sink)?)
    }
}

/// Arrow would drop an interval's months, so its twelve bytes are read as they are. It would also believe a writer
/// that gives the file no rows though its row groups have some.
fn corrected(footer: &Arc<ParquetMetaData>) -> parquet::errors::Result<Arc<ParquetMetaData>> {
    fn raw(node: &TypePtr) -> parquet::errors::Result<TypePtr> {
        let info = node.get_basic_info();
        Ok(Arc::new(match &**node {
            Type::GroupType { fields, .. } => Type::GroupType {
                basic_info: info.clone(),
                fields: fields.iter().map(raw).collect::<Result<_, _>>()?,
            },
            _ if info.converted_type() == ConvertedType::INTERVAL => {
                let bytes =
                    Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY).with_length(12);
                bytes.with_repetition(info.repetition()).build()?
            }
            _ => return Ok(node.clone()),
        }))
    }
    let file = footer.file_metadata();
    let rows = footer.row_groups().iter().map(|group| group.num_rows()).sum();
    let schema = Arc::new(SchemaDescriptor::new(raw(&file.schema_descr().root_schema_ptr())?));
    let file = FileMetaData::new(file.version(), rows, None, None, schema, None);
    Ok(Arc::new(ParquetMetaData::new(file, footer.row_groups().to_vec())))
}

fn batches(
    file: &Ranged,
    metadata: &ArrowReaderMetadata,
    columns: ProjectionMask,
) -> Result<ParquetRecordBatchReader, Fault> {
    let groups = metadata.metadata().row_groups().iter();
    let row_bytes = groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max().unwrap_or(1);
    let rows = (STEP_BYTES / row_bytes.max(1)).clamp(1, MAX_STEP_ROWS) as usize;
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone());
    builder.with_projection(columns).with_batch_size(rows).build().map_err(damaged)
}

/// INT96 is read as microseconds, since nanoseconds reach only the year 2262. Wrapped around, they still show
/// what was cut.
fn warn_of_int96_nanoseconds(
    file: &Ranged,
    as_nanos: &ArrowReaderMetadata,
    as_micros: &ArrowReaderMetadata,
    sink: &mut Sink,
) -> Result<(), Fault> {
    let schema = as_nanos.parquet_schema();
    for (field, root) in schema.root_schema().get_fields().iter().enumerate() {
        if !root.is_primitive() || root.get_physical_type() != Physical::INT96 {
            continue;
        }
        let only = ProjectionMask::roots(schema, [field]);
        for (nanos, micros) in batches(file, as_nanos, only.clone())?.zip(batches(file, as_micros, only)?) {
            let (nanos, micros) = (nanos.map_err(damaged)?, micros.map_err(damaged)?);
            let nanos = nanos.column(0).as_primitive_opt::<TimestampNanosecondType>().into_iter().flatten();
            let micros =
                micros.column(0).as_primitive_opt::<TimestampMicrosecondType>().into_iter().flatten();
            if nanos
                .zip(micros)
                .any(|(nanos, micros)| nanos != micros.map(|micros| micros.wrapping_mul(1000)))
            {
                sink.warn_of_cut_digits(field);
                return Ok(());
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
