//! `retype`: converts a table's stored values to the types that its rules declare.

use blobsluice_model::Result;
use blobsluice_model::load::TableQuery;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::change::{ChangeReport, no_such_table, table_named};
use crate::operator::Operator;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Retype)]
pub struct RetypeOptions {
    pub table: String,
}

impl Operator {
    pub(crate) async fn retype(&self, RetypeOptions { table: name }: RetypeOptions) -> Result<ChangeReport> {
        self.prepare().await?;
        let tables = self.loader.tables(TableQuery::All).await?;
        let table = table_named(&tables, &name)?.ok_or_else(|| no_such_table(&name))?;
        Ok(ChangeReport::new(vec![table.name.to_string()], self.loader.retype(&table.key.id()).await?))
    }
}
