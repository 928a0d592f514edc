//! Checks that JSON text is one that a Destination can store as it is.

use blobsluice_config::Limits;
use blobsluice_model::decimal::Decimal;
use serde::de::IgnoredAny;

use crate::rejects::NUL;

/// Checks that `text` is JSON that every Destination can store. If not, gives the reason.
pub fn storable_json(text: &str) -> Result<(), String> {
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| format!("this is not JSON: {error}"))?;
    check_valid_json(text, Limits::default().nesting)
}

/// For text whose grammar has been checked: finds NUL, half a surrogate pair, a number that `numeric` cannot
/// hold, and deep nesting.
pub fn check_valid_json(text: &str, deepest: usize) -> Result<(), String> {
    let (mut rest, mut depth) = (text.as_bytes(), 0);
    while let Some(first) = rest.first() {
        let mut length = 1;
        match first {
            b'"' => length = string_length(rest)?,
            b'[' | b'{' if depth == deepest => return Err(too_deep(deepest)),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'0'..=b'9' => {
                length = rest
                    .iter()
                    .take_while(|it| matches!(it, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'))
                    .count();
                Decimal::parse(&rest[..length]).ok_or("a number has more digits than a database can hold")?;
            }
            _ => {}
        }
        rest = &rest[length..];
    }
    Ok(())
}

pub fn too_deep(deepest: usize) -> String {
    format!("the record is nested more than {deepest} deep (`limits.nesting`)")
}

/// The length of the JSON string that `text` starts with, including both quotes.
fn string_length(text: &[u8]) -> Result<usize, &'static str> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 1;
    while let Some(offset) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += offset;
        at += match unit(at) {
            _ if text[at] == b'"' => return Ok(at + 1),
            Some(0) => return Err(NUL),
            Some(0xd800..=0xdbff) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => 12,
            Some(0xd800..=0xdfff) => return Err("a string holds half of a surrogate pair"),
            _ => 2,
        };
    }
    Ok(text.len())
}
