//! Our types in SQLite's four.

use blobsluice_model::decimal::Decimal;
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
    let (real, decimal) = (text.parse::<f64>().ok()?, Decimal::parse(bytes)?);
    let is_short = decimal.whole.len() + decimal.fraction.len() <= 15 && decimal.exponent.abs() < 280;
    let is_exact =
        is_short || significant(decimal) == significant(Decimal::parse(format!("{real:e}").as_bytes())?);
    is_exact.then_some(ValueRef::Real(real))
}

/// The digits between the outer zeros, and where the point stands among them.
fn significant(decimal: Decimal<'_>) -> (Vec<u8>, i64) {
    let leading = decimal.digits().take_while(|digit| *digit == 0).count();
    let mut digits: Vec<_> = decimal.digits().skip(leading).collect();
    while digits.pop_if(|digit| *digit == 0).is_some() {}
    let point = if digits.is_empty() { 0 } else { decimal.point() - leading as i64 };
    (digits, point)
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
