//! The values of the rule keys that decide encodings and types.

use blobsluice_model::types::ColumnType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A character encoding, by one of its WHATWG labels: `utf-8`, `utf-16le`, `windows-1252`, `shift_jis`, ...
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct Encoding(pub &'static encoding_rs::Encoding);

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        let found = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        found.map(Self).ok_or_else(|| {
            format!("`{label}` is not a known encoding; use a label such as `windows-1252`, `iso-8859-2` or `utf-16le`")
        })
    }
}

impl From<Encoding> for String {
    fn from(encoding: Encoding) -> Self {
        encoding.0.name().to_owned()
    }
}

/// Which comes first in a date such as `05/06/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum DecimalSeparator {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// A type that a rule can declare. PostgreSQL's names for them work too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeclaredType {
    Text,
    #[serde(alias = "bigint")]
    Integer,
    #[serde(alias = "numeric")]
    Decimal,
    #[serde(alias = "double precision")]
    Float,
    Boolean,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    #[serde(alias = "jsonb")]
    Json,
    #[serde(alias = "bytea")]
    Bytes,
}

impl From<DeclaredType> for ColumnType {
    fn from(declared: DeclaredType) -> Self {
        match declared {
            DeclaredType::Text => Self::Text,
            DeclaredType::Integer => Self::Integer,
            DeclaredType::Decimal => Self::Decimal,
            DeclaredType::Float => Self::Float,
            DeclaredType::Boolean => Self::Boolean,
            DeclaredType::Date => Self::Date,
            DeclaredType::Time => Self::Time,
            DeclaredType::Timestamp => Self::Timestamp,
            DeclaredType::TimestampTz => Self::TimestampTz,
            DeclaredType::Json => Self::Json,
            DeclaredType::Bytes => Self::Bytes,
        }
    }
}

/// What happens when a value does not fit the type that its column has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnTypeConflict {
    /// The column gets a type that holds both.
    #[default]
    Widen,
    /// The column keeps its type, and the value goes into `__rescued`.
    Rescue,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnBadRow {
    /// The row goes to the rejects table, and the file loads.
    #[default]
    Reject,
    /// The file fails.
    Fail,
}
