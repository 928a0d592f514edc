//! Spells a batch's rows, as the lines of a LOAD DATA or as the tuples of an INSERT.

use std::io::Write;

use blobsluice_model::decimal::Decimal;
use blobsluice_model::moment::{self, DAY, SECOND};
use blobsluice_model::table::MySqlLimits;
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};
use chrono::Datelike;

use super::columns::{FILE_DIGEST, file_digest};
use super::names::identifier;
use crate::sql::{BatchColumn, Cell};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// Values between tabs, with backslashes for escapes.
    Lines,
    Tuples,
}

enum Piece<'a> {
    /// The separators and values that are the same in every row.
    Constant(Vec<u8>),
    Value(&'a BatchColumn<'a>),
}

pub struct RowWriter<'a> {
    syntax: Syntax,
    pieces: Vec<Piece<'a>>,
}

/// The columns that a [`RowWriter`] gives values for, as a finished statement lists them.
pub fn column_list(columns: &[BatchColumn<'_>]) -> String {
    let digest = file_of(columns).map(|_| FILE_DIGEST);
    columns.iter().map(|column| column.name).chain(digest).map(identifier).collect::<Vec<_>>().join(",")
}

fn file_of<'a>(columns: &[BatchColumn<'a>]) -> Option<&'a [u8]> {
    match columns.iter().find(|column| column.name == "__file" && column.is_constant())?.cell(0) {
        Cell::Bytes(file) => Some(file),
        _ => None,
    }
}

impl<'a> RowWriter<'a> {
    pub fn new(syntax: Syntax, columns: &'a [BatchColumn<'a>]) -> Result<Self> {
        let [start, separator, end]: [&[u8]; 3] = match syntax {
            Syntax::Lines => [b"", b"\t", b"\n"],
            Syntax::Tuples => [b"(", b",", b"),"],
        };
        let (mut pieces, mut constant) = (Vec::new(), start.to_vec());
        for (position, column) in columns.iter().enumerate() {
            constant.extend_from_slice(if position == 0 { b"" } else { separator });
            if column.is_constant() {
                write_cell(syntax, column, 0, &mut constant)?;
            } else {
                pieces.extend([Piece::Constant(std::mem::take(&mut constant)), Piece::Value(column)]);
            }
        }
        if let Some(file) = file_of(columns) {
            constant.extend_from_slice(separator);
            write_integer(file_digest(file), &mut constant);
        }
        constant.extend_from_slice(end);
        pieces.push(Piece::Constant(constant));
        Ok(Self { syntax, pieces })
    }

    /// A tuple ends with a comma.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        for piece in &self.pieces {
            match piece {
                Piece::Constant(bytes) => out.extend_from_slice(bytes),
                Piece::Value(column) => write_cell(self.syntax, column, row, out)?,
            }
        }
        Ok(())
    }
}

#[inline]
fn write_cell(syntax: Syntax, column: &BatchColumn<'_>, row: usize, out: &mut Vec<u8>) -> Result<()> {
    match (column.cell(row), column.kind, syntax) {
        (Cell::Null, _, Syntax::Lines) => out.extend_from_slice(br"\N"),
        (Cell::Null, _, Syntax::Tuples) => out.extend_from_slice(b"null"),
        (Cell::Fixed(value), ColumnType::Integer | ColumnType::Boolean, _) => write_integer(value, out),
        (Cell::Fixed(bits), ColumnType::Float, _) => {
            write_float(f64::from_bits(bits.cast_unsigned()), out).ok_or_else(|| unfit(column))?;
        }
        (Cell::Fixed(value), kind, _) => {
            let quote: &[u8] = if syntax == Syntax::Tuples { b"'" } else { b"" };
            out.extend_from_slice(quote);
            write_moment(kind, value, out).ok_or_else(|| unfit(column))?;
            out.extend_from_slice(quote);
        }
        (Cell::Bytes(text), ColumnType::Decimal, _) => {
            write_decimal(text, out).ok_or_else(|| unfit(column))?
        }
        (Cell::Bytes(bytes), _, Syntax::Lines) => write_escaped(bytes, out),
        (Cell::Bytes(bytes), ColumnType::Bytes, Syntax::Tuples) => {
            out.extend_from_slice(format!("x'{}'", hex::encode(bytes)).as_bytes());
        }
        (Cell::Bytes(text), _, Syntax::Tuples) => write_quoted(text, out),
    }
    Ok(())
}

