//! `drop`: drops a pipeline's tables, or one of them, with their part of the ledger.

use blobsluice_model::load::TableQuery;
use blobsluice_model::table::TableName;
use blobsluice_model::{Class, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::change::{ChangeReport, has_name, no_such_table, table_named};
use crate::operator::Operator;

/// How often the tables are listed again, since running loads may make new ones.
const ROUNDS: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Drop)]
pub struct DropOptions {
    /// By default, all of them.
    pub table: Option<String>,
    /// Without it, the tables are only listed.
    pub yes: bool,
}

impl Operator {
    pub(crate) async fn drop_tables(
        &self,
        DropOptions { table: name, yes }: DropOptions,
    ) -> Result<ChangeReport> {
        let mut report = ChangeReport::default();
        for round in 1.. {
            let mut tables = self.loader.tables(TableQuery::All).await?;
            if let Some(name) = &name {
                let Some(table) = table_named(&tables, name)? else {
                    return self.finish_dropping(name, yes).await;
                };
                tables = vec![table.clone()];
            }
            tables.sort_by(|a, b| a.name.cmp(&b.name));
            report.tables.extend(tables.iter().map(|table| table.name.to_string()));
            if !yes {
                return Ok(report);
            }
            for table in tables {
                report.changes.extend(self.loader.drop_table(Some(table.key.id())).await?.changes);
            }
            if name.is_some() {
                break;
            }
            match self.loader.drop_table(None).await {
                Err(fault) if fault.class == Class::Moved && round < ROUNDS => {}
                outline => {
                    report.changes.extend(outline?.changes);
                    break;
                }
            }
        }
        if !report.tables.is_empty() {
            report.warnings.push(
                "the next scan loads again every file that is still there, and that a rule takes".to_owned(),
            );
        }
        Ok(report)
    }

    /// A table that only the history knows may have left files in a lake, if its drop was interrupted.
    async fn finish_dropping(&self, name: &str, yes: bool) -> Result<ChangeReport> {
        let history = self.loader.journal(1000, None).await?.history;
        let mut tables = history.iter().filter_map(|entry| entry.table.split_once('.'));
        if !tables
            .any(|(schema, table)| has_name(&TableName { schema: schema.into(), name: table.into() }, name))
        {
            return Err(no_such_table(name));
        }
        if yes {
            self.loader.drop_table(Some(String::new())).await?;
        }
        Ok(ChangeReport {
            warnings: vec![format!("table {name} is gone already")],
            ..ChangeReport::default()
        })
    }
}
