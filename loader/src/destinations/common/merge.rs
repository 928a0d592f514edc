//! Merges a staging table into its table with `on conflict`.

use blobsluice_model::table::Table;

use super::ledger_writes::take_new_values;
use crate::sql::names::{quoted_list, staging_table};
use crate::sql::{Naming, Statement, columns, staging};

/// Does what `Statements::merge` promises.
pub fn merge(dialect: &impl Naming, table: &Table) -> Vec<Statement> {
    let target = dialect.sql_name(&table.name);
    let names: Vec<_> = columns::all(table).into_iter().map(|(name, _)| name).collect();
    let list = quoted_list(names.iter().copied());
    let insert = format!(
        "insert into {target} as t ({list}) select {list} from {} where __deleted is null",
        staging::winning_rows(dialect, table)
    );
    if !table.is_keyed() {
        return vec![insert.into()];
    }

    let staging = staging_table(table);
    let key = columns::primary_key(table).join(", ");
    let upsert = format!("{insert} on conflict ({key}) do update set {}", take_new_values(names));
    let mut statements = Vec::new();
    if staging::is_ordered(table) {
        // A key that is deleted and then written again comes back with the upsert.
        let delete =
            format!("delete from {target} where ({key}) in (select {key} from {staging} where __deleted)");
        statements.extend([delete.into(), upsert.into()]);
    } else {
        statements.push(format!("{upsert} where {}", staging::supersedes(dialect, table, "excluded")).into());
    }
    statements
}

pub fn analyze_staging_table(table: &Table) -> Vec<Statement> {
    vec![format!("analyze {}", staging_table(table)).into()]
}