/// A decoder makes a bad row of such a value, so it can only be a file's own time.
#[cold]
fn unfit(column: &BatchColumn<'_>) -> Fault {
    let cause = format!("a value is beyond what a {} column of MySQL or MariaDB holds", column.kind);
    Fault::bad_file(cause, "correct the file's modification time")
}

fn write_integer(value: i64, out: &mut Vec<u8>) {
    let (mut digits, mut start, mut rest) = ([0; 20], 20, value.unsigned_abs());
    while rest > 0 || start == digits.len() {
        start -= 1;
        digits[start] = b'0' + (rest % 10) as u8;
        rest /= 10;
    }
    out.extend_from_slice(if value < 0 { b"-" } else { b"" });
    out.extend_from_slice(&digits[start..]);
}

/// The exponent makes the server read a float, and not a decimal.
fn write_float(value: f64, out: &mut Vec<u8>) -> Option<()> {
    value.is_finite().then(|| write!(out, "{value:e}").ok())?
}

/// With no exponent, which would make the server read a float.
fn write_decimal(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let decimal = Decimal::parse(text).filter(MySqlLimits::holds_decimal)?;
    if text.len() <= MySqlLimits::FRACTION_DIGITS as usize && !text.iter().any(u8::is_ascii_alphabetic) {
        out.extend_from_slice(text);
        return Some(());
    }
    let (digits, point) = decimal.significant();
    let digit =
        |place: i64| b'0' + usize::try_from(place).ok().and_then(|at| digits.get(at).copied()).unwrap_or(0);
    out.extend_from_slice(if decimal.negative { b"-" } else { b"" });
    out.extend((point.min(1) - 1..point).map(digit));
    out.push(b'.');
    out.extend((point..(digits.len() as i64).max(point + 1)).map(digit));
    Some(())
}

/// A `timestamptz` is stored as its time in UTC.
fn write_moment(kind: ColumnType, value: i64, out: &mut Vec<u8>) -> Option<()> {
    match kind {
        ColumnType::Date => write_date(value, out)?,
        ColumnType::Time => write_time(value, out),
        _ => {
            write_date(value.div_euclid(DAY), out)?;
            out.push(b' ');
            write_time(value.rem_euclid(DAY), out);
        }
    }
    Some(())
}

fn write_date(days: i64, out: &mut Vec<u8>) -> Option<()> {
    let date = moment::date(days).filter(|_| days <= MySqlLimits::LAST_DAY)?;
    let year = i64::from(date.year());
    let ([a, b], [c, d]) = (two_digits(year / 100), two_digits(year));
    let ([e, f], [g, h]) = (two_digits(date.month().into()), two_digits(date.day().into()));
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
    Some(())
}

fn write_time(micros: i64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / SECOND, micros % SECOND);
    let [[a, b], [c, d], [e, f]] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
    if fraction > 0 {
        out.push(b'.');
        out.extend_from_slice([fraction / 10_000, fraction / 100, fraction].map(two_digits).as_flattened());
    }
}

fn two_digits(number: i64) -> [u8; 2] {
    [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8]
}

fn write_escaped(mut bytes: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = bytes.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n')) {
        out.extend_from_slice(&bytes[..at]);
        out.extend_from_slice(match bytes[at] {
            b'\t' => br"\t",
            b'\n' => br"\n",
            _ => br"\\",
        });
        bytes = &bytes[at + 1..];
    }
    out.extend_from_slice(bytes);
}

fn write_quoted(text: &[u8], out: &mut Vec<u8>) {
    for part in text.split(|byte| *byte == b'\'') {
        out.push(b'\'');
        out.extend_from_slice(part);
        out.push(b'\'');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_spelled_in_full_or_refused() {
        let padded = format!("1.5{}", "0".repeat(40));
        for (text, expected) in [
            ("-1.50", Some("-1.50")),
            ("1e-3", Some("0.001")),
            ("-12.5e3", Some("-12500.0")),
            ("1.25e1", Some("12.5")),
            ("0e-999", Some("0.0")),
            (&padded, Some("1.5")),
            ("1e35", None),
            ("1e-31", None),
            ("NaN", None),
        ] {
            let mut out = Vec::new();
            let written = write_decimal(text.as_bytes(), &mut out).map(|()| str::from_utf8(&out).unwrap());
            assert_eq!(written, expected, "{text}");
        }
    }
}
