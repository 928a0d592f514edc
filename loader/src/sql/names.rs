//! Quotes names, and names the tables that are blobsluice's own.

use blobsluice_model::table::{Table, TableName};

pub const LEDGER_SCHEMA: &str = "_blobsluice";

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The names, each quoted, with commas between them.
pub fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(quoted).collect::<Vec<_>>().join(", ")
}

pub fn ledger_table(name: &str) -> TableName {
    TableName { schema: LEDGER_SCHEMA.to_owned(), name: name.to_owned() }
}

/// The quoted name of the temporary table in which a table's rows are staged.
pub fn staging_table(table: &Table) -> String {
    quoted(&format!("stage_{}", table.key.id()))
}

/// The quoted name of the temporary table that has the new values of the column at this position.
pub fn conversion_table(position: usize) -> String {
    quoted(&format!("conversion_{position}"))
}
