//! Copies a whole array into a batch, where no value of it needs a word in the rejects or the warnings.

use arrow_array::cast::AsArray;
use arrow_array::types as arrow;
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_schema::{DataType, TimeUnit};
use blobsluice_model::batch::ColumnBuilder;
use blobsluice_model::moment::{self, DAY};
use blobsluice_model::types::ColumnType;

use super::column::Column;
use crate::formats::row::Row;
use crate::typing::{Converter, Value};

/// `None` if the rows must be taken one at a time.
pub fn fill(column: &Column, array: &dyn Array, converter: &mut Converter) -> Option<()> {
    let (first, out) = (converter.column.rows(), &mut converter.column);
    match (column, array.data_type()) {
        _ if out.kind() != column.kind() => return each_value(column, array, converter),
        (Column::Fixed(..), DataType::Int64) => copy::<arrow::Int64Type>(array, out, |it| it),
        (Column::Fixed(..), DataType::Int32) => copy::<arrow::Int32Type>(array, out, i64::from),
        (Column::Fixed(..), DataType::Float64) => {
            copy::<arrow::Float64Type>(array, out, |it| it.to_bits().cast_signed())
        }
        (Column::Fixed(..), DataType::Boolean) => {
            out.extend_fixed(array.as_boolean().values().iter().map(i64::from))
        }
        (Column::Moment(..), DataType::Date32) => moments::<arrow::Date32Type>(array, out, 1)?,
        (Column::Moment(..), DataType::Timestamp(TimeUnit::Millisecond, _)) => {
            moments::<arrow::TimestampMillisecondType>(array, out, 1000)?
        }
        (Column::Moment(..), DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            moments::<arrow::TimestampMicrosecondType>(array, out, 1)?
        }
        (Column::Text, _) => {
            let (strings, offsets) = (array.as_string::<i32>(), array.as_string::<i32>().value_offsets());
            let text = strings.value_data().get(*offsets.first()? as usize..*offsets.last()? as usize)?;
            if memchr::memchr(0, text).is_some() {
                return None;
            }
            out.extend_bytes(text, offsets[1..].iter().map(|end| (end - offsets[0]).cast_unsigned()));
        }
        _ => return each_value(column, array, converter),
    }
    for row in array.nulls().map(|valid| !valid.inner()).iter().flat_map(|nulls| nulls.set_indices()) {
        out.set_null(first + row);
    }
    Some(())
}

fn copy<T: ArrowPrimitiveType>(
    array: &dyn Array,
    out: &mut ColumnBuilder,
    convert: impl Fn(T::Native) -> i64,
) {
    out.extend_fixed(array.as_primitive::<T>().values().iter().copied().map(convert));
}

/// Copies dates or times, multiplied by `unit` to give the batch's own unit. `None` if one is out of range.
fn moments<T: ArrowPrimitiveType<Native: Into<i64>>>(
    array: &dyn Array,
    out: &mut ColumnBuilder,
    unit: i64,
) -> Option<()> {
    let counts = array.as_primitive::<T>().values().iter().map(|count| (*count).into());
    let (least, most) = counts.fold((0, 0), |(least, most), count: i64| (count.min(least), count.max(most)));
    for count in [least, most] {
        moment::date(count.checked_mul(unit)?.div_euclid(if out.kind() == ColumnType::Date {
            1
        } else {
            DAY
        }))?;
    }
    copy::<T>(array, out, |count| count.into() * unit);
    Some(())
}

fn each_value(column: &Column, array: &dyn Array, converter: &mut Converter) -> Option<()> {
    let (mut remarks, mut text) = (Row::default(), String::new());
    for at in 0..array.len() {
        match column.scalar(array, at, &mut remarks, &mut text)? {
            Value::Json(_) => return None,
            Value::Text(text) if text.contains('\0') => return None,
            value => converter.push(value)?,
        }
    }
    remarks.has_no_remarks().then_some(())
}
