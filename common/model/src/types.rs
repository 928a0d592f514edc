//! Column types, and the type that a mixture of two gets.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ColumnType {
    /// Only NULLs and blank values so far. Stored as text until a value gives it a type.
    #[default]
    Untyped,
    Boolean,
    Integer,
    Decimal,
    Float,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Text,
    Json,
    Bytes,
}

impl ColumnType {
    /// The narrowest type that holds the values of both. The order of joins does not matter. Whether a float holds
    /// some integers or decimals depends on their values: see [`crate::table::Field::beyond_float`].
    pub fn join(self, other: Self) -> Self {
        use ColumnType::{Date, Decimal, Float, Integer, Text, Timestamp, Untyped};
        match (self, other) {
            _ if self == other => self,
            (Untyped, typed) | (typed, Untyped) => typed,
            (Integer, Decimal) | (Decimal, Integer) => Decimal,
            (Integer | Decimal, Float) | (Float, Integer | Decimal) => Float,
            (Date, Timestamp) | (Timestamp, Date) => Timestamp,
            _ => Text,
        }
    }

    pub fn holds(self, other: Self) -> bool {
        self.join(other) == self
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    pub fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampTz)
    }

    /// Whether each value takes eight bytes in a batch.
    pub fn is_fixed_width(self) -> bool {
        !matches!(self, Self::Untyped | Self::Decimal | Self::Text | Self::Json | Self::Bytes)
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn the_order_of_joins_does_not_matter() {
        for &a in ColumnType::VARIANTS {
            for &b in ColumnType::VARIANTS {
                assert_eq!(a.join(b), b.join(a));
                for &c in ColumnType::VARIANTS {
                    assert_eq!(a.join(b).join(c), a.join(b.join(c)), "{a} {b} {c}");
                }
            }
        }
    }
}
