//! SQLite's names and types, and reading and changing its catalogue.

use std::collections::{HashMap, HashSet};

use blobsluice_model::table::{Table, TableName};
use blobsluice_model::types::ColumnType;
use rusqlite::{Connection, Result};

use crate::sql::{Datum, Dialect, columns, quoted};
use crate::store::TableRecord;

const DRAFT: &str = "_blobsluice__draft";

pub struct SqliteDialect;

fn plain(name: &TableName) -> String {
    format!("{}__{}", name.schema, name.name)
}

impl Dialect for SqliteDialect {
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

/// SQLite can add a column, but for any other change the table is made anew.
pub fn alter(connection: &Connection, from: Option<&Table>, to: &TableRecord) -> Result<()> {
    let place = SqliteDialect.place(&to.table.name);
    let before: HashMap<_, _> = from.map(columns::all).into_iter().flatten().collect();
    let (kept, added): (Vec<_>, Vec<_>) =
        columns::all(&to.table).into_iter().partition(|(name, _)| before.contains_key(name));
    let keeps_key = from.is_some_and(|from| columns::primary_key(from) == columns::primary_key(&to.table));
    if keeps_key && kept.iter().all(|(name, kind)| before[name] == *kind) {
        let add = |column| {
            format!("alter table {place} add column {};", columns::definition(&SqliteDialect, column))
        };
        return connection.execute_batch(&added.into_iter().map(add).collect::<String>());
    }
    let found = columns(connection, to)?.into_iter().flatten();
    let foreign: Vec<_> =
        found.filter(|(name, _)| from.is_some() && !before.contains_key(name.as_str())).collect();
    let more: String = foreign.iter().map(|(name, kind)| format!(", {} {kind}", quoted(name))).collect();
    let definitions = columns::definitions(&SqliteDialect, columns::all(&to.table));
    let mut script = format!("create table {DRAFT} ({definitions}{more}, {});", columns::key_constraint(to));
    if from.is_some() {
        let names = columns::names(
            kept.iter().map(|(name, _)| *name).chain(foreign.iter().map(|(name, _)| name.as_str())),
        );
        let casts = kept.iter().map(|(name, kind)| cast(&quoted(name), before[name], *kind));
        let values: Vec<_> = casts.chain(foreign.iter().map(|(name, _)| quoted(name))).collect();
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
