//! Parquet, read by ranges and a few rows at a time.

mod ahead;
mod budget;
mod codec;
mod column;
mod encodings;
mod file;
mod footer;
mod pages;
mod run;
mod steps;
mod thrift;
mod weight;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_schema::Fields;
use blobsluice_config::Format;
use blobsluice_model::Fault;
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use self::ahead::{Ahead, threads_for};
use self::column::Column;
use self::file::{Ranged, damaged};
use self::steps::{Opened, Steps};
use super::reader::{Reader, not_in_format};
use super::row::Row;
use super::spark;
use crate::halt::Halt;
use crate::sink::Sink;
use crate::unpack::Content;

/// A run goes into one batch whole, so heavier steps are taken a row at a time.
const MAX_RUN_BYTES: usize = 16 << 20;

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
        let most_held = content.most_held;
        let file = Ranged(content.seekable()?);
        let (footer, most) = footer::read(&file, most_held)?;
        let opened = Opened { file, footer, most };
        let footer = opened.footer.file_metadata();
        let root = with_raw_intervals(&footer.schema_descr().root_schema_ptr()).map_err(damaged)?;
        let schema = SchemaDescriptor::new(root);
        // Without Arrow's own hints, each Parquet type has just one Arrow type.
        let stored = parquet_to_arrow_schema(&schema, None).map_err(damaged)?;
        let hinted = parquet_to_arrow_schema(footer.schema_descr(), footer.key_value_metadata()).ok();
        let mut leaves = footer.schema_descr().columns().iter();
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for (index, field) in stored.fields().iter().enumerate() {
            let hint = hinted.as_ref().and_then(|hinted| hinted.fields().get(index));
            let (column, field) = Column::plan(field, hint, &mut leaves)?;
            sink.field(field.name(), column.kind())?;
            columns.push(column);
            fields.push(field);
        }
        let wanted = Some(Fields::from(fields)).filter(|wanted| wanted != stored.fields());
        let metadata = footer.key_value_metadata().map_or(&[][..], Vec::as_slice);
        let has_old_calendar = spark::has_old_calendar(|key| {
            metadata
                .iter()
                .find(|it| it.key == key)
                .map(|it| it.value.as_deref().unwrap_or_default().as_bytes())
        });
        let needs_single_rows = has_old_calendar || !sink.rule().null_values.is_empty();
        let (mut row, mut count) = (Row::new(sink, has_old_calendar), 0);
        let mut take = |batch: RecordBatch| -> Result<(), Halt> {
            let end = count + batch.num_rows() as u64;
            for number in 0..batch.num_rows() {
                // The file's first row readies the sink for runs.
                if (number == 0 || count == 1)
                    && !needs_single_rows
                    && sink.takes_runs()
                    && batch.get_array_memory_size() < sink.record_limit().min(MAX_RUN_BYTES)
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
                    if !sink.ignores(field) {
                        column.push(array, number, field, &mut row);
                    }
                }
                count += 1;
                row.send(sink, count, None)?;
            }
            Ok(())
        };
        let levels = levels(&schema, ProjectionMask::all(), wanted.as_ref())?;
        std::thread::scope(|scope| {
            let mut steps = Ahead::start(scope, &opened, &levels, threads_for(&opened));
            while let Some(batch) = steps.next()? {
                take(batch)?;
            }
            Ok::<_, Halt>(())
        })?;
        // Some writers give the file no rows, though its row groups have some.
        let promised: i128 =
            opened.footer.row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
        if i128::from(count) != promised {
            return Err(damaged(format!("it promises {promised} rows, and holds {count}")).into());
        }
        Ok(warn_of_int96_nanoseconds(&opened, &schema, wanted.as_ref(), sink)?)
    }
}

/// Arrow would drop an interval's months, so its twelve bytes are read as they are.
fn with_raw_intervals(node: &TypePtr) -> parquet::errors::Result<TypePtr> {
    let info = node.get_basic_info();
    Ok(Arc::new(match &**node {
        Type::GroupType { fields, .. } => Type::GroupType {
            basic_info: info.clone(),
            fields: fields.iter().map(with_raw_intervals).collect::<Result<_, _>>()?,
        },
        _ if info.converted_type() == ConvertedType::INTERVAL => {
            let bytes =
                Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY).with_length(12);
            bytes.with_repetition(info.repetition()).build()?
        }
        _ => return Ok(node.clone()),
    }))
}

/// `wanted` are all the file's fields, if some are to be decoded as another type than their own.
fn levels(
    schema: &SchemaDescriptor,
    columns: ProjectionMask,
    wanted: Option<&Fields>,
) -> Result<FieldLevels, Fault> {
    parquet_to_arrow_field_levels(schema, columns, wanted).map_err(damaged)
}

/// INT96 is read as microseconds, since nanoseconds reach only the year 2262. Wrapped around, they still show
/// what was cut.
fn warn_of_int96_nanoseconds(
    opened: &Opened,
    schema: &SchemaDescriptor,
    wanted: Option<&Fields>,
    sink: &mut Sink,
) -> Result<(), Fault> {
    for (field, root) in schema.root_schema().get_fields().iter().enumerate() {
        if !root.is_primitive() || root.get_physical_type() != Physical::INT96 {
            continue;
        }
        let only = ProjectionMask::roots(schema, [field]);
        let levels = [levels(schema, only.clone(), None)?, levels(schema, only, wanted)?];
        let [mut as_nanos, mut as_micros] = levels.each_ref().map(|levels| Steps::new(opened, levels));
        while let Some((nanos, micros)) = as_nanos.next()?.zip(as_micros.next()?) {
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
mod memory_tests;
#[cfg(test)]
mod tests;
