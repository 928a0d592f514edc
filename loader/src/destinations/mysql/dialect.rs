//! The names, types and SQL of MySQL and MariaDB. Where they differ, a statement has both forms, each in a comment
//! that only its own server runs.

use blobsluice_model::decimal::LARGEST_EXACT_FLOAT;
use blobsluice_model::table::{Table, TableName};
use blobsluice_model::types::ColumnType;

use super::names::table_name;
use super::{columns, ddl, merge};
use crate::sql::names::{quoted, quoted_list};
use crate::sql::{Datum, Expressions, Insert, Naming, Statement, Statements};

pub struct MySqlDialect;

impl Naming for MySqlDialect {
    fn sql_name(&self, name: &TableName) -> String {
        quoted(&table_name(name))
    }

    fn is_reserved(&self, _schema: &str) -> bool {
        false
    }

    fn type_name(&self, kind: ColumnType) -> &'static str {
        columns::type_name(kind)
    }

    fn stages_only_winners(&self) -> bool {
        true
    }
}

impl Expressions for MySqlDialect {
    fn read_only_query(&self) -> Option<&'static str> {
        Some("select '' from dual where concat(@@read_only) not in ('0', 'OFF')")
    }

    fn in_list(&self, value: &str, parameter: usize) -> String {
        format!("{value} in (${parameter})")
    }

    fn key_as_text(&self, column: &str) -> String {
        format!("convert({column} using utf8mb4)")
    }

    /// An index on the start of a text gives no order, so `order by` would sort all that follows.
    fn in_index_order(&self, _column: &str) -> String {
        String::new()
    }

    fn differs(&self, left: &str, right: &str) -> String {
        format!("(not ({left} <=> {right}))")
    }

    fn beyond_float(&self, column: &str) -> String {
        let decimal = columns::type_name(ColumnType::Decimal);
        format!(
            "case when {column} not between -{LARGEST_EXACT_FLOAT} and {LARGEST_EXACT_FLOAT} then true \
             else cast(cast({column} as double) as {decimal}) <> {column} end"
        )
    }

    fn spelled(&self, column: &str, kind: ColumnType) -> String {
        let trimmed = format!("trim(trailing '.' from trim(trailing '0' from concat({column})))");
        let text = match kind {
            ColumnType::Untyped | ColumnType::Text | ColumnType::Json => return column.to_owned(),
            ColumnType::Boolean => {
                format!("case when {column} then 'true' when not {column} then 'false' end")
            }
            ColumnType::Integer | ColumnType::Float | ColumnType::Date => format!("concat({column})"),
            ColumnType::Decimal | ColumnType::Time | ColumnType::Timestamp => trimmed,
            ColumnType::TimestampTz => format!("concat({trimmed}, '+00')"),
            ColumnType::Bytes => format!(r"concat('\x', lower(hex({column})))"),
        };
        format!("(convert({text} using utf8mb4) {})", ddl::COLLATE)
    }

    fn integer_sum(&self, column: &str) -> String {
        format!("cast(sum({column}) as signed)")
    }

    fn with_shared_lock(&self, query: &str) -> String {
        format!("{query} lock in share mode")
    }
}

impl Statements for MySqlDialect {
    /// Each row is one parameter, which is a list.
    fn insert(&self, Insert { table, columns, rows }: Insert<'_>) -> Statement {
        let tuples: Vec<_> = (1..=rows.len()).map(|number| format!("(${number})")).collect();
        Statement {
            sql: format!(
                "insert into {table} ({}) values {}",
                quoted_list(columns.iter().copied()),
                tuples.join(",")
            ),
            parameters: rows.into_iter().map(Datum::List).collect(),
        }
    }

    fn upsert(&self, insert: Insert<'_>, key: &[&str]) -> Statement {
        let others =
            insert.columns.iter().filter(|column| !key.contains(column)).map(|column| quoted(column));
        let assignments: Vec<_> =
            others.map(|it| format!("{it} = /*M! values({it}) */ /*!80000 new.{it} */")).collect();
        let mut statement = self.insert(insert);
        statement.sql += &format!(" /*!80000 as new */ on duplicate key update {}", assignments.join(", "));
        statement
    }

    fn insert_and_lock(&self, keys: Insert<'_>, selected: &[&str]) -> Vec<Statement> {
        let mut tests = Vec::new();
        let mut parameters = Vec::new();
        // All the rows have the same values but for the last column, so these lists select no other row.
        for (position, column) in keys.columns.iter().enumerate() {
            let mut values: Vec<_> = keys.rows.iter().map(|row| row[position].clone()).collect();
            values.dedup();
            tests.push(self.in_list(&quoted(column), position + 1));
            parameters.push(Datum::List(values));
        }
        let sql = format!(
            "select {} from {} where {}",
            quoted_list(selected.iter().copied()),
            keys.table,
            tests.join(" and ")
        );
        // Setting a column to its own value locks a row that exists, where `insert ignore` would only share it.
        let clause = format!(" on duplicate key update {0} = {0}", quoted(keys.columns[0]));
        let mut insert = self.insert(keys);
        insert.sql += &clause;
        vec![insert, Statement { sql, parameters }]
    }

    fn increment_table_count(&self, pipeline: &str) -> Vec<Statement> {
        let pipelines = ddl::ledger_name("pipelines");
        let statements = [
            format!("update {pipelines} set tables = tables + 1 where name = $1"),
            format!("select tables from {pipelines} where name = $1"),
        ];
        statements.map(|sql| Statement { sql, parameters: vec![pipeline.into()] }).into()
    }

    /// A delete waits for every row that it reads and that another load has written, so it must not scan.
    fn delete_by_key(&self, table: &str) -> String {
        format!("delete {table} from {table} force index (primary)")
    }

    fn waits_beyond_ranges(&self) -> bool {
        true
    }

    fn rebuilds_in_place(&self) -> bool {
        false
    }

    fn create_staging_table(&self, table: &Table) -> Vec<Statement> {
        vec![ddl::create_staging_table(table).into()]
    }

    fn create_lookup_table(&self, name: &str, columns: &[(&str, ColumnType)]) -> Vec<Statement> {
        vec![ddl::create_lookup_table(name, columns).into()]
    }

    /// ANALYZE TABLE would commit.
    fn analyze_staging_table(&self, _table: &Table) -> Vec<Statement> {
        Vec::new()
    }

    fn remove_losing_rows(&self, table: &Table) -> Vec<Statement> {
        merge::remove_losing_rows(self, table)
    }

    /// MySQL opens a temporary table only once in a statement, and neither server indexes a derived table's text.
    fn set_aside(&self, name: &str, query: &str) -> Option<String> {
        Some(ddl::create_table_of_files(name, query))
    }

    fn merge(&self, table: &Table) -> Vec<Statement> {
        merge::merge(self, table)
    }
}
