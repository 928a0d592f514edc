//! What a Destination's tables can hold. A loader tells a decoder, which makes a bad row of what would not fit.

use std::fmt;
use std::str::FromStr;

use crate::decimal::Decimal;
use crate::moment::DAY;
use crate::types::ColumnType;

/// What bounds the size of a table's rows and keys, beside `limits.record_size`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Capacity {
    #[default]
    Unbounded,
    /// A row must fit a page of 8 KiB, and a key a third of one.
    PostgresPage,
    MySql(MySqlLimits),
}

impl Capacity {
    /// The limit of its type that a value, as a batch holds it, is beyond.
    pub fn exceeded_by(self, kind: ColumnType, value: &[u8]) -> Option<&'static str> {
        match self {
            Self::Unbounded | Self::PostgresPage => None,
            Self::MySql(_) => MySqlLimits::exceeded_by(kind, value),
        }
    }
}

/// Those of a server of MySQL or MariaDB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MySqlLimits {
    /// Its `max_allowed_packet`, which a row must fit.
    pub packet_bytes: usize,
}

impl MySqlLimits {
    pub const WHOLE_DIGITS: i64 = 35;
    pub const FRACTION_DIGITS: i64 = 30;
    /// 9999-12-31, in days since 1970.
    pub const LAST_DAY: i64 = 2_932_896;
    /// What `__version` may have.
    pub const VERSION_CHARACTERS: usize = 128;
    /// An index has 3,072 bytes and counts four for each character. A staging table takes some for itself.
    const KEY_CHARACTERS: usize = 760;

    /// What each of a key's columns may have. Numbers get a share too, so that none shrinks when one becomes text.
    pub fn key_characters(key_columns: usize, has_version: bool) -> usize {
        (Self::KEY_CHARACTERS - usize::from(has_version) * Self::VERSION_CHARACTERS) / key_columns.max(1)
    }

    /// The limit of its type that a value, as a batch holds it, is beyond.
    #[inline]
    pub fn exceeded_by(kind: ColumnType, value: &[u8]) -> Option<&'static str> {
        let fixed = || value.try_into().map_or(0, i64::from_le_bytes);
        let is_late = |day| (day > Self::LAST_DAY).then_some("the last year is 9999");
        match kind {
            ColumnType::Decimal if !Decimal::parse(value).is_some_and(|it| Self::holds_decimal(&it)) => {
                Some("a decimal has at most 35 digits before its point, and 30 after it")
            }
            ColumnType::Float if !f64::from_bits(fixed().cast_unsigned()).is_finite() => {
                Some("a float is neither NaN nor infinite")
            }
            ColumnType::Date => is_late(fixed()),
            ColumnType::Timestamp | ColumnType::TimestampTz => is_late(fixed().div_euclid(DAY)),
            _ => None,
        }
    }

    #[inline]
    pub fn holds_decimal(decimal: &Decimal<'_>) -> bool {
        if decimal.point() <= Self::WHOLE_DIGITS && decimal.scale() <= Self::FRACTION_DIGITS {
            return true;
        }
        let (digits, point) = decimal.significant();
        point <= Self::WHOLE_DIGITS && digits.len() as i64 - point <= Self::FRACTION_DIGITS
    }
}

const POSTGRES_PAGE: &str = "postgres_page";
const MYSQL: &str = "mysql:";

/// As a loader sends it.
impl fmt::Display for Capacity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unbounded => Ok(()),
            Self::PostgresPage => out.write_str(POSTGRES_PAGE),
            Self::MySql(limits) => write!(out, "{MYSQL}{}", limits.packet_bytes),
        }
    }
}

impl FromStr for Capacity {
    type Err = strum::ParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.strip_prefix(MYSQL).map(str::parse)) {
            ("", _) => Ok(Self::Unbounded),
            (POSTGRES_PAGE, _) => Ok(Self::PostgresPage),
            (_, Some(Ok(packet_bytes))) => Ok(Self::MySql(MySqlLimits { packet_bytes })),
            _ => Err(strum::ParseError::VariantNotFound),
        }
    }
}

impl TryFrom<&str> for Capacity {
    type Error = strum::ParseError;

    fn try_from(text: &str) -> Result<Self, Self::Error> {
        text.parse()
    }
}
