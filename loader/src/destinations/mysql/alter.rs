//! Works out how a table gets other columns and another key. It does no I/O.

use std::collections::HashMap;

use blobsluice_model::Result;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;

use super::columns::{FILE_DIGEST, definition, primary_key};
use super::dialect::MySqlDialect;
use super::inventory::StoredColumn;
use super::text::literal;
use crate::sql::names::{conversion_table, quoted};
use crate::sql::{Alteration, Expressions, Naming, clash_with_user_column, columns};

pub struct Plan {
    /// Those of one ALTER TABLE.
    pub clauses: Vec<String>,
    pub added: Vec<String>,
    /// The user's own columns that hold values.
    pub users: Vec<String>,
    /// Each quoted column that keeps its values, with its new value in terms of the old row `t`.
    copied: Vec<(String, String)>,
    changes_values: bool,
}

impl Plan {
    /// `actual` are the columns that the table has now, users' included.
    pub fn new(actual: &[StoredColumn], from: &Table, to: &Table, alteration: Alteration) -> Result<Self> {
        let mut recorded: HashMap<_, _> = columns::all(from).into_iter().collect();
        let old = |name: &str| format!("t.{}", quoted(name));
        let users: Vec<_> = actual
            .iter()
            .filter(|column| !column.is_generated && !recorded.contains_key(column.name.as_str()))
            .map(|column| column.name.clone())
            .collect();
        let copied =
            users.iter().map(String::as_str).chain([FILE_DIGEST]).map(|name| (quoted(name), old(name)));
        let rebuilds = alteration == Alteration::Rebuild;
        let mut plan = Self {
            clauses: Vec::new(),
            added: Vec::new(),
            copied: copied.collect(),
            users,
            changes_values: rebuilds,
        };

        let find = |name: &str| actual.iter().find(|column| column.name.to_lowercase() == name);
        for (position, (name, kind)) in columns::all(to).into_iter().enumerate() {
            let wanted = definition(to, name, kind);
            match (find(name), recorded.remove(name)) {
                (None, _) => {
                    plan.clauses.push(format!("add column {wanted}"));
                    plan.added.push(name.to_owned());
                }
                (Some(_), None) => return Err(clash_with_user_column(name, to)),
                (Some(column), Some(old_kind)) => {
                    let defined = definition(from, name, old_kind);
                    if rebuilds || wanted != defined {
                        plan.clauses.push(modify(column, &defined, &wanted));
                    }
                    let value = new_value(&old(name), old_kind, kind, position, alteration);
                    plan.changes_values |= value != old(name);
                    plan.copied.push((quoted(name), value));
                }
            }
        }
        plan.clauses.extend(
            recorded
                .into_keys()
                .filter(|name| find(name).is_some())
                .map(|name| format!("drop column {}", quoted(name))),
        );
        if primary_key(from) != primary_key(to) {
            plan.clauses.push(format!("drop primary key, add primary key ({})", primary_key(to)));
        }
        Ok(plan)
    }

    /// Whether the server can make the change without touching a row.
    pub fn only_adds_columns(&self) -> bool {
        !self.changes_values && self.clauses.len() == self.added.len()
    }

    /// The lock keeps users from writing to their own columns in rows that have been copied.
    pub fn copy(&self, table: &Table, draft: &str) -> String {
        let (names, values): (Vec<_>, Vec<_>) =
            self.copied.iter().map(|(name, value)| (name.as_str(), value.as_str())).unzip();
        let source = MySqlDialect.sql_name(&table.name);
        format!(
            "insert into {} ({}) select {} from {source} t lock in share mode",
            quoted(draft),
            names.join(", "),
            values.join(", ")
        )
    }
}

/// MODIFY replaces a column's whole definition, so this repeats what a user has added to it.
fn modify(column: &StoredColumn, defined: &str, wanted: &str) -> String {
    let allows_null = |definition: &str| !definition.contains(" not null");
    let not_null =
        if !column.is_nullable && allows_null(defined) && allows_null(wanted) { " not null" } else { "" };
    format!("modify column {wanted}{not_null} comment {}", literal(&column.comment))
}

fn new_value(
    column: &str,
    from: ColumnType,
    to: ColumnType,
    position: usize,
    alteration: Alteration,
) -> String {
    let spelled = MySqlDialect.spelled(column, from);
    match (from, to) {
        _ if from == to => column.to_owned(),
        _ if alteration == Alteration::Retype => {
            format!("(select c.converted from {} c where c.spelling = {spelled})", conversion_table(position))
        }
        // By way of text, a float that a decimal cannot hold draws a warning, where a cast would round it in silence.
        (_, ColumnType::Text) | (ColumnType::Float, _) => spelled,
        (ColumnType::Untyped, _) => "null".to_owned(),
        _ => column.to_owned(),
    }
}
