//! Builds a column of a data file from values of the same type or a narrower one. It does no I/O.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, PrimitiveBuilder};
use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, StringArray};
use blobsluice_model::moment::{self, DAY};
use blobsluice_model::types::ColumnType;

use super::decimal::{self, Digits};
use super::shape::Stored;
use crate::sql::Cell;

/// Casts as PostgreSQL does. `None` if some value does not fit `to`.
pub fn column<'a>(
    from: ColumnType,
    to: Stored,
    cells: impl ExactSizeIterator<Item = Cell<'a>>,
) -> Option<ArrayRef> {
    let mut scratch = Vec::new();
    match to {
        Stored::Boolean => {
            Some(Arc::new(cells.map(|cell| fixed(cell).map(|value| value != 0)).collect::<BooleanArray>()))
        }
        Stored::Long => primitive::<Int64Type>(to, cells, fixed),
        Stored::Double => primitive::<Float64Type>(to, cells, |cell| float(from, cell)),
        Stored::Decimal(scale) => primitive::<Decimal128Type>(to, cells, |cell| {
            decimal::scaled(spelled(from, cell, &mut scratch)?, scale)
        }),
        Stored::Date => primitive::<Date32Type>(to, cells, |cell| fixed(cell)?.try_into().ok()),
        Stored::Timestamp | Stored::TimestampNtz => {
            let unit = if from == ColumnType::Date { DAY } else { 1 };
            primitive::<TimestampMicrosecondType>(to, cells, |cell| fixed(cell)?.checked_mul(unit))
        }
        Stored::String => {
            let mut texts = BinaryBuilder::with_capacity(cells.len(), 8 * cells.len());
            cells.for_each(|cell| texts.append_option(spelled(from, cell, &mut scratch)));
            Some(Arc::new(StringArray::try_from_binary(texts.finish()).ok()?))
        }
        Stored::Binary => {
            let mut values = BinaryBuilder::with_capacity(cells.len(), 8 * cells.len());
            cells.for_each(|cell| values.append_option(spelled(ColumnType::Text, cell, &mut scratch)));
            Some(Arc::new(values.finish()))
        }
    }
}

/// Counts in the digits that these numbers would need as decimals.
pub fn measure<'a>(from: ColumnType, cells: impl Iterator<Item = Cell<'a>>, digits: &mut Digits) {
    let mut scratch = Vec::new();
    for cell in cells {
        if let Some(text) = spelled(from, cell, &mut scratch) {
            digits.add(text);
        }
    }
}

/// The value as text, or `None` for NULL.
#[inline]
pub fn spelled<'a>(kind: ColumnType, cell: Cell<'a>, scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    scratch.clear();
    match cell {
        Cell::Null => return None,
        Cell::Bytes(bytes) if kind == ColumnType::Bytes => {
            scratch.extend(b"\\x");
            scratch.extend(hex::encode(bytes).bytes());
        }
        Cell::Bytes(text) => return Some(text),
        Cell::Fixed(value) => moment::spell(kind, value, scratch),
    }
    Some(scratch)
}

fn primitive<'a, T: ArrowPrimitiveType>(
    to: Stored,
    cells: impl ExactSizeIterator<Item = Cell<'a>>,
    mut value: impl FnMut(Cell<'a>) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let mut values = PrimitiveBuilder::<T>::with_capacity(cells.len()).with_data_type(to.in_arrow());
    for cell in cells {
        match cell {
            Cell::Null => values.append_null(),
            _ => values.append_value(value(cell)?),
        }
    }
    Some(Arc::new(values.finish()))
}

fn fixed(cell: Cell<'_>) -> Option<i64> {
    if let Cell::Fixed(value) = cell { Some(value) } else { None }
}

fn float(from: ColumnType, cell: Cell<'_>) -> Option<f64> {
    match cell {
        Cell::Fixed(bits) if from == ColumnType::Float => Some(f64::from_bits(bits.cast_unsigned())),
        Cell::Fixed(integer) => Some(integer as f64),
        Cell::Bytes(text) => {
            let float: f64 = str::from_utf8(text).ok()?.parse().ok()?;
            let overflows = float.is_infinite() && text.last().is_some_and(u8::is_ascii_digit);
            (!overflows).then_some(float)
        }
        Cell::Null => None,
    }
}
