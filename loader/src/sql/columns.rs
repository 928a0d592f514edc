//! A table's columns as the database has them, blobsluice's own included.

use blobsluice_model::table::{DELETED_AT, Table};
use blobsluice_model::types::ColumnType::{self, Boolean, Integer, Json, Text, TimestampTz};

use super::names::quoted;

/// The columns that came from files, and then blobsluice's own.
pub fn all(table: &Table) -> Vec<(&str, ColumnType)> {
    let layout = &table.layout;
    let own = [
        ("__file", Text, true),
        ("__line", Integer, true),
        ("__version", Text, layout.version),
        ("__metadata", Json, layout.metadata),
        ("__tags", Json, layout.tags),
        ("__rescued", Json, layout.rescued),
        ("__modified_at", TimestampTz, true),
        ("__loaded_at", TimestampTz, true),
        (DELETED_AT, TimestampTz, layout.deleted_at),
    ];
    let own = own.into_iter().filter_map(|(name, kind, is_present)| is_present.then_some((name, kind)));
    table.columns.iter().map(|column| (column.name.as_str(), column.kind)).chain(own).collect()
}

/// The columns of the table's staging table. A staged row also has the number of its batch, and may ask for its key
/// to be deleted.
pub fn staged(table: &Table) -> Vec<(&str, ColumnType)> {
    let mut columns = all(table);
    columns.extend([("__order", Integer), ("__deleted", Boolean)]);
    columns
}

/// The quoted names of the primary key's columns.
pub fn primary_key(table: &Table) -> Vec<String> {
    key_names(table).into_iter().map(quoted).collect()
}

/// The names of the columns that tell one row from another.
pub fn key_names(table: &Table) -> Vec<&str> {
    let mut key: Vec<&str> = if table.is_keyed() {
        let positions = table.bind(&table.layout.key).into_iter().flatten();
        positions.map(|position| table.columns[position].name.as_str()).collect()
    } else if table.layout.single_file {
        vec!["__line"]
    } else {
        vec!["__file", "__line"]
    };
    if table.layout.version {
        key.push("__version");
    }
    key
}
