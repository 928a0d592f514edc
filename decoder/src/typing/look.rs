//! What one value of a text column looks like, and which key would give it a type.

use std::sync::LazyLock;

use blobsluice_config::TimeFormat;
use blobsluice_model::types::ColumnType;

use super::boolean::boolean;
use super::moment::{self, Day};
use super::number::{self, SEPARATORS};
use super::policy::Policy;
use super::value::trimmed;

/// What people and programs write for no value. Excel's errors start with `#`.
const NULL_WORDS: [&str; 20] = [
    "n/a", "na", "n.a.", "k.a.", "null", "(null)", "<null>", "none", "nil", "nan", "nat", "<na>", r"\n", "-",
    "--", "–", "—", "?", ".", "..",
];
const SYMBOLS: &str = "$€£¥₹₩₽₺₪฿¢%‰";
const CURRENCIES: [&str; 14] =
    ["USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD", "INR", "SEK", "PLN", "US$", "R$", "kr", "zł"];

/// Common spellings that need `formats`, each with the type that it gives.
pub static FORMATS: LazyLock<Vec<(TimeFormat, ColumnType)>> = LazyLock::new(|| {
    let dates = [
        "%d/%m/%y",
        "%m/%d/%y",
        "%d.%m.%y",
        "%d-%m-%y",
        "%m-%d-%y",
        "%y-%m-%d",
        "%d-%b-%y",
        "%d %b %y",
        "%d%b%Y",
        "%A, %B %d, %Y",
        "%A, %d %B %Y",
    ];
    let times = [
        ("", ColumnType::Date),
        (" %H:%M", ColumnType::Timestamp),
        (" %H:%M:%S", ColumnType::Timestamp),
        (" %I:%M %p", ColumnType::Timestamp),
        (" %H:%M:%S %z", ColumnType::TimestampTz),
    ];
    let patterns =
        dates.into_iter().flat_map(|date| times.map(|(time, kind)| (format!("{date}{time}"), kind)));
    patterns.filter_map(|(pattern, kind)| Some((TimeFormat::try_from(pattern).ok()?, kind))).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount, strum::VariantArray)]
pub enum Look {
    Number,
    /// `$5`, `12%`, `(20.00)` or `+1.5`
    DecoratedNumber,
    /// A number whose decimal separator is not the rule's.
    ForeignNumber,
    /// A date, with or without a time, and with no offset.
    Date,
    DateWithOffset,
    /// `27/10/26`
    UnusualDate,
    /// A date whose order of day and month is not the rule's.
    ForeignDate,
    Time,
    Boolean,
    /// `01067` or `+4420123`, which would lose something as a number.
    Code,
    NoValue,
    Text,
}

impl Look {
    /// `text` is trimmed, and not empty.
    pub fn of(text: &str, policy: &Policy, scratch: &mut Vec<u8>) -> Self {
        if !text.bytes().any(|byte| byte.is_ascii_digit()) || text.starts_with('#') {
            return of_word(text);
        }
        let mut is_read = |text: &str, declared| {
            SEPARATORS.map(|separator| number::rewrite(text, separator, declared, scratch).is_some())
        };
        let by_separator = is_read(text, false);
        if by_separator != [false; 2] {
            let is_allowed = policy.separator.is_none_or(|separator| by_separator[separator as usize]);
            return if is_allowed { Self::Number } else { Self::ForeignNumber };
        }
        if let Some(moment) = moment::parse(text.as_bytes()).filter(|_| policy.infer_dates) {
            let is_ordered = matches!(moment.day, Day::Either { .. }) && policy.order.is_some();
            return match moment.kind {
                _ if is_ordered && moment.value(moment.kind, policy.order).is_none() => Self::ForeignDate,
                ColumnType::Time => Self::Time,
                ColumnType::TimestampTz => Self::DateWithOffset,
                _ => Self::Date,
            };
        }
        if is_code(text) {
            Self::Code
        } else if is_read(text, true) != [false; 2]
            || undecorated(text).is_some_and(|(bare, _)| is_read(bare.trim(), true) != [false; 2])
        {
            Self::DecoratedNumber
        } else if policy.infer_dates && formats_of(text) != 0 {
            Self::UnusualDate
        } else {
            Self::Text
        }
    }

