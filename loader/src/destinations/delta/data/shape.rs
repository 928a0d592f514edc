//! The Delta type of each of a table's columns. It does no I/O.

use std::collections::BTreeSet;

use arrow_schema::{DataType, TimeUnit};
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::sql::columns;

/// The digits of every decimal.
pub const PRECISION: u8 = 38;
/// Each change of scale rewrites the table, so there are few steps.
pub const SCALES: [u8; 4] = [4, 9, 18, 28];

/// A Delta type. The outbox stores these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stored {
    Boolean,
    Long,
    Double,
    /// With its scale.
    Decimal(u8),
    Date,
    Timestamp,
    TimestampNtz,
    String,
    Binary,
}

impl Stored {
    /// The type that a new column gets.
    fn of(kind: ColumnType, timestamp_ntz: bool) -> Self {
        match kind {
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Integer => Self::Long,
            ColumnType::Decimal => Self::Decimal(SCALES[0]),
            ColumnType::Float => Self::Double,
            ColumnType::Date => Self::Date,
            ColumnType::Timestamp if timestamp_ntz => Self::TimestampNtz,
            ColumnType::Timestamp | ColumnType::TimestampTz => Self::Timestamp,
            ColumnType::Untyped | ColumnType::Time | ColumnType::Text | ColumnType::Json => Self::String,
            ColumnType::Bytes => Self::Binary,
        }
    }

    /// The type with this name, if a column of `kind` may have it.
    fn named(name: &str, kind: ColumnType) -> Option<Self> {
        let mut allowed = vec![Self::of(kind, false), Self::of(kind, true)];
        if kind == ColumnType::Decimal {
            allowed.extend((0..=PRECISION).map(Self::Decimal).chain([Self::String]));
        }
        allowed.into_iter().find(|stored| stored.name() == name)
    }

    fn name(self) -> String {
        match self {
            Self::Decimal(scale) => return format!("decimal({PRECISION},{scale})"),
            Self::Boolean => "boolean",
            Self::Long => "long",
            Self::Double => "double",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::String => "string",
            Self::Binary => "binary",
        }
        .to_owned()
    }

    pub fn in_arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Long => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Decimal(scale) => DataType::Decimal128(PRECISION, scale.cast_signed()),
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::String => DataType::Utf8,
            Self::Binary => DataType::Binary,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub kind: ColumnType,
    pub stored: Stored,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub fields: Vec<Field>,
}

impl Shape {
    /// The names of the decimal columns that no decimal of Delta holds.
    pub fn decimals_as_strings(&self) -> BTreeSet<String> {
        let is_spilled = |field: &&Field| field.kind == ColumnType::Decimal && field.stored == Stored::String;
        self.fields.iter().filter(is_spilled).map(|field| field.name.clone()).collect()
    }

    /// The shape of `table`, where each column whose kind has not changed keeps its type in this one.
    pub fn grown(&self, table: &Table, timestamp_ntz: bool) -> Self {
        let field = |(name, kind): (&str, ColumnType)| match self.field(name) {
            Some(field) if field.kind == kind => field.clone(),
            _ => Field { name: name.to_owned(), kind, stored: Stored::of(kind, timestamp_ntz) },
        };
        Self { fields: columns::all(table).into_iter().map(field).collect() }
    }

    /// Reads a Delta schema that was written for `table`. The error says how someone has changed it since.
    pub fn read(table: &Table, schema: &str) -> Result<Self, String> {
        if let Some(name) = added_columns(table, schema).first() {
            return Err(format!("column {name} was added"));
        }
        let logged = logged_fields(schema);
        let field = |(name, kind): (&str, ColumnType)| {
            let field = logged.get(name).ok_or_else(|| format!("column {name} is gone"))?;
            if field["nullable"] == false || !field["metadata"]["delta.invariants"].is_null() {
                return Err(format!("column {name} has a constraint"));
            }
            let type_name = field["type"].as_str().unwrap_or("nested");
            let stored = Stored::named(type_name, kind);
            let stored = stored.ok_or_else(|| format!("column {name} is {type_name}, not {kind}"))?;
            Ok(Field { name: name.to_owned(), kind, stored })
        };
        Ok(Self { fields: columns::all(table).into_iter().map(field).collect::<Result<_, String>>()? })
    }

    /// The Delta schema, with the comments that users have given columns in the `old` one.
    pub fn schema(&self, old: &str) -> String {
        let old = logged_fields(old);
        let field = |field: &Field| {
            let comment = old.get(&field.name).and_then(|old| old["metadata"].get("comment"));
            let metadata = comment.map_or(json!({}), |comment| json!({"comment": comment}));
            json!({"name": field.name, "type": field.stored.name(), "nullable": true, "metadata": metadata})
        };
        json!({"type": "struct", "fields": self.fields.iter().map(field).collect::<Vec<_>>()}).to_string()
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The columns of a data file. An untyped one is left out unless it `has_blanks`, so that it can later take any
    /// type with no file rewritten.
    pub fn written(&self, has_blanks: impl Fn(&str) -> bool) -> Vec<Field> {
        let is_written = |field: &&Field| field.kind != ColumnType::Untyped || has_blanks(&field.name);
        self.fields.iter().filter(is_written).cloned().collect()
    }
}

/// The columns of a Delta schema that `table` lacks.
pub fn added_columns(table: &Table, schema: &str) -> Vec<String> {
    let mut logged = logged_fields(schema);
    for (name, _) in columns::all(table) {
        logged.remove(name);
    }
    logged.into_iter().map(|(name, _)| name).collect()
}

fn logged_fields(schema: &str) -> Map<String, Value> {
    let schema: Value = serde_json::from_str(schema).unwrap_or_default();
    let fields = schema["fields"].as_array().into_iter().flatten();
    fields.filter_map(|field| Some((field["name"].as_str()?.to_owned(), field.clone()))).collect()
}
