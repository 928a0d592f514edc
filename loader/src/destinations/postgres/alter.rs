//! Works out the ALTER TABLE statements that change a table's columns and key.

use std::collections::HashMap;

use blobsluice_model::Result;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;

use super::dialect::{DDL, PostgresDialect};
use crate::destinations::common::ddl;
use crate::sql::names::{conversion_table, quoted};
use crate::sql::{Alteration, Expressions, Naming, clash_with_user_column, columns};

/// The statements as one script. `actual_types` has the type of each column that the table has now, users' included.
pub fn alter_statements(
    mut actual_types: HashMap<String, String>,
    from: &Table,
    to: &Table,
    marker: &str,
    alteration: Alteration,
) -> Result<String> {
    let rebuilds = alteration == Alteration::Rebuild;
    let recorded: HashMap<_, _> = columns::all(from).into_iter().collect();
    // The clauses of three statements, which run in this order.
    let mut column_changes = Vec::new();
    let mut made_nullable = Vec::new();
    let mut new_key = Vec::new();
    let (mut before, mut after) = (String::new(), String::new());

    if rebuilds || columns::primary_key(from) != columns::primary_key(to) {
        column_changes.push(format!("drop constraint {}", quoted(marker)));
        new_key.push(format!("add {}", ddl::primary_key(to, marker)));
    }
    for (position, (name, kind)) in columns::all(to).into_iter().enumerate() {
        let (column, wanted) = (quoted(name), PostgresDialect.type_name(kind));
        match (actual_types.remove(name), recorded.get(name)) {
            (None, _) => column_changes.push(format!("add column {}", DDL.column(name, kind))),
            (Some(_), None) => return Err(clash_with_user_column(name, to)),
            (Some(actual), Some(_)) if actual == wanted => {}
            (Some(_), Some(&old_kind)) => {
                let value = match alteration {
                    Alteration::Grow => cast(&column, old_kind, wanted),
                    Alteration::Rebuild => "null".to_owned(),
                    // USING takes no subquery.
                    Alteration::Retype => {
                        let (function, table) =
                            (format!("pg_temp.converted_{position}"), conversion_table(position));
                        before += &format!(
                            "create function {function}(text) returns {wanted} language sql stable strict \
                             as 'select converted from {table} where spelling = $1';"
                        );
                        after += &format!("drop function {function}(text);");
                        format!("{function}({})", PostgresDialect.spelled(&column, old_kind))
                    }
                };
                column_changes.push(format!("alter column {column} type {wanted} using {value}"));
            }
        }
        // A column that leaves the key would otherwise stay NOT NULL.
        if rebuilds && !name.starts_with("__") {
            made_nullable.push(format!("alter column {column} drop not null"));
        }
    }
    let unneeded = actual_types.keys().filter(|name| recorded.contains_key(name.as_str()));
    column_changes.extend(unneeded.map(|name| format!("drop column {}", quoted(name))));

    let table = PostgresDialect.sql_name(&to.name);
    let steps = [column_changes, made_nullable, new_key].into_iter().filter(|clauses| !clauses.is_empty());
    let statements: String =
        steps.map(|clauses| format!("alter table {table} {};", clauses.join(", "))).collect();
    Ok(format!("{before}{statements}{after}"))
}

/// The value of a quoted column in its new type.
fn cast(column: &str, old_kind: ColumnType, new_type: &str) -> String {
    match old_kind {
        ColumnType::Untyped => "null".to_owned(),
        // A direct cast to `numeric` keeps only 15 digits.
        ColumnType::Float => format!("{column}::text::{new_type}"),
        _ => format!("{column}::{new_type}"),
    }
}
