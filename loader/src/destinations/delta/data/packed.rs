//! Makes an Arrow array of a batch's whole buffers, where their layouts agree. `convert` is the general way, and the
//! oracle of this one. It does no I/O.

use std::sync::Arc;

use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use blobsluice_model::batch::ColumnView;
use blobsluice_model::types::ColumnType;

use super::shape::Stored;

/// `None` if the values must be converted one at a time.
pub fn column(kind: ColumnType, to: Stored, view: ColumnView<'_>, rows: usize) -> Option<ArrayRef> {
    let valid = NullBuffer::new(BooleanBuffer::new(Buffer::from(view.validity()), 0, rows));
    let nulls = Some(valid).filter(|valid| valid.null_count() > 0);
    match kind {
        ColumnType::Integer => Some(fixed::<Int64Type>(to, view, nulls, |value| value)),
        ColumnType::Float => {
            Some(fixed::<Float64Type>(to, view, nulls, |bits| f64::from_bits(bits.cast_unsigned())))
        }
        ColumnType::Timestamp | ColumnType::TimestampTz => {
            Some(fixed::<TimestampMicrosecondType>(to, view, nulls, |value| value))
        }
        ColumnType::Text | ColumnType::Json => {
            let offsets = OffsetBuffer::from_lengths(view.byte_values().map(<[u8]>::len));
            Some(Arc::new(StringArray::try_new(offsets, Buffer::from(view.all_bytes()), nulls).ok()?))
        }
        _ => None,
    }
}

fn fixed<T: ArrowPrimitiveType>(
    to: Stored,
    view: ColumnView<'_>,
    nulls: Option<NullBuffer>,
    value: impl Fn(i64) -> T::Native,
) -> ArrayRef {
    let values: Vec<_> = view.fixed_values().map(value).collect();
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(to.in_arrow()))
}

#[cfg(test)]
mod tests {
    use blobsluice_model::batch::ColumnBuilder;

    use super::*;
    use crate::destinations::delta::data::convert;
    use crate::sql::Cell;

    #[test]
    fn it_gives_what_the_general_way_gives() {
        for (kind, to) in [
            (ColumnType::Integer, Stored::Long),
            (ColumnType::Float, Stored::Double),
            (ColumnType::Timestamp, Stored::TimestampNtz),
            (ColumnType::TimestampTz, Stored::Timestamp),
            (ColumnType::Text, Stored::String),
        ] {
            let (mut builder, mut cells) = (ColumnBuilder::new(kind), Vec::new());
            for (row, text) in (0..19).zip(["", "é", "abc"].into_iter().cycle()) {
                if kind.is_fixed_width() {
                    builder.push_fixed(row << 40);
                    cells.push(Cell::Fixed(row << 40));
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
            let whole = column(kind, to, ColumnView::trusted(&packed), cells.len());
            assert_eq!(whole, convert::column(kind, to, cells.into_iter()), "{kind}");
        }
    }
}
