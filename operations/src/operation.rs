//! A request for an operation, as it travels between nodes.

use blobsluice_model::{Fault, Result};
use serde::{Deserialize, Serialize};

use crate::drop::DropOptions;
use crate::ledger::{FilesQuery, JournalQuery, RejectsQuery, TablesQuery};
use crate::operator::Operator;
use crate::rename::RenameOptions;
use crate::resync::ResyncOptions;
use crate::retype::RetypeOptions;
use crate::skip::SkipOptions;
use crate::status::StatusQuery;
use crate::verify::VerifyOptions;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Operation {
    Check {},
    Status(StatusQuery),
    Counts {},
    Census {},
    Files(FilesQuery),
    Rejects(RejectsQuery),
    Tables(TablesQuery),
    Journal(JournalQuery),
    Verify(VerifyOptions),
    Resync(ResyncOptions),
    Skip(SkipOptions),
    AllowDeletes {},
    Retype(RetypeOptions),
    Rename(RenameOptions),
    Drop(DropOptions),
    /// The part of `check` that a cluster runs on a scanner: the secrets of `triggers` and `notify`.
    CheckHooks {},
    ReadActivity {},
    KeepActivity(String),
}

impl Operator {
    /// Runs the operation, and returns its report as JSON.
    pub async fn operate(&self, operation: Operation) -> Result<serde_json::Value> {
        match operation {
            Operation::Check {} => serde_json::to_value(self.check().await),
            Operation::Status(query) => serde_json::to_value(self.status(query).await?),
            Operation::Counts {} => serde_json::to_value(self.loader.census().await?),
            Operation::Census {} => serde_json::to_value(self.census().await?),
            Operation::ReadActivity {} => serde_json::to_value(self.read_activity().await?),
            Operation::KeepActivity(record) => serde_json::to_value(self.keep_activity(record).await?),
            Operation::Rejects(query) => serde_json::to_value(self.rejects(query).await?),
            Operation::Files(query) => serde_json::to_value(self.files(query).await?),
            Operation::Tables(query) => serde_json::to_value(self.tables(query).await?),
            Operation::Journal(query) => serde_json::to_value(self.journal(query).await?),
            Operation::Verify(options) => serde_json::to_value(self.verify(options).await?),
            Operation::Resync(options) => serde_json::to_value(self.resync(options).await?),
            Operation::Skip(options) => serde_json::to_value(self.skip(options).await?),
            Operation::AllowDeletes {} => serde_json::to_value(self.allow_deletes().await?),
            Operation::Retype(options) => serde_json::to_value(self.retype(options).await?),
            Operation::Rename(options) => serde_json::to_value(self.rename(options).await?),
            Operation::Drop(options) => serde_json::to_value(self.drop_tables(options).await?),
            Operation::CheckHooks {} => serde_json::to_value(self.check_hooks()),
        }
        .map_err(Fault::bug)
    }
}
