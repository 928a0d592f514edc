//! Makes an Arrow array of a batch's whole buffers, where their layouts agree. `convert` is the general way, and the
//! oracle of this one. It does no I/O.

use std::sync::Arc;

use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use blobsluice_model::batch::ColumnView;
use blobsluice_model::types::ColumnType;

use super::decimal;
use super::shape::Stored;
use crate::sql::{BatchColumn, Cell};

/// `None` if the values must be converted one at a time.
pub fn column(column: &BatchColumn<'_>, to: Stored, rows: usize) -> Option<ArrayRef> {
    if let Some(view) = column.packed() {
        return of_view(column.kind, to, view, rows);
    }
    if let Some(lines) = column.line_numbers() {
        return Some(primitive::<Int64Type>(to, lines.iter().copied().map(i64::from_le_bytes), None));
    }
    match (column.cell(0), to) {
        _ if !column.is_constant() => None,
        (Cell::Bytes(text), Stored::String) => {
            Some(Arc::new(StringArray::new_repeated(str::from_utf8(text).ok()?, rows)))
        }
        (Cell::Fixed(time), Stored::Timestamp) => {
            Some(primitive::<TimestampMicrosecondType>(to, std::iter::repeat_n(time, rows), None))
        }
        _ => None,
    }
}

fn of_view(kind: ColumnType, to: Stored, view: ColumnView<'_>, rows: usize) -> Option<ArrayRef> {
    let valid = NullBuffer::new(BooleanBuffer::new(Buffer::from(view.validity()), 0, rows));
    let nulls = Some(valid).filter(|valid| valid.null_count() > 0);
    Some(match (kind, to) {
        (ColumnType::Boolean, _) => {
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| view.fixed(row) != 0), nulls))
        }
        (ColumnType::Integer, _) => primitive::<Int64Type>(to, view.fixed_values(), nulls),
        (ColumnType::Float, _) => primitive::<Float64Type>(
            to,
            view.fixed_values().map(|bits| f64::from_bits(bits.cast_unsigned())),
            nulls,
        ),
        (ColumnType::Date, _) if view.fixed_values().all(|days| i32::try_from(days).is_ok()) => {
            primitive::<Date32Type>(to, view.fixed_values().map(|days| days as i32), nulls)
        }
        (ColumnType::Timestamp | ColumnType::TimestampTz, _) => {
            primitive::<TimestampMicrosecondType>(to, view.fixed_values(), nulls)
        }
        (ColumnType::Decimal, Stored::Decimal(scale)) => {
            let mut values = Vec::with_capacity(rows);
            for (row, text) in view.byte_values().enumerate() {
                values.push(if view.is_null(row) { 0 } else { decimal::scaled(text, scale)? });
            }
            primitive::<Decimal128Type>(to, values.into_iter(), nulls)
        }
        (ColumnType::Text | ColumnType::Json, _) => {
            let offsets = OffsetBuffer::from_lengths(view.byte_values().map(<[u8]>::len));
            Arc::new(StringArray::try_new(offsets, Buffer::from(view.all_bytes()), nulls).ok()?)
        }
        _ => return None,
    })
}

fn primitive<T: ArrowPrimitiveType>(
    to: Stored,
    values: impl Iterator<Item = T::Native>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(Vec::from_iter(values).into(), nulls).with_data_type(to.in_arrow()))
}

#[cfg(test)]
mod tests {
    use blobsluice_model::batch::ColumnBuilder;

    use super::*;
    use crate::destinations::delta::data::convert;

    #[test]
    fn it_gives_what_the_general_way_gives() {
        for (kind, to) in [
            (ColumnType::Boolean, Stored::Boolean),
            (ColumnType::Date, Stored::Date),
            (ColumnType::Decimal, Stored::Decimal(4)),
            (ColumnType::Integer, Stored::Long),
            (ColumnType::Float, Stored::Double),
            (ColumnType::Timestamp, Stored::TimestampNtz),
            (ColumnType::TimestampTz, Stored::Timestamp),
            (ColumnType::Text, Stored::String),
        ] {
            let (mut builder, mut cells) = (ColumnBuilder::new(kind), Vec::new());
            let texts = if kind == ColumnType::Decimal { ["-1.5", "0", "1e20"] } else { ["", "é", "abc"] };
            for (row, text) in (0..19).zip(texts.into_iter().cycle()) {
                if kind.is_fixed_width() {
                    builder.push_fixed(row << 10);
                    cells.push(Cell::Fixed(row << 10));
                } else {
                    builder.push_bytes(text.as_bytes());
                    cells.push(Cell::Bytes(text.as_bytes()));
                }
            }
            for row in [2, 8, 18] {
                builder.set_null(row);
                cells[row] = Cell::Null;
            }
            let packed = builder.finish(0);
            let whole = of_view(kind, to, ColumnView::trusted(&packed), cells.len());
            assert_eq!(whole, convert::column(kind, to, cells.into_iter()), "{kind}");
        }
    }
}
