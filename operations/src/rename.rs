//! `rename`: gives a table or a source another name, with all that the ledger knows of it.

use blobsluice_config::is_plain_name;
use blobsluice_model::load::{Outline, TableQuery};
use blobsluice_model::names::normalise;
use blobsluice_model::table::TableName;
use blobsluice_model::{Fault, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::change::{ChangeReport, no_such_table, table_named};
use crate::operator::Operator;

/// It has either `table` or `source`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Rename)]
pub struct RenameOptions {
    pub table: Option<String>,
    /// A name under `sources`, or empty for a single `source`.
    pub source: Option<String>,
    /// A table's name with no schema stays in the one that it has.
    pub to: String,
}

impl Operator {
    pub(crate) async fn rename(
        &self,
        RenameOptions { table, source, to }: RenameOptions,
    ) -> Result<ChangeReport> {
        match (table, source) {
            (Some(table), None) => self.rename_table(&table, &to).await,
            (None, Some(source)) if source != to && (to.is_empty() || is_plain_name(&to)) => {
                self.loader.prepare().await?;
                Ok(ChangeReport::new(Vec::new(), self.moves().rename_source(&source, &to).await?))
            }
            (None, Some(_)) => Err(Fault::needs_person(
                format!("the source cannot be renamed `{to}`"),
                "give a new name of ASCII letters, digits, `_` and `-`",
            )),
            _ => {
                Err(Fault::needs_person("it is not clear what to rename", "give either `table` or `source`"))
            }
        }
    }

    async fn rename_table(&self, name: &str, to: &str) -> Result<ChangeReport> {
        self.prepare().await?;
        let tables = self.loader.tables(TableQuery::All).await?;
        let Some(table) = table_named(&tables, name)? else {
            let schema = name.split_once('.').filter(|_| !to.contains('.')).map(|(schema, _)| schema);
            let renamed =
                table_named(&tables, &schema.map_or(to.to_owned(), |schema| format!("{schema}.{to}")))?;
            let renamed = renamed.ok_or_else(|| no_such_table(name))?.name.to_string();
            let warnings = vec![format!("the pipeline has no table {name}, and has {renamed} already")];
            return Ok(ChangeReport::new(vec![renamed], Outline { changes: Vec::new(), warnings }));
        };
        let to = new_name(&table.name, to)?;
        Ok(ChangeReport::new(vec![to.to_string()], self.loader.rename_table(&table.key.id(), to).await?))
    }
}

/// Normalised as a rule's `schema` and `table` are.
fn new_name(old: &TableName, to: &str) -> Result<TableName> {
    let in_same_schema = to.strip_prefix(&format!("{}__", old.schema)).unwrap_or(to);
    let (schema, name) = to.split_once('.').unwrap_or((&old.schema, in_same_schema));
    let new = TableName { schema: normalise(schema), name: normalise(name) };
    if new.schema.is_empty() || new.name.is_empty() || new == *old {
        return Err(Fault::needs_person(
            format!("{old} cannot be renamed `{to}`"),
            "give a new name, as `table` or `schema.table`",
        ));
    }
    Ok(new)
}
