//! SQLite's names and types, and reading and changing its catalogue.

use std::collections::{HashMap, HashSet};

use blobsluice_model::decimal::LARGEST_EXACT_FLOAT;
use blobsluice_model::table::{Capacity, Table, TableName};
use blobsluice_model::types::ColumnType;
use rusqlite::{Connection, Result};

use super::definitions;
use crate::sql::{Alteration, Datum, Dialect, columns, quoted};
use crate::store::TableRecord;

const DRAFT: &str = "_blobsluice__draft";

pub struct SqliteDialect;

fn plain(name: &TableName) -> String {
    format!("{}__{}", name.schema, name.name)
}

impl Dialect for SqliteDialect {
    fn capacity(&self) -> Capacity {
        Capacity::Unbounded
    }

    /// A decimal that no float prints as is stored as text, which sorts after every number.
    fn beyond_float(&self, column: &str) -> String {
        format!("{column} not between -{LARGEST_EXACT_FLOAT} and {LARGEST_EXACT_FLOAT}")
    }

    fn place(&self, name: &TableName) -> String {
        quoted(&plain(name))
    }

    fn is_reserved(&self, schema: &str) -> bool {
        schema == "sqlite" || schema.starts_with("sqlite_")
    }

    fn type_name(&self, kind: ColumnType) -> &'static str {
        match kind {
            ColumnType::Untyped | ColumnType::Text | ColumnType::Json => "text",
            ColumnType::Boolean => "boolean",
            ColumnType::Integer => "integer",
            // Under any name, SQLite would turn the text of a long decimal into a rounded number.
            ColumnType::Decimal => "",
            ColumnType::Float => "real",
            ColumnType::Date => "date",
            ColumnType::Time => "time",
            ColumnType::Timestamp => "timestamp",
            ColumnType::TimestampTz => "timestamptz",
            ColumnType::Bytes => "blob",
        }
    }

    fn by_bytes(&self) -> &'static str {
        ""
    }

    fn among(&self, parameter: usize) -> String {
        format!("in (select value from json_each(${parameter}))")
    }

    fn rows(&self, rows: Vec<Vec<Datum>>) -> (String, Vec<Datum>) {
        let tuples = rows.iter().map(|row| vec!["?"; row.len()].join(",")).collect::<Vec<_>>();
        (format!("values ({})", tuples.join("),(")), rows.into_iter().flatten().collect())
    }

    fn for_share(&self) -> &'static str {
        ""
    }

    fn create_temporary(&self, name: &str, columns: &str) -> Vec<String> {
        vec![
            format!("drop table if exists temp.{name}"),
            format!("create temporary table {name} ({columns})"),
        ]
    }
}

pub fn exists(connection: &Connection, name: &TableName) -> Result<bool> {
    connection.prepare_cached("select 1 from pragma_table_info(?)")?.exists([plain(name)])
}

/// A table's mark is the name of its primary key.
pub fn marks(connection: &Connection) -> Result<HashSet<(String, String)>> {
    let sql = "select substr(sql, instr(sql, 'constraint \"_blobsluice_') + 12), name from sqlite_schema where type = 'table'";
    let mark = |row: &rusqlite::Row<'_>| {
        let (rest, name): (String, String) = row.try_into()?;
        Ok((rest.split('"').next().unwrap_or_default().to_owned(), quoted(&name)))
    };
    connection.prepare(sql)?.query_map([], mark)?.collect()
}

pub fn columns(connection: &Connection, record: &TableRecord) -> Result<Option<Vec<(String, String)>>> {
    let name = plain(&record.table.name);
    let marked = "select 1 from sqlite_schema where type = 'table' and name = ? and instr(sql, ?)";
    if !connection.prepare_cached(marked)?.exists([&name, &record.mark])? {
        return Ok(None);
    }
    let mut statement = connection.prepare_cached("select name, type from pragma_table_info(?)")?;
    statement.query_map([name], |row| row.try_into())?.collect::<Result<_>>().map(Some)
}

pub fn stored_columns(connection: &Connection, name: &TableName) -> Result<Vec<String>> {
    let mut statement = connection.prepare_cached("select name from pragma_table_info(?)")?;
    statement.query_map([plain(name)], |row| row.get(0))?.collect()
}

