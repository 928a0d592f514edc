//! PostgreSQL's names, types and SQL.

use blobsluice_model::decimal::LARGEST_EXACT_FLOAT;
use blobsluice_model::table::{Table, TableName};
use blobsluice_model::types::ColumnType;

use crate::destinations::common::ddl::Ddl;
use crate::destinations::common::{ledger_writes, merge};
use crate::sql::names::{quoted, quoted_list, staging_table};
use crate::sql::{Datum, Expressions, Insert, Naming, Statement, Statements, columns};

pub const DDL: Ddl = Ddl { naming: &PostgresDialect, byte_ordered_text: r#"text collate "C""# };

pub struct PostgresDialect;

impl Naming for PostgresDialect {
    fn in_byte_order(&self, text: &str) -> String {
        format!(r#"{text} collate "C""#)
    }

    fn sql_name(&self, name: &TableName) -> String {
        format!("{}.{}", quoted(&name.schema), quoted(&name.name))
    }

    fn is_reserved(&self, schema: &str) -> bool {
        schema.starts_with("pg_") || schema == "information_schema"
    }

    fn type_name(&self, kind: ColumnType) -> &'static str {
        match kind {
            ColumnType::Untyped | ColumnType::Text => "text",
            ColumnType::Boolean => "boolean",
            ColumnType::Integer => "bigint",
            ColumnType::Decimal => "numeric",
            ColumnType::Float => "double precision",
            ColumnType::Date => "date",
            ColumnType::Time => "time without time zone",
            ColumnType::Timestamp => "timestamp without time zone",
            ColumnType::TimestampTz => "timestamp with time zone",
            ColumnType::Json => "jsonb",
            ColumnType::Bytes => "bytea",
        }
    }
}

impl Expressions for PostgresDialect {
    fn read_only_query(&self) -> Option<&'static str> {
        Some("select '' where current_setting('transaction_read_only') = 'on'")
    }

    fn in_list(&self, value: &str, parameter: usize) -> String {
        format!("{value} = any(${parameter})")
    }

    fn in_key_list(&self, column: &str, parameter: usize) -> String {
        let bound = |which| format!(r#"(select {which}(item collate "C") from unnest(${parameter}) item)"#);
        format!(
            "{} and {column} between {} and {}",
            self.in_list(column, parameter),
            bound("min"),
            bound("max")
        )
    }

    /// With `= any`, a planner that has no statistics reads all of a pipeline's rows. `offset 0` keeps it from turning
    /// the look-ups into a join.
    fn look_up(&self, query: &str, column: &str, parameter: usize) -> String {
        format!(
            "select found.* from unnest(${parameter}) wanted (value), \
             lateral ({query} and {column} = wanted.value offset 0) found"
        )
    }

    /// With no statistics the planner expects fewer rows than any limit, and so reads and sorts all that match. Given
    /// a limit that it cannot see, it prefers the plan whose first rows come soonest.
    fn page_limit(&self, rows: u32) -> String {
        format!("limit (select {rows})")
    }

    /// Very large and very small numbers are tested first, since casting them to a float would be an error.
    fn beyond_float(&self, column: &str) -> String {
        format!(
            "case when {column} not between -{LARGEST_EXACT_FLOAT} and {LARGEST_EXACT_FLOAT} then true \
             when abs({column}) < 1e-307 then {column} <> 0 else {column}::float8::text::numeric <> {column} end"
        )
    }

    fn spelled(&self, column: &str, _kind: ColumnType) -> String {
        format!("{column}::text")
    }

    fn integer_sum(&self, column: &str) -> String {
        format!("cast(sum({column}) as bigint)")
    }

    fn with_shared_lock(&self, query: &str) -> String {
        format!("{query} for share")
    }
}

impl Statements for PostgresDialect {
    /// Sends one array for each column, since the server is slow to plan thousands of parameters.
    fn insert(&self, Insert { table, columns, rows }: Insert<'_>) -> Statement {
        let mut arrays = vec![Vec::new(); columns.len()];
        for row in rows {
            for (array, datum) in arrays.iter_mut().zip(row) {
                array.push(datum);
            }
        }
        let names = quoted_list(columns.iter().copied());
        let placeholders: Vec<_> = (1..=columns.len()).map(|number| format!("${number}")).collect();
        Statement {
            sql: format!("insert into {table} ({names}) select * from unnest({})", placeholders.join(",")),
            parameters: arrays.into_iter().map(Datum::List).collect(),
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

    fn create_staging_table(&self, table: &Table) -> Vec<Statement> {
        let (name, columns) = (staging_table(table), DDL.columns(&columns::staged(table)));
        vec![format!("create temporary table {name} ({columns}) on commit drop").into()]
    }

    fn create_lookup_table(&self, name: &str, columns: &[(&str, ColumnType)]) -> Vec<Statement> {
        let (first, kind) = columns[0];
        let method = if kind == ColumnType::Text { "hash" } else { "btree" };
        vec![
            format!("create temporary table {name} ({}) on commit drop", DDL.columns(columns)).into(),
            format!("create index on {name} using {method} ({})", quoted(first)).into(),
        ]
    }

    fn analyze_staging_table(&self, table: &Table) -> Vec<Statement> {
        merge::analyze_staging_table(table)
    }

    fn merge(&self, table: &Table) -> Vec<Statement> {
        merge::merge(self, table)
    }
}
