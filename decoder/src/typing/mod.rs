//! From the values that formats find to the types that columns have.

mod approximate;
mod convert;
mod doubt;
mod evidence;
mod look;
mod moment;
mod number;
mod number_evidence;
mod policy;
mod profile;
mod remarks;

use blobsluice_model::types::ColumnType;

pub use self::approximate::approximate;
pub use self::convert::Converter;
pub use self::evidence::Evidence;
pub use self::policy::{Policy, Reading};
pub use self::profile::{Obstacle, Profile};
pub use self::remarks::{Remark, Remarks};

/// The most of a value that a message shows.
const EXCERPT_BYTES: usize = 80;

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

/// A value for a message to show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Example {
    pub line: u64,
    /// As [`excerpt`] gives it.
    pub text: String,
}

impl Example {
    pub fn new(line: u64, text: &str) -> Self {
        Self { line, text: excerpt(text) }
    }
}

/// The start of the text, between backticks.
pub fn excerpt(text: &str) -> String {
    let text = text.trim();
    let kept = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    format!("`{}{}`", kept.replace('`', "'"), if kept.len() < text.len() { "…" } else { "" })
}

pub fn looks_like_number(text: &str) -> bool {
    let mut scratch = Vec::new();
    number::SEPARATORS.iter().any(|it| number::rewrite(text.trim(), *it, false, &mut scratch).is_some())
}

/// Whether the text spells a number or a date in any way. A header's cells seldom do.
pub fn looks_typed(text: &str) -> bool {
    let bytes = trimmed(text);
    number::integer(bytes).is_some() || moment::parse(bytes).is_some() || looks_like_number(text)
}

#[inline]
fn trimmed(text: &str) -> &[u8] {
    match text.as_bytes() {
        bytes @ [b'!'..=b'~', .., b'!'..=b'~'] => bytes,
        _ => text.trim().as_bytes(),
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
mod distinct;
#[cfg(test)]
mod tests;
