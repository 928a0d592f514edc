//! What `retype`, `rename` and `drop` have in common.

use blobsluice_model::load::Outline;
use blobsluice_model::table::{Table, TableName};
use blobsluice_model::{Fault, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Changed)]
pub struct ChangeReport {
    /// The tables concerned, as `schema.name`.
    pub tables: Vec<String>,
    /// A sentence for each thing that was done.
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
}

impl ChangeReport {
    pub(crate) fn new(tables: Vec<String>, Outline { changes, warnings }: Outline) -> Self {
        Self { tables, changes, warnings }
    }
}

/// A table goes by `schema.name`, by its bare name, and by `schema__name`, as SQLite has it.
pub(crate) fn has_name(table: &TableName, name: &str) -> bool {
    name == table.to_string() || name == table.name || name == format!("{}__{}", table.schema, table.name)
}

/// Fails if several tables have the name.
pub(crate) fn table_named<'a>(tables: &'a [Table], name: &str) -> Result<Option<&'a Table>> {
    let mut named = tables.iter().filter(|table| has_name(&table.name, name));
    match (named.next(), named.next()) {
        (Some(one), Some(other)) => Err(Fault::needs_person(
            format!("{name} could be {} or {}", one.name, other.name),
            "give its schema too",
        )),
        (only, _) => Ok(only),
    }
}

pub(crate) fn no_such_table(name: &str) -> Fault {
    Fault::needs_person(format!("the pipeline has no table {name}"), "`status` lists its tables")
}