    /// The plainest look that gives the same type, if this one gives a type.
    pub fn family(self) -> Option<Self> {
        match self {
            Self::Number | Self::DecoratedNumber | Self::ForeignNumber => Some(Self::Number),
            Self::Date | Self::DateWithOffset | Self::UnusualDate | Self::ForeignDate => Some(Self::Date),
            Self::Time | Self::Boolean => Some(self),
            Self::Code | Self::NoValue | Self::Text => None,
        }
    }

    /// The look of the values in a column of this type.
    pub fn in_column(kind: ColumnType) -> Option<Self> {
        match kind {
            ColumnType::Integer | ColumnType::Decimal | ColumnType::Float => Some(Self::Number),
            ColumnType::Date | ColumnType::Timestamp => Some(Self::Date),
            ColumnType::TimestampTz => Some(Self::DateWithOffset),
            ColumnType::Time => Some(Self::Time),
            ColumnType::Boolean => Some(Self::Boolean),
            ColumnType::Untyped | ColumnType::Text | ColumnType::Json | ColumnType::Bytes => None,
        }
    }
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

fn of_word(text: &str) -> Look {
    let is_error = text.starts_with('#') && (text.ends_with(['!', '?', '#']) || text.contains('/'));
    if boolean(text.as_bytes()).is_some() {
        Look::Boolean
    } else if is_error || NULL_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word)) {
        Look::NoValue
    } else {
        Look::Text
    }
}

/// Digits after a 0, or as many after a `+` as a telephone number has.
fn is_code(text: &str) -> bool {
    let is_digits = |rest: &[u8]| rest.iter().all(|byte| byte.is_ascii_digit() || *byte == b' ');
    match text.as_bytes() {
        [b'0', rest @ ..] => is_digits(rest),
        [b'+', rest @ ..] => rest.len() >= 7 && is_digits(rest),
        _ => false,
    }
}

/// The text without its currency or percent sign, and that sign.
pub fn undecorated(text: &str) -> Option<(String, &str)> {
    if text.len() > 40 {
        return None;
    }
    let is_of_number = |it: char| it.is_ascii_digit() || it.is_whitespace() || "+-−().,'’".contains(it);
    let rest = text.trim_start_matches(is_of_number);
    let sign = rest.split(is_of_number).next()?;
    let is_known = CURRENCIES.contains(&sign) || (sign.chars().count() == 1 && SYMBOLS.contains(sign));
    is_known.then(|| (text.replacen(sign, "", 1), sign))
}

/// A bit for each of [`FORMATS`] that the text fits.
pub fn formats_of(text: &str) -> u64 {
    // Trying them all is slow, so most texts are told apart by their outline.
    let first_word = text.split(' ').next().unwrap_or_default();
    let could_be_one = match first_word.as_bytes() {
        [.., b'd', b'a', b'y', b','] => true,
        // `1.2.10` is more often a version.
        [b'0'..=b'9', ..] if first_word.contains('.') => first_word.len() == 8,
        [b'0'..=b'9', ..] if first_word.len() <= 2 => {
            text.split(' ').nth(1).is_some_and(|month| month.len() == 3)
        }
        [b'0'..=b'9', ..] => (6..=9).contains(&first_word.len()),
        _ => false,
    };
    if !could_be_one {
        return 0;
    }
    let fitting =
        FORMATS.iter().enumerate().filter(|(_, (format, kind))| format.parse(text, *kind).is_some());
    fitting.fold(0, |bits, (index, _)| bits | 1 << index)
}
