//! The types and definitions of a table's columns, and its primary key.

use blobsluice_model::Fault;
use blobsluice_model::table::{MySqlLimits, Table};
use blobsluice_model::types::ColumnType;

use crate::sql::columns;
use crate::sql::names::quoted;

/// An invisible column that keeps the rows of two long paths apart, since an index has only the start of a path. No
/// column from a file can have this name.
pub const FILE_DIGEST: &str = "__file#";
/// How many characters of `__file` an index has.
pub const INDEXED_PATH: usize = 500;
/// A longer path gets a digest. That leaves room in the index for the names of a source and a container, which
/// `rename` can put in front of it.
const LONGEST_PLAIN_PATH: usize = 128;
const MAX_COLUMNS: usize = 1017;

pub fn file_digest(file: &[u8]) -> i64 {
    if file.len() <= LONGEST_PLAIN_PATH {
        return 0;
    }
    let hash = blake3::hash(file);
    i64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at]))
}

/// JSON is text, since MySQL's own type rounds long numbers. A `timestamptz` is a `datetime`, since the servers'
/// `timestamp` ends in 2038.
pub fn type_name(kind: ColumnType) -> &'static str {
    match kind {
        ColumnType::Untyped | ColumnType::Text | ColumnType::Json => "longtext",
        ColumnType::Boolean => "tinyint(1)",
        ColumnType::Integer => "bigint",
        ColumnType::Decimal => "decimal(65,30)",
        ColumnType::Float => "double",
        ColumnType::Date => "date",
        ColumnType::Time => "time(6)",
        ColumnType::Timestamp | ColumnType::TimestampTz => "datetime(6)",
        ColumnType::Bytes => "longblob",
    }
}

/// A type from the catalogue, as [`type_name`] spells it. A key's columns have a length, which only the server checks.
pub fn plain_type(reported: &str) -> &str {
    match reported.split_once('(') {
        Some(("varchar", _)) => type_name(ColumnType::Text),
        Some(("varbinary", _)) => type_name(ColumnType::Bytes),
        Some(("bigint", "20)")) => type_name(ColumnType::Integer),
        _ => reported,
    }
}

pub fn definition(table: &Table, name: &str, kind: ColumnType) -> String {
    let (column, plain) = (quoted(name), type_name(kind));
    let characters = MySqlLimits::key_characters(table.layout.key.len(), table.layout.version);
    match (name, kind) {
        ("__version", _) => {
            format!("{column} varchar({}) not null default ''", MySqlLimits::VERSION_CHARACTERS)
        }
        ("__file" | "__line", _) => format!("{column} {plain} not null"),
        _ if !columns::key_names(table).contains(&name) => format!("{column} {plain}"),
        (_, ColumnType::Untyped | ColumnType::Text | ColumnType::Json) => {
            format!("{column} varchar({characters}) not null")
        }
        (_, ColumnType::Bytes) => format!("{column} varbinary({characters}) not null"),
        _ => format!("{column} {plain} not null"),
    }
}

/// The parts of the table's primary key, with commas between them. The digest comes last, so that a row can be found
/// without it.
pub fn primary_key(table: &Table) -> String {
    let names = columns::key_names(table);
    let part = |name: &&str| if *name == "__file" { format!("__file({INDEXED_PATH})") } else { quoted(name) };
    let digest = names.contains(&"__file").then(|| quoted(FILE_DIGEST));
    names.iter().map(part).chain(digest).collect::<Vec<_>>().join(", ")
}

/// Fails if the table, or its staging table, would have more columns than InnoDB allows.
pub fn require_room(table: &Table) -> Result<(), Fault> {
    let (count, own) = (table.columns.len(), columns::staged(table).len() + 1 - table.columns.len());
    if count + own <= MAX_COLUMNS {
        return Ok(());
    }
    Err(Fault::bad_file(
        format!("table {} would need {count} columns, and can have {}", table.name, MAX_COLUMNS - own),
        "drop some in `columns`, or send the file to a `table` of its own",
    ))
}

/// The names of all the columns that a load writes.
pub fn written(table: &Table) -> Vec<&str> {
    columns::all(table).into_iter().map(|(name, _)| name).chain([FILE_DIGEST]).collect()
}
