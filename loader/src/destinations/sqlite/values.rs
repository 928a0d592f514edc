//! Converts values to and from SQLite's four types.

use blobsluice_model::decimal::as_float;
use blobsluice_model::moment::spell;
use blobsluice_model::types::ColumnType;
use rusqlite::types::{Value, ValueRef};

use crate::sql::{Cell, Datum};

pub fn from_datum(datum: &Datum) -> Value {
    match datum {
        Datum::Null => Value::Null,
        Datum::Number(number) => Value::Integer(*number),
        Datum::Text(text) => Value::Text(text.clone()),
        Datum::Moment(micros) => from_cell(Cell::Fixed(*micros), ColumnType::TimestampTz, &mut Vec::new())
            .as_str()
            .map_or(Value::Null, |it| it.to_owned().into()),
        Datum::List(items) => Value::Text(serde_json::json!(items).to_string()),
    }
}

pub fn to_datum(value: ValueRef<'_>) -> Datum {
    match value {
        ValueRef::Integer(number) => Datum::Number(number),
        ValueRef::Text(text) => Datum::Text(String::from_utf8_lossy(text).into_owned()),
        _ => Datum::Null,
    }
}

/// A cell as it is stored. `scratch` holds the text of a value that has to be spelled out.
pub fn from_cell<'a>(cell: Cell<'a>, kind: ColumnType, scratch: &'a mut Vec<u8>) -> ValueRef<'a> {
    match (cell, kind) {
        (Cell::Null, _) => ValueRef::Null,
        (Cell::Fixed(value), ColumnType::Integer | ColumnType::Boolean) => ValueRef::Integer(value),
        // NaN is stored as text, since SQLite would turn it into NULL.
        (Cell::Fixed(bits), ColumnType::Float) if !f64::from_bits(bits.cast_unsigned()).is_nan() => {
            ValueRef::Real(f64::from_bits(bits.cast_unsigned()))
        }
        (Cell::Fixed(value), _) => {
            scratch.clear();
            spell(kind, value, scratch);
            // SQLite's date functions want minutes in an offset.
            if kind == ColumnType::TimestampTz {
                scratch.extend_from_slice(b":00");
            }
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
    match text {
        "Infinity" => Some(ValueRef::Real(f64::INFINITY)),
        "-Infinity" => Some(ValueRef::Real(f64::NEG_INFINITY)),
        _ => as_float(bytes).map(ValueRef::Real),
    }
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
