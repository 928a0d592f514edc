//! The definitions of the ledger's tables, of users' tables and of temporary ones. Every table has a primary key,
//! since some servers insist on one.

use blobsluice_model::table::{MySqlLimits, Table};
use blobsluice_model::types::ColumnType;

use super::columns::{self, FILE_DIGEST, INDEXED_PATH};
use super::names::table_name;
use super::text::literal;
use crate::sql::names::{ledger_table, quoted, staging_table};

/// Each server runs only its own comment.
pub const COLLATE: &str = "/*M! collate utf8mb4_nopad_bin */ /*!80000 collate utf8mb4_0900_bin */";
/// Numbers the rows of a table that has no key of its own.
const ROW_NUMBER: &str = "row_id bigint not null auto_increment invisible";

pub fn options() -> String {
    format!("engine = InnoDB row_format = dynamic character set utf8mb4 {COLLATE}")
}

pub fn ledger_name(name: &str) -> String {
    quoted(&table_name(&ledger_table(name)))
}

/// The statements that make those of the ledger's tables that are missing. `format` comes last.
pub fn create_ledger() -> Vec<(&'static str, String)> {
    let (pipeline, id) = ("pipeline varchar(100) not null", "varchar(64) not null");
    // An index counts four bytes for each character, so a key is bytes. It has at most 1,024 of a path, and a digest.
    let key = r#""key" varbinary(1100) not null"#;
    let version = format!("version varchar({})", MySqlLimits::VERSION_CHARACTERS);
    let tables = [
        ("pending", format!("id {id} primary key, step longtext not null, is_committed tinyint(1) not null")),
        ("pipelines", "name varchar(100) primary key, generation bigint not null, settings longtext not null, tables bigint not null default 0".to_owned()),
        ("tables", format!("{pipeline}, id {id}, place varchar(255) not null, mark varchar(255) not null, shape longtext not null, primary key (pipeline, id), index (place)")),
        ("files", format!(
            "{pipeline}, {key}, path longtext, version_id text, dataset {id} default '', revision bigint not null default 0, \
             status varchar(32), etag text, modified_at text, size bigint, labels text, fingerprint text, \
             failure longtext, contents longtext, primary key (pipeline, \"key\"), index (pipeline, dataset, \"key\")"
        )),
        ("rejects", format!(
            "file longtext, line bigint not null, reason longtext, raw longtext, version text, {pipeline}, {key}, {ROW_NUMBER}, \
             primary key (pipeline, \"key\", line, row_id), index (row_id)"
        )),
        ("holdings", format!(
            "{pipeline}, id {id}, file longtext not null, {version} not null, \"rows\" bigint, {ROW_NUMBER} primary key, \
             file_digest binary(32) as (unhex(sha2(file, 256))) stored invisible, \
             unique (pipeline, id, file_digest, version), index (pipeline, id, file({INDEXED_PATH}))"
        )),
        ("history", format!("{pipeline}, at bigint, text longtext, changed_table text, {ROW_NUMBER} primary key, index (pipeline, at)")),
        ("changes", format!(
            "{pipeline}, table_name varchar(200) not null, file longtext not null, sequence bigint not null, \"rows\" bigint not null, \
             committed_at datetime(6) not null, {key}, primary key (pipeline, table_name, \"key\"), index (pipeline, sequence)"
        )),
        ("properties", format!("{pipeline}, name varchar(600) not null, value longtext not null, primary key (pipeline, name)")),
        ("alerts", format!("{pipeline}, number bigint not null, alert longtext not null, primary key (pipeline, number)")),
        ("format", "version bigint primary key".to_owned()),
    ];
    tables
        .map(|(name, columns)| {
            (name, format!("create table {} ({columns}) {}", ledger_name(name), options()))
        })
        .into()
}

/// The table bears its ownership marker as its comment.
pub fn create_table(table: &Table, marker: &str) -> String {
    format!(
        "create table {} ({} invisible, primary key ({})) {} comment = {}",
        quoted(&table_name(&table.name)),
        definitions(table, crate::sql::columns::all(table)),
        columns::primary_key(table),
        options(),
        literal(marker)
    )
}

/// The rows of a keyed table are kept in the order of their keys, which is the quickest order to merge them in.
pub fn create_staging_table(table: &Table) -> String {
    let key = if table.is_keyed() { columns::primary_key(table) + ", " } else { String::new() };
    let definitions = definitions(table, crate::sql::columns::staged(table));
    format!(
        "create temporary table {} ({definitions}, primary key ({key}__order, __line)) {}",
        staging_table(table),
        options()
    )
}

pub fn create_lookup_table(name: &str, columns: &[(&str, ColumnType)]) -> String {
    let definition =
        |(name, kind): &(&str, ColumnType)| format!("{} {}, ", quoted(name), columns::type_name(*kind));
    let index = columns.iter().take(1).map(|(name, kind)| match kind {
        ColumnType::Text => format!(", index ({}({INDEXED_PATH}))", quoted(name)),
        _ => format!(", index ({})", quoted(name)),
    });
    let (definitions, index): (String, String) = (columns.iter().map(definition).collect(), index.collect());
    format!("create temporary table {name} ({definitions}{ROW_NUMBER} primary key{index}) {}", options())
}

/// `query` has a column `__file`.
pub fn create_table_of_files(name: &str, query: &str) -> String {
    format!(
        "create temporary table {name} (row_id bigint auto_increment primary key, __file longtext, \
         index (__file({INDEXED_PATH}))) {} {query}",
        options()
    )
}

/// They end with that of [`FILE_DIGEST`].
fn definitions(table: &Table, listed: Vec<(&str, ColumnType)>) -> String {
    let each: String =
        listed.into_iter().map(|(name, kind)| columns::definition(table, name, kind) + ", ").collect();
    format!("{each}{} bigint not null default 0", quoted(FILE_DIGEST))
}
