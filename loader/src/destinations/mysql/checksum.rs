//! Tells whether a user has written to their own columns since a table was copied.

use serde::{Deserialize, Serialize};

use super::client::Client;
use super::names::identifier;
use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    columns: Vec<String>,
    sum: String,
}

impl Checksum {
    pub async fn of(client: &mut Client, table: &str, columns: Vec<String>) -> Result<Self> {
        let values: Vec<_> =
            columns.iter().map(|name| format!("ifnull(crc32({}), -1)", identifier(name))).collect();
        let sql = format!(
            "select cast(sum(crc32(concat_ws(',', {}))) as char) from {} lock in share mode",
            values.join(", "),
            identifier(table)
        );
        let sum = client.run(&sql).await?.pop().map(|mut row| row.text()).unwrap_or_default();
        Ok(Self { columns, sum })
    }

    pub async fn matches(&self, client: &mut Client, table: &str) -> Result<bool> {
        let present = super::inventory::columns(client, table).await?;
        let has_all = self.columns.iter().all(|name| present.iter().any(|column| column.name == *name));
        Ok(has_all && *self == Self::of(client, table, self.columns.clone()).await?)
    }
}
