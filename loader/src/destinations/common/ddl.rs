//! The definitions of the ledger's tables and of users' tables.

use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;

use crate::sql::names::{LEDGER_SCHEMA, ledger_table, quoted};
use crate::sql::{Naming, columns};

/// Builds DDL for one database.
pub struct Ddl {
    pub naming: &'static (dyn Naming + Sync),
    /// The type of a text column that sorts by its bytes, with its collation.
    pub byte_ordered_text: &'static str,
}

impl Ddl {
    /// The statements that make the ledger's tables and indexes, once its schema exists.
    pub fn create_ledger(&self) -> Vec<String> {
        let key = format!("{} not null", self.byte_ordered_text);
        let table = |name, columns: &str| self.ledger_table(name, columns);
        let index = |name, definition| self.ledger_index(name, definition);
        vec![
            table("format", "version bigint not null"),
            table(
                "pipelines",
                "name text primary key, generation bigint not null, settings text not null, \
                 tables bigint not null default 0",
            ),
            table(
                "tables",
                "pipeline text, id text, place text not null, mark text not null, shape text not null, \
                 primary key (pipeline, id)",
            ),
            table(
                "files",
                &format!(
                    "pipeline {key}, key {key}, path text, version_id text, dataset text not null default '', \
                     revision bigint not null default 0, status text, etag text, modified_at text, size bigint, \
                     labels text, fingerprint text, failure text, contents text, primary key (pipeline, key)"
                ),
            ),
            table(
                "rejects",
                &format!(
                    "file text, line bigint, reason text, raw text, version text, pipeline {key}, key {key}"
                ),
            ),
            table(
                "holdings",
                "pipeline text, id text, file text, version text, rows bigint, \
                 primary key (pipeline, id, file, version)",
            ),
            table("history", "pipeline text, at bigint, text text, changed_table text"),
            index("tables", "(place)"),
            index("files", "(pipeline, dataset, key) where dataset <> ''"),
            index("rejects", "(pipeline, key, line)"),
            index("history", "(pipeline, at)"),
        ]
    }

    /// The statements that add the tables of format 2.
    pub fn extend_ledger(&self) -> Vec<String> {
        let (key, time) = (self.byte_ordered_text, self.naming.type_name(ColumnType::TimestampTz));
        let changes = format!(
            "pipeline text, table_name text, file {key} not null, sequence bigint not null, rows bigint not null, \
             committed_at {time} not null, key {key}, primary key (pipeline, table_name, key)"
        );
        vec![
            self.ledger_table("changes", &changes),
            self.ledger_index("changes", "(pipeline, sequence)"),
            self.ledger_table(
                "properties",
                "pipeline text, name text, value text not null, primary key (pipeline, name)",
            ),
            self.ledger_table(
                "alerts",
                "pipeline text, number bigint, alert text not null, primary key (pipeline, number)",
            ),
        ]
    }

    fn ledger_table(&self, name: &str, columns: &str) -> String {
        format!("create table {} ({columns})", self.naming.sql_name(&ledger_table(name)))
    }

    fn ledger_index(&self, table: &str, definition: &str) -> String {
        let index = quoted(&format!("{LEDGER_SCHEMA}_{table}_index"));
        format!("create index {index} on {} {definition}", self.naming.sql_name(&ledger_table(table)))
    }

    pub fn create_table(&self, table: &Table, marker: &str) -> String {
        let name = self.naming.sql_name(&table.name);
        format!(
            "create table {name} ({}, {})",
            self.columns(&columns::all(table)),
            primary_key(table, marker)
        )
    }

    /// The columns' definitions, with commas between them.
    pub fn columns(&self, columns: &[(&str, ColumnType)]) -> String {
        columns.iter().map(|&(name, kind)| self.column(name, kind)).collect::<Vec<_>>().join(", ")
    }

    pub fn column(&self, name: &str, kind: ColumnType) -> String {
        let (column, type_name) = (quoted(name), self.naming.type_name(kind));
        match name {
            "__file" => format!("{column} {}", self.byte_ordered_text),
            "__version" => format!("{column} {type_name} not null default ''"),
            _ => format!("{column} {type_name}"),
        }
    }
}

/// The definition of a table's primary key. The table bears its ownership marker as the name of this constraint.
pub fn primary_key(table: &Table, marker: &str) -> String {
    format!("constraint {} primary key ({})", quoted(marker), columns::primary_key(table).join(", "))
}
