//! Writes to the ledger with `on conflict` and `returning`. Each function does what the method of the same name in
//! `Statements` promises.

use crate::sql::names::{ledger_table, quoted, quoted_list};
use crate::sql::{Insert, Naming, Statement, Statements};

pub fn upsert(dialect: &impl Statements, insert: Insert<'_>, key: &[&str]) -> Statement {
    let others = insert.columns.iter().copied().filter(|column| !key.contains(column));
    let clause = on_conflict(key, others);
    let mut statement = dialect.insert(insert);
    statement.sql += &format!(" {clause}");
    statement
}

pub fn insert_and_lock(dialect: &impl Statements, keys: Insert<'_>, selected: &[&str]) -> Vec<Statement> {
    // Setting a column to its own value locks a row that exists and returns it, which `do nothing` would not.
    let clause = on_conflict(keys.columns, keys.columns.first().copied());
    let mut statement = dialect.insert(keys);
    statement.sql += &format!(" {clause} returning {}", quoted_list(selected.iter().copied()));
    vec![statement]
}

pub fn increment_table_count(dialect: &impl Naming, pipeline: &str) -> Vec<Statement> {
    let pipelines = dialect.sql_name(&ledger_table("pipelines"));
    let sql = format!("update {pipelines} set tables = tables + 1 where name = $1 returning tables");
    vec![Statement { sql, parameters: vec![pipeline.into()] }]
}

fn on_conflict<'a>(key: &[&str], updated: impl IntoIterator<Item = &'a str>) -> String {
    format!("on conflict ({}) do update set {}", quoted_list(key.iter().copied()), take_new_values(updated))
}

/// The assignments that give these columns the values of the row that could not be inserted.
pub fn take_new_values<'a>(columns: impl IntoIterator<Item = &'a str>) -> String {
    let assignments: Vec<_> =
        columns.into_iter().map(|name| format!("{0} = excluded.{0}", quoted(name))).collect();
    assignments.join(", ")
}
