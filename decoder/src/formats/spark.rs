//! Recognises the Parquet and Avro files in which Spark counted old dates in the Julian calendar.

use blobsluice_model::types::ColumnType;

/// 1582-10-15, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1900-01-01. Before it, Spark's timestamps also differ by the offsets of local mean time.
const FIRST_STANDARD_DAY: i64 = -25_567;

/// `metadata` gives the file's value for a key.
pub fn has_old_calendar<'a>(metadata: impl Fn(&str) -> Option<&'a [u8]>) -> bool {
    let is_legacy =
        ["org.apache.spark.legacyDateTime", "org.apache.spark.legacyINT96"].map(&metadata) != [None; 2];
    // Before Spark 3.1 a file did not name its calendar, and before 2.4 not even Spark's version.
    let is_old_spark = match metadata("org.apache.spark.version") {
        Some(version) => version.starts_with(b"2.") || version.starts_with(b"3.0."),
        None => metadata("org.apache.spark.sql.parquet.row.metadata").is_some(),
    };
    is_legacy || is_old_spark
}

/// Whether the two calendars may disagree on a value of this type and day.
pub fn depends_on_calendar(kind: ColumnType, day: i64) -> bool {
    day < if kind == ColumnType::Date { FIRST_GREGORIAN_DAY } else { FIRST_STANDARD_DAY }
}

pub fn warning(line: u64, column: &str, value: &str) -> String {
    format!(
        "line {line}: {value} in column {column} may be some days or minutes off, since Spark wrote the file in its \
         legacy calendar; have it written by Spark 3.1 or later, with `datetimeRebaseModeInWrite` and \
         `int96RebaseModeInWrite` set to CORRECTED"
    )
}
