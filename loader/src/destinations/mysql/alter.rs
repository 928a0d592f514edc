//! Works out how a table gets other columns and another key. It does no I/O.

use std::collections::HashMap;

use blobsluice_model::Result;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;

use super::columns::{FILE_DIGEST, definition, primary_key};
use super::dialect::MySqlDialect;
use super::inventory::StoredColumn;
use crate::sql::names::{conversion_table, quoted};
use crate::sql::{Alteration, Expressions, Naming, clash_with_user_column, columns};

pub struct Plan {
    /// Those of one ALTER TABLE.
    pub clauses: Vec<String>,
    pub added: Vec<String>,
    /// Each quoted column that keeps its values, with its new value in terms of the old row `t`.
    copied: Vec<(String, String)>,
    changes_values: bool,
}

impl Plan {
    /// `actual` are the columns that the table has now, users' included.
    pub fn new(actual: &[StoredColumn], from: &Table, to: &Table, alteration: Alteration) -> Result<Self> {
        let mut recorded: HashMap<_, _> = columns::all(from).into_iter().collect();
        let old = |name: &str| format!("t.{}", quoted(name));
        let users = actual
            .iter()
            .filter(|column| !column.is_generated && !recorded.contains_key(column.name.as_str()));
        let copied = users
            .map(|column| column.name.as_str())
            .chain([FILE_DIGEST])
            .map(|name| (quoted(name), old(name)));
        let rebuilds = alteration == Alteration::Rebuild;
        let mut plan = Self {
            clauses: Vec::new(),
            added: Vec::new(),
            copied: copied.collect(),
            changes_values: rebuilds,
        };

        let exists = |name: &str| actual.iter().any(|column| column.name.to_lowercase() == name);
        for (position, (name, kind)) in columns::all(to).into_iter().enumerate() {
            let wanted = definition(to, name, kind);
            match (exists(name), recorded.remove(name)) {
                (false, _) => {
                    plan.clauses.push(format!("add column {wanted}"));
                    plan.added.push(name.to_owned());
                }
                (true, None) => return Err(clash_with_user_column(name, to)),
                (true, Some(old_kind)) => {
                    if rebuilds || wanted != definition(from, name, old_kind) {
                        plan.clauses.push(format!("modify column {wanted}"));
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
                .filter(|name| exists(name))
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