pub struct UserColumn {
    pub name: String,
    /// As its user wrote it, with the name.
    definition: String,
    is_generated: bool,
}

/// The columns that are there beside those of `table`.
pub fn user_columns(connection: &Connection, table: &Table) -> Result<Vec<UserColumn>> {
    let (name, ours) = (plain(&table.name), columns::all(table));
    let made_by = "select sql from sqlite_schema where type = 'table' and name = ?";
    let statement: String = connection.query_row(made_by, [&name], |row| row.get(0))?;
    let mut listing =
        connection.prepare_cached("select name, hidden > 1 from pragma_table_xinfo(?) order by cid")?;
    let found: Vec<(String, bool)> =
        listing.query_map([&name], |row| row.try_into())?.collect::<Result<_>>()?;
    let defined = found.into_iter().zip(definitions::split(&statement));
    let added = defined.filter(|((name, _), _)| ours.iter().all(|(own, _)| own != name));
    Ok(added
        .map(|((name, is_generated), text)| UserColumn { name, definition: text.to_owned(), is_generated })
        .collect())
}

/// SQLite can add a column, but for any other change the table is made anew.
pub fn alter(
    connection: &Connection,
    from: &Table,
    to: &TableRecord,
    user_columns: &[UserColumn],
    alteration: Alteration,
) -> Result<()> {
    let (place, grows) = (SqliteDialect.place(&to.table.name), alteration == Alteration::Grow);
    let before: HashMap<_, _> = columns::all(from).into_iter().collect();
    let (kept, added): (Vec<_>, Vec<_>) =
        columns::all(&to.table).into_iter().partition(|(name, _)| before.contains_key(name));
    let keeps_key = columns::primary_key(from) == columns::primary_key(&to.table);
    if grows && keeps_key && kept.iter().all(|(name, kind)| before[name] == *kind) {
        let add = |column| {
            format!("alter table {place} add column {};", columns::definition(&SqliteDialect, column))
        };
        return connection.execute_batch(&added.into_iter().map(add).collect::<String>());
    }
    let more: String = user_columns.iter().map(|column| format!(",{}", column.definition)).collect();
    let definitions = columns::definitions(&SqliteDialect, columns::all(&to.table));
    let mut script = format!("create table {DRAFT} ({definitions}{more}, {});", columns::key_constraint(to));
    if grows {
        let copied = user_columns.iter().filter(|column| !column.is_generated).map(|column| &*column.name);
        let names = columns::names(kept.iter().map(|(name, _)| *name).chain(copied.clone()));
        let casts = kept.iter().map(|(name, kind)| cast(&quoted(name), before[name], *kind));
        let values: Vec<_> = casts.chain(copied.map(quoted)).collect();
        script += &format!("insert into {DRAFT} ({names}) select {} from {place};", values.join(", "));
    }
    script += &format!("drop table {place}; alter table {DRAFT} rename to {place};");
    let attached = "select sql || ';' from sqlite_schema where tbl_name = ? and type in ('index', 'trigger') and sql is not null";
    let mut statement = connection.prepare(attached)?;
    script += &statement
        .query_map([plain(&to.table.name)], |row| row.get::<_, String>(0))?
        .collect::<Result<String>>()?;
    connection.execute_batch(&script)
}

/// Numbers need none: the new column's type converts them.
fn cast(column: &str, from: ColumnType, to: ColumnType) -> String {
    match (from, to) {
        (ColumnType::Untyped, ColumnType::Untyped | ColumnType::Text) => column.to_owned(),
        (ColumnType::Untyped, _) => "null".to_owned(),
        (ColumnType::Date, ColumnType::Timestamp) => format!("{column} || ' 00:00:00'"),
        (ColumnType::Boolean, ColumnType::Text) => {
            format!("case {column} when 1 then 'true' when 0 then 'false' end")
        }
        (ColumnType::Bytes, ColumnType::Text) => {
            format!(r"iif({column} is null, null, '\x' || lower(hex({column})))")
        }
        _ => column.to_owned(),
    }
}
