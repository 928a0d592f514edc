//! Spells a value so that its bytes compare as PostgreSQL compares values of its type. It does no I/O.

use blobsluice_model::decimal::Decimal;
use blobsluice_model::types::ColumnType;

use crate::sql::Cell;

/// Appends nothing for NULL, which so comes before every value.
#[inline]
pub fn push(kind: ColumnType, cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => {}
        Cell::Fixed(bits) if kind == ColumnType::Float => {
            push_float(f64::from_bits(bits.cast_unsigned()), out)
        }
        Cell::Fixed(number) => push_integer(number, out),
        Cell::Bytes(text) if kind == ColumnType::Decimal => push_decimal(text, out),
        Cell::Bytes(bytes) => {
            out.push(1);
            out.extend_from_slice(bytes);
        }
    }
}

pub fn of(kind: ColumnType, cell: Cell<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    push(kind, cell, &mut out);
    out
}

fn push_integer(number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(&(number ^ i64::MIN).to_be_bytes());
}

fn push_float(float: f64, out: &mut Vec<u8>) {
    let size = if float.is_nan() { i64::MAX } else { float.abs().to_bits().cast_signed() };
    push_integer(if float < 0.0 { -size } else { size }, out);
}

fn push_decimal(text: &[u8], out: &mut Vec<u8>) {
    let Some(decimal) = Decimal::parse(text) else {
        return out.push(match text {
            b"-Infinity" => 0,
            b"Infinity" => 4,
            _ => 5,
        });
    };
    let (digits, point) = decimal.significant();
    if digits.is_empty() {
        out.push(2);
    } else if decimal.negative {
        out.push(1);
        push_integer(-point, out);
        // With the last byte, -1.5 comes after -1.55.
        out.extend(digits.iter().map(|digit| 9 - digit).chain([10]));
    } else {
        out.push(3);
        push_integer(point, out);
        out.extend(digits);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_compare_by_value_however_they_are_spelled() {
        let bytes = |text: &str| of(ColumnType::Decimal, Cell::Bytes(text.as_bytes()));
        let rising = [
            "-Infinity",
            "-10",
            "-1.55",
            "-1.5",
            "-0.001",
            "0",
            "1e-9",
            "1.5",
            "1.55",
            "9",
            "1e1",
            "Infinity",
            "NaN",
        ];
        assert!(rising.map(bytes).is_sorted_by(|a, b| a < b));
        assert_eq!((bytes("1.50"), bytes("-0.0")), (bytes("15e-1"), bytes("0")));
    }

    #[test]
    fn floats_have_one_zero_and_nan_is_the_greatest() {
        let bytes = |float: f64| of(ColumnType::Float, Cell::Fixed(float.to_bits().cast_signed()));
        let rising = [f64::NEG_INFINITY, -2.0, -1.0, 0.0, 1e-300, 3.0, f64::INFINITY, f64::NAN];
        assert!(rising.map(bytes).is_sorted_by(|a, b| a < b));
        assert_eq!(bytes(-0.0), bytes(0.0));
    }
}
