//! Our types in SQLite's four.

use blobsluice_model::decimal::as_float;
use blobsluice_model::moment::spell;
use blobsluice_model::types::ColumnType;
use rusqlite::types::ValueRef;

use crate::sql::columns::Cell;

pub fn stored<'a>(cell: Cell<'a>, kind: ColumnType, scratch: &'a mut Vec<u8>) -> ValueRef<'a> {
    match (cell, kind) {
        (Cell::Null, _) => ValueRef::Null,
        (Cell::Fixed(value), ColumnType::Integer | ColumnType::Boolean) => ValueRef::Integer(value),
        // SQLite would turn NaN into NULL.
        (Cell::Fixed(bits), ColumnType::Float) if !f64::from_bits(bits.cast_unsigned()).is_nan() => {
            ValueRef::Real(f64::from_bits(bits.cast_unsigned()))
        }
        (Cell::Fixed(value), _) => {
            scratch.clear();
            spell(kind, value, scratch);
            // Its date functions want minutes in an offset.
            scratch.extend(if kind == ColumnType::TimestampTz { &b":00"[..] } else { b"" });
            ValueRef::Text(scratch)
        }
        (Cell::Bytes(text), ColumnType::Decimal) => number(text).unwrap_or(ValueRef::Text(text)),
        (Cell::Bytes(bytes), ColumnType::Bytes) => ValueRef::Blob(bytes),
        (Cell::Bytes(text), _) => ValueRef::Text(text),
    }
}

/// The decimal as a number, if that prints as the same value.
fn number(bytes: &[u8]) -> Option<ValueRef<'static>> {
    let text = str::from_utf8(bytes).ok()?;
    if let Ok(integer) = text.parse() {
        return Some(ValueRef::Integer(integer));
    }
    let infinity = text.ends_with("Infinity").then(|| text.parse().ok()).flatten();
    as_float(bytes).or(infinity).map(ValueRef::Real)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_a_number_only_where_that_is_exact() {
        assert_eq!(number(b"9007199254740993"), Some(ValueRef::Integer(9_007_199_254_740_993)));
        for text in ["1.50", "0.30000000000000004", "1.0000000000000000000", "1e300", "0e-999"] {
            assert_eq!(number(text.as_bytes()), Some(ValueRef::Real(text.parse().unwrap())));
        }
        for text in ["70000000000000000001", "12345678901234567.89", "1e400", "1e-400"] {
            assert_eq!(number(text.as_bytes()), None, "{text}");
        }
    }
}
