//! Changes a table's columns and key. SQLite can add a column, but for any other change the table is made anew.

use std::collections::HashMap;

use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;
use rusqlite::{Connection, Result};

use super::definitions;
use super::dialect::{DDL, SqliteDialect, unquoted_name};
use crate::destinations::common::ddl;
use crate::sql::names::{conversion_table, quoted, quoted_list};
use crate::sql::{Alteration, Expressions, Naming, columns};

/// The name of a table that is being made anew, until it takes that of the old one.
const DRAFT: &str = "_blobsluice__draft";

/// A column that a user has added to a table.
pub struct UserColumn {
    pub name: String,
    /// As the user wrote it, with the name.
    definition: String,
    is_generated: bool,
}

pub fn user_columns(connection: &Connection, table: &Table) -> Result<Vec<UserColumn>> {
    let name = unquoted_name(&table.name);
    let sql = "select sql from sqlite_schema where type = 'table' and name = ?";
    let create_statement: String = connection.query_row(sql, [&name], |row| row.get(0))?;
    let mut listing =
        connection.prepare_cached("select name, hidden > 1 from pragma_table_xinfo(?) order by cid")?;
    let actual: Vec<(String, bool)> =
        listing.query_map([&name], |row| row.try_into())?.collect::<Result<_>>()?;

    let ours = columns::all(table);
    let mut added = Vec::new();
    for ((name, is_generated), definition) in actual.into_iter().zip(definitions::split(&create_statement)) {
        if ours.iter().all(|(own, _)| *own != name) {
            added.push(UserColumn { name, definition: definition.to_owned(), is_generated });
        }
    }
    Ok(added)
}

pub fn alter_table(
    connection: &Connection,
    from: &Table,
    to: &Table,
    marker: &str,
    user_columns: &[UserColumn],
    alteration: Alteration,
) -> Result<()> {
    let table = SqliteDialect.sql_name(&to.name);
    let grows = alteration == Alteration::Grow;
    let old_kinds: HashMap<_, _> = columns::all(from).into_iter().collect();
    let (kept, added): (Vec<_>, Vec<_>) =
        columns::all(to).into_iter().partition(|(name, _)| old_kinds.contains_key(name));
    let keeps_key = columns::primary_key(from) == columns::primary_key(to);
    let keeps_types = kept.iter().all(|(name, kind)| old_kinds[name] == *kind);
    if grows && keeps_key && keeps_types {
        let add = |(name, kind)| format!("alter table {table} add column {};", DDL.column(name, kind));
        return connection.execute_batch(&added.into_iter().map(add).collect::<String>());
    }

    let mut definitions = DDL.columns(&columns::all(to));
    for column in user_columns {
        definitions += &format!(",{}", column.definition);
    }
    let mut script = format!("create table {DRAFT} ({definitions}, {});", ddl::primary_key(to, marker));
    if alteration != Alteration::Rebuild {
        let copied = user_columns.iter().filter(|column| !column.is_generated).map(|column| &*column.name);
        let names = quoted_list(kept.iter().map(|(name, _)| *name).chain(copied.clone()));
        let casts = kept.iter().enumerate().map(|(position, (name, kind))| {
            let (column, old_kind) = (format!("t.{}", quoted(name)), old_kinds[name]);
            if grows || old_kind == *kind {
                return cast(&column, old_kind, *kind);
            }
            let (conversions, spelled) =
                (conversion_table(position), SqliteDialect.spelled(&column, old_kind));
            format!("(select c.converted from {conversions} c where c.spelling = {spelled})")
        });
        let values: Vec<_> = casts.chain(copied.map(quoted)).collect();
        script += &format!("insert into {DRAFT} ({names}) select {} from {table} t;", values.join(", "));
    }
    script += &format!("drop table {table}; alter table {DRAFT} rename to {table};");
    script += &indexes_and_triggers(connection, to)?;
    connection.execute_batch(&script)
}

/// The script that makes the table's indexes and triggers again, since they are dropped with it.
fn indexes_and_triggers(connection: &Connection, table: &Table) -> Result<String> {
    let mut statement = connection.prepare(
        "select sql || ';' from sqlite_schema where tbl_name = ? and type in ('index', 'trigger') and sql is not null",
    )?;
    statement.query_map([unquoted_name(&table.name)], |row| row.get::<_, String>(0))?.collect()
}

/// The value of a quoted column in its new type. Numbers need no cast, since the new column's type converts them.
fn cast(column: &str, from: ColumnType, to: ColumnType) -> String {
    match (from, to) {
        (ColumnType::Untyped, ColumnType::Untyped | ColumnType::Text) => column.to_owned(),
        (ColumnType::Untyped, _) => "null".to_owned(),
        (ColumnType::Date, ColumnType::Timestamp) => format!("{column} || ' 00:00:00'"),
        (ColumnType::Boolean | ColumnType::Bytes, ColumnType::Text) => SqliteDialect.spelled(column, from),
        _ => column.to_owned(),
    }
}
