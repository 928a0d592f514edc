//! The statistics that the log keeps of a data file, by which readers skip it. It does no I/O.

use blobsluice_model::moment;
use blobsluice_model::types::ColumnType;
use chrono::{DateTime, Datelike};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::shape::{Field, Stored};
use super::sortable;
use crate::destinations::delta::folder::DATA;
use crate::destinations::delta::log::actions::Add;
use crate::sql::Cell;

/// As other writers do, only so many of the first columns get statistics. blobsluice's own always do.
const COLUMNS: usize = 32;
/// A text column with a longer bound gets none, since a bound that is cut short can hide rows.
const LONGEST_TEXT: usize = 64;
/// Other writers cut a greatest text to 32 characters or more, and not all of them round it up.
const TRUSTED_BYTES: usize = 31;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stats {
    /// It counts the rows that a deletion vector hides too.
    pub num_records: Option<u64>,
    min_values: Map<String, Value>,
    max_values: Map<String, Value>,
    null_count: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tight_bounds: Option<bool>,
    #[serde(skip)]
    is_ours: bool,
}

impl Stats {
    pub fn of(file: &Add) -> Self {
        let stats: Option<Self> = file.stats.as_ref().and_then(|stats| serde_json::from_str(stats).ok());
        Self { is_ours: file.path.starts_with(DATA), ..stats.unwrap_or_default() }
    }

    /// Of a file that has just been written with these columns.
    pub fn measure(fields: &[Field], footer: &ParquetMetaData) -> Self {
        let rows = footer.file_metadata().num_rows().cast_unsigned();
        let mut stats = Self { num_records: Some(rows), ..Self::default() };
        let is_wanted = |(position, field): &(usize, &Field)| {
            *position < COLUMNS || field.name.starts_with("__") || field.kind == ColumnType::Untyped
        };
        for (position, field) in fields.iter().enumerate().filter(is_wanted) {
            let chunks = footer.row_groups().iter().map(|group| group.column(position).statistics());
            let Some(chunks) = chunks.collect::<Option<Vec<_>>>() else { continue };
            if let Some(nulls) = chunks.iter().map(|chunk| chunk.null_count_opt()).sum::<Option<u64>>() {
                stats.null_count.insert(field.name.clone(), nulls.into());
            }
            if let Some((min, max)) = logged_bounds(field, &chunks) {
                stats.min_values.insert(field.name.clone(), min);
                stats.max_values.insert(field.name.clone(), max);
            }
        }
        stats
    }

    /// Bounds on an integer or text column, as [`sortable`] spells them. Where none is known they take in everything.
    pub fn bounds(&self, name: &str, kind: ColumnType) -> (Vec<u8>, Vec<u8>) {
        let bound = |values: &Map<String, Value>| match (kind, values.get(name)?) {
            (ColumnType::Integer, number) => Some(sortable::of(kind, Cell::Fixed(number.as_i64()?))),
            (ColumnType::Text, text) => Some(sortable::of(kind, Cell::Bytes(text.as_str()?.as_bytes()))),
            _ => None,
        };
        let Some((low, mut high)) = bound(&self.min_values).zip(bound(&self.max_values)) else {
            return (Vec::new(), vec![u8::MAX; 9]);
        };
        if !self.is_ours && high.len() > TRUSTED_BYTES {
            high.truncate(TRUSTED_BYTES);
            high.push(u8::MAX);
        }
        (low, high)
    }

    /// Whether the file may have this column, which was untyped when it was written.
    pub fn may_have_untyped(&self, name: &str) -> bool {
        !self.is_ours || self.null_count.contains_key(name)
    }

    /// The value of `__file`, if every row is known to have the same.
    pub fn only_file(&self) -> Option<&str> {
        let file = self.min_values.get("__file").filter(|min| self.max_values.get("__file") == Some(min));
        file.filter(|_| self.is_ours)?.as_str()
    }
}

/// Floats get none because of NaN, and decimals none because some readers take JSON's numbers for floats.
fn logged_bounds(field: &Field, chunks: &[&Statistics]) -> Option<(Value, Value)> {
    if field.stored == Stored::String {
        let min = chunks.iter().filter_map(|chunk| chunk.min_bytes_opt()).min()?;
        let max = chunks.iter().filter_map(|chunk| chunk.max_bytes_opt()).max()?;
        let is_short = field.name == "__file" || min.len().max(max.len()) <= LONGEST_TEXT;
        return Some((str::from_utf8(min).ok()?.into(), str::from_utf8(max).ok()?.into()))
            .filter(|_| is_short);
    }
    let numbers = chunks.iter().filter_map(|chunk| match chunk {
        Statistics::Int32(chunk) => Some((i64::from(*chunk.min_opt()?), i64::from(*chunk.max_opt()?))),
        Statistics::Int64(chunk) => Some((*chunk.min_opt()?, *chunk.max_opt()?)),
        _ => None,
    });
    let (min, max) = numbers.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let has_four_digits = |year: i32| (1..=9999).contains(&year);
    let date =
        |days| Some(moment::date(days).filter(|date| has_four_digits(date.year()))?.to_string().into());
    let time = |millis| {
        let time = DateTime::from_timestamp_millis(millis).filter(|time| has_four_digits(time.year()))?;
        let zone = if field.stored == Stored::Timestamp { "Z" } else { "" };
        Some(format!("{}{zone}", time.format("%Y-%m-%dT%H:%M:%S%.3f")).into())
    };
    match field.stored {
        Stored::Long => Some((min.into(), max.into())),
        Stored::Date => date(min).zip(date(max)),
        Stored::Timestamp | Stored::TimestampNtz => {
            time(min.div_euclid(1000)).zip(time(max.saturating_add(999).div_euclid(1000)))
        }
        _ => None,
    }
}
