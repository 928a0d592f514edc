//! From the values that formats find to the types that columns have.

mod convert;
mod evidence;
mod moment;
mod number;

use blobsluice_config::{DateOrder, DecimalSeparator, Rule};
use blobsluice_model::types::ColumnType;

pub use self::convert::Converter;
pub use self::evidence::Evidence;
use self::number::Style;

/// One cell, as its format found it. Text is free of NUL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    /// From a format without types: it is whatever it spells.
    Loose(&'a str),
    /// A JSON string: text, unless it spells an ISO date or timestamp.
    String(&'a str),
    Text(&'a str),
    /// An integer if it is whole and fits 64 bits, and else a decimal.
    Number(&'a str),
    Decimal(&'a str),
    /// A value of a fixed-width type, as a batch holds it.
    Fixed(ColumnType, i64),
    Json(&'a str),
    Bytes(&'a [u8]),
}

impl Value<'_> {
    /// About what it takes in a batch.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Null | Self::Fixed(..) => 0,
            Self::Loose(text)
            | Self::String(text)
            | Self::Text(text)
            | Self::Number(text)
            | Self::Decimal(text)
            | Self::Json(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    /// Appends what a text column gets.
    #[inline]
    pub fn spell(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Loose(text)
            | Self::String(text)
            | Self::Text(text)
            | Self::Number(text)
            | Self::Decimal(text)
            | Self::Json(text) => out.extend_from_slice(text.as_bytes()),
            Self::Fixed(kind, value) => blobsluice_model::moment::spell(kind, value, out),
            Self::Bytes(bytes) => out.extend([r"\x", &hex::encode(bytes)].concat().as_bytes()),
        }
    }

    pub fn is_blank(self) -> bool {
        match self {
            Self::Loose(text) => trimmed(text).is_empty(),
            other => other == Self::Null,
        }
    }

    pub fn spelled(self) -> String {
        let mut text = Vec::new();
        self.spell(&mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Appends the value as JSON. What JSON has no type for becomes a string.
    pub fn write_json(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend(b"null"),
            Self::Fixed(ColumnType::Float, bits) if f64::from_bits(bits.cast_unsigned()).is_finite() => {
                self.spell(out);
            }
            Self::Number(_)
            | Self::Decimal(_)
            | Self::Json(_)
            | Self::Fixed(ColumnType::Boolean | ColumnType::Integer, _) => self.spell(out),
            Self::Loose(text) | Self::String(text) | Self::Text(text) => write_json_string(text, out),
            _ => write_json_string(&self.spelled(), out),
        }
    }
}

pub fn write_json_string(text: &str, out: &mut Vec<u8>) {
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// Whether the text spells a number or a date in any way. A header's cells seldom do.
pub fn looks_typed(text: &str) -> bool {
    let text = trimmed(text);
    Style::ALL.iter().any(|style| number::kind(text, *style, false, &mut Vec::new()).is_some())
        || moment::parse(text).is_some()
}

#[inline]
fn trimmed(text: &str) -> &[u8] {
    match text.as_bytes() {
        bytes @ [b'!'..=b'~', .., b'!'..=b'~'] => bytes,
        _ => text.trim().as_bytes(),
    }
}

/// How one column of one file spells its numbers and dates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    style: Style,
    order: Option<DateOrder>,
}

/// What a rule and a file's dialect allow for one field.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub declared: Option<ColumnType>,
    infer_types: bool,
    infer_dates: bool,
    styles: &'static [Style],
    order: Option<DateOrder>,
}

impl Policy {
    pub fn new(rule: &Rule, declared: Option<ColumnType>, split_by_commas: bool) -> Self {
        let styles: &[Style] = match rule.decimal_separator {
            Some(DecimalSeparator::Point) => &[Style::GroupedPoint],
            Some(DecimalSeparator::Comma) => &[Style::GroupedComma],
            None if split_by_commas => &[Style::Point],
            None => &Style::ALL,
        };
        let infer_types = rule.infer_types || declared.is_some();
        let infer_dates = rule.infer_types && rule.infer_dates || declared.is_some();
        Self { declared, infer_types, infer_dates, styles, order: rule.date_order }
    }

    /// The reading to try before the values have proved one. If it fits them all, it is the one they prove.
    pub fn first_reading(self) -> Reading {
        Reading { style: self.styles[0], order: self.order }
    }

    /// Under a declared type, a value of any other kind is read from its text.
    #[inline]
    fn loosen<'a>(self, value: Value<'a>) -> Value<'a> {
        match value {
            Value::String(text) | Value::Text(text) if self.declared.is_some() => Value::Loose(text),
            other => other,
        }
    }
}

/// A boolean as it may be spelled in a column that is known to hold one.
pub fn flag(text: &[u8]) -> Option<bool> {
    let is_among = |words: [&[u8]; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_true = is_among([b"true", b"t", b"yes", b"y", b"1"]);
    (is_true || is_among([b"false", b"f", b"no", b"n", b"0"])).then_some(is_true)
}

#[inline]
fn boolean(text: &[u8]) -> Option<bool> {
    match text.len() {
        4 => text.eq_ignore_ascii_case(b"true").then_some(true),
        5 => text.eq_ignore_ascii_case(b"false").then_some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
