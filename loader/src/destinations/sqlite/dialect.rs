//! SQLite's names, types and SQL.

use blobsluice_model::decimal::LARGEST_EXACT_FLOAT;
use blobsluice_model::moment::spell;
use blobsluice_model::table::{Table, TableName};
use blobsluice_model::types::ColumnType;

use crate::destinations::common::ddl::Ddl;
use crate::destinations::common::{ledger_writes, merge};
use crate::sql::names::{quoted, quoted_list, staging_table};
use crate::sql::{Expressions, Insert, Naming, Statement, Statements, columns};

pub const DDL: Ddl = Ddl { naming: &SqliteDialect, byte_ordered_text: "text" };

/// Starts the spelling of a number that is stored as a float.
const REAL: &str = "real ";

pub struct SqliteDialect;

/// The table's name in the catalogue. SQLite has no schemas, so the schema is part of the name.
pub fn unquoted_name(name: &TableName) -> String {
    format!("{}__{}", name.schema, name.name)
}

impl Naming for SqliteDialect {
    fn sql_name(&self, name: &TableName) -> String {
        quoted(&unquoted_name(name))
    }

    fn is_reserved(&self, schema: &str) -> bool {
        schema == "sqlite" || schema.starts_with("sqlite_")
    }

    fn type_name(&self, kind: ColumnType) -> &'static str {
        match kind {
            ColumnType::Untyped | ColumnType::Text | ColumnType::Json => "text",
            ColumnType::Boolean => "boolean",
            ColumnType::Integer => "integer",
            // A decimal column has no declared type. With a numeric one, SQLite would round the text of a long decimal.
            ColumnType::Decimal => "",
            ColumnType::Float => "real",
            ColumnType::Date => "date",
            ColumnType::Time => "time",
            ColumnType::Timestamp => "timestamp",
            ColumnType::TimestampTz => "timestamptz",
            ColumnType::Bytes => "blob",
        }
    }
}

impl Expressions for SqliteDialect {
    /// A list is sent as a JSON array.
    fn in_list(&self, value: &str, parameter: usize) -> String {
        format!("{value} in (select value from json_each(${parameter}))")
    }

    /// This also finds the decimals that no float equals, since they are stored as text, which sorts after every
    /// number.
    fn beyond_float(&self, column: &str) -> String {
        format!("{column} not between -{LARGEST_EXACT_FLOAT} and {LARGEST_EXACT_FLOAT}")
    }

    /// A cast may round a float. `quote` does not, but may give more digits than the float needs.
    fn spelled(&self, column: &str, kind: ColumnType) -> String {
        match kind {
            ColumnType::Boolean => {
                format!("case {column} when 1 then 'true' when 0 then 'false' else {column} end")
            }
            ColumnType::Bytes => format!(r"iif({column} is null, null, '\x' || lower(hex({column})))"),
            ColumnType::Float | ColumnType::Decimal => {
                format!("iif(typeof({column}) = 'real', '{REAL}' || quote({column}), cast({column} as text))")
            }
            _ => format!("cast({column} as text)"),
        }
    }

    fn respelled(&self, text: &str, kind: ColumnType) -> String {
        let real = text.strip_prefix(REAL).filter(|_| kind.is_number()).and_then(|it| it.parse::<f64>().ok());
        let Some(real) = real else { return text.to_owned() };
        let mut spelling = Vec::new();
        spell(ColumnType::Float, real.to_bits().cast_signed(), &mut spelling);
        String::from_utf8_lossy(&spelling).into_owned()
    }

    fn integer_sum(&self, column: &str) -> String {
        format!("cast(sum({column}) as bigint)")
    }

    /// A writer has the whole database to itself, so nothing that it reads can change.
    fn with_shared_lock(&self, query: &str) -> String {
        query.to_owned()
    }
}

impl Statements for SqliteDialect {
    fn insert(&self, Insert { table, columns, rows }: Insert<'_>) -> Statement {
        let names = quoted_list(columns.iter().copied());
        let tuple = format!("({})", vec!["?"; columns.len()].join(","));
        let tuples = vec![tuple.as_str(); rows.len()].join(",");
        Statement {
            sql: format!("insert into {table} ({names}) values {tuples}"),
            parameters: rows.into_iter().flatten().collect(),
        }
    }

    fn upsert(&self, insert: Insert<'_>, key: &[&str]) -> Statement {
        ledger_writes::upsert(self, insert, key)
    }

    fn insert_and_lock(&self, keys: Insert<'_>, selected: &[&str]) -> Vec<Statement> {
        ledger_writes::insert_and_lock(self, keys, selected)
    }

    fn increment_table_count(&self, pipeline: &str) -> Vec<Statement> {
        ledger_writes::increment_table_count(self, pipeline)
    }

    /// A temporary table lasts as long as its connection, so an earlier load may have left this one.
    fn create_staging_table(&self, table: &Table) -> Vec<Statement> {
        let (name, columns) = (staging_table(table), DDL.columns(&columns::staged(table)));
        vec![
            format!("drop table if exists temp.{name}").into(),
            format!("create temporary table {name} ({columns})").into(),
        ]
    }

    fn create_lookup_table(&self, name: &str, columns: &[(&str, ColumnType)]) -> Vec<Statement> {
        let (definitions, first) = (DDL.columns(columns), quoted(columns[0].0));
        vec![
            format!("drop table if exists temp.{name}").into(),
            format!("create temporary table {name} ({definitions}, unique ({first}))").into(),
        ]
    }

    fn analyze_staging_table(&self, table: &Table) -> Vec<Statement> {
        merge::analyze_staging_table(table)
    }

    fn merge(&self, table: &Table) -> Vec<Statement> {
        merge::merge(self, table)
    }
}
