//! Numbers in text. None of them passes through a float.

use blobsluice_model::decimal::Decimal;
use blobsluice_model::types::ColumnType;

/// The decimal separator, and whether the other mark may part thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Point,
    Comma,
    GroupedPoint,
    GroupedComma,
}

impl Style {
    pub const ALL: [Self; 4] = [Self::Point, Self::Comma, Self::GroupedPoint, Self::GroupedComma];
}

/// A whole number with no leading zero and no plus sign, which would be lost.
#[inline]
pub fn integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = text.strip_prefix(b"-").map_or((false, text), |digits| (true, digits));
    if !(1..=19).contains(&digits.len()) || (digits[0] == b'0' && digits.len() > 1) {
        return None;
    }
    let mut size = 0u64;
    for digit in digits {
        let digit = digit.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        size = size * 10 + u64::from(digit);
    }
    if negative { 0i64.checked_sub_unsigned(size) } else { size.try_into().ok() }
}

/// Whether the text is a decimal as batches spell it, with nothing that a number would lose.
#[inline]
pub fn is_decimal(text: &[u8]) -> bool {
    Decimal::parse(text).is_some_and(|decimal| !matches!(decimal.whole, [b'0', _, ..]))
        && !text.ends_with(b".")
}

/// The text with a point for its separator and no other marks. With `declared`, `+007` is `7`.
#[inline]
pub fn plain<'a>(text: &'a [u8], style: Style, declared: bool, scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    if style == Style::Point && !declared {
        return Some(text);
    }
    scratch.clear();
    let mut rest = match text {
        [b'-', rest @ ..] => {
            scratch.push(b'-');
            rest
        }
        [b'+', rest @ ..] if declared && !rest.starts_with(b"-") => rest,
        _ => text,
    };
    while declared && matches!(rest, [b'0', b'0'..=b'9', ..]) {
        rest = &rest[1..];
    }
    let (separator, mark) = match style {
        Style::Point | Style::GroupedPoint => (b'.', b','),
        Style::Comma | Style::GroupedComma => (b',', b'.'),
    };
    let (whole, fraction) =
        rest.split_at(rest.iter().position(|byte| *byte == separator).unwrap_or(rest.len()));
    if whole.contains(&mark) {
        let mut groups = whole.split(|byte| *byte == mark);
        let leads = groups.next().is_some_and(|first| matches!(first, [b'1'..=b'9', ..]) && first.len() <= 3);
        let grouped = matches!(style, Style::GroupedPoint | Style::GroupedComma);
        if !(grouped && leads && groups.all(|group| group.len() == 3 && group.iter().all(u8::is_ascii_digit)))
        {
            return None;
        }
    }
    scratch.extend(whole.iter().filter(|byte| **byte != mark));
    if let [_, digits @ ..] = fraction {
        scratch.push(b'.');
        scratch.extend(digits);
    }
    Some(scratch)
}

pub fn kind(text: &[u8], style: Style, declared: bool, scratch: &mut Vec<u8>) -> Option<ColumnType> {
    let text = plain(text, style, declared, scratch)?;
    integer(text).map(|_| ColumnType::Integer).or_else(|| is_decimal(text).then_some(ColumnType::Decimal))
}
