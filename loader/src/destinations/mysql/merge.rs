//! Merges a staging table into its table. `on duplicate key update` would not do: where a unique index of a user's
//! refused a row, it would overwrite a row with another key.

use blobsluice_model::table::Table;

use super::{columns, ddl};
use crate::sql::names::{quoted, quoted_list, staging_table};
use crate::sql::{Naming, Statement, staging};

/// Does what `Statements::remove_losing_rows` promises. Only the keys that come more than once are ranked, since a
/// window is slow. MySQL can open a temporary table only once in a statement, so each step has a table of its own.
pub fn remove_losing_rows(dialect: &impl Naming, table: &Table) -> Vec<Statement> {
    let (staged, key, options) = (staging_table(table), columns::primary_key(table), ddl::options());
    let row = format!("{key}, __order, __line");
    let rank = format!("row_number() over ({})", staging::ranking(dialect, table));
    let statements = [
        format!(
            "create temporary table repeated (primary key ({key})) {options} select {key} from {staged} group by {key} having count(*) > 1"
        ),
        format!(
            "create temporary table losers (primary key ({row})) {options} select {row} from \
             (select {row}, {rank} as __rank from repeated join {staged} using ({key})) ranked where __rank > 1"
        ),
        format!("delete s from losers join {staged} s using ({row})"),
        "drop temporary table repeated, losers".to_owned(),
    ];
    statements.map(Statement::from).into()
}

/// Does what `Statements::merge` promises.
pub fn merge(dialect: &impl Naming, table: &Table) -> Vec<Statement> {
    let (target, staged, names) =
        (dialect.sql_name(&table.name), staging_table(table), columns::written(table));
    let values: Vec<_> = names.iter().map(|name| format!("s.{}", quoted(name))).collect();
    let insert = format!(
        "insert into {target} ({}) select {} from {staged} s",
        quoted_list(names.iter().copied()),
        values.join(", ")
    );
    if !table.is_keyed() {
        return vec![format!("{insert} where s.__deleted is null").into()];
    }

    let (key, same_key) = (crate::sql::columns::key_names(table), staging::same_key(table));
    let pairs = format!("{staged} s straight_join {target} t force index (primary) on {same_key}");
    let replaced = names.iter().filter(|name| !key.contains(name));
    let assignments: Vec<_> = replaced.map(|name| format!("t.{0} = s.{0}", quoted(name))).collect();
    let update = format!("update {pairs} set {} where s.__deleted is null", assignments.join(", "));
    let mut statements = if staging::is_ordered(table) {
        vec![format!("delete t from {pairs} where s.__deleted"), update]
    } else {
        vec![format!("{update} and {}", staging::supersedes(dialect, table, "s"))]
    };
    statements.push(format!(
        "{insert} left join {target} t on {same_key} where s.__deleted is null and t.__line is null"
    ));
    statements.into_iter().map(Statement::from).collect()
}
