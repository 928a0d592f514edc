//! Operations on a draft: a pipeline that is being edited, and has not been applied.

use blobsluice_config::Section;
use blobsluice_model::Result;
use blobsluice_model::table::{Needs, Table};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::operator::Operator;

const MAX_FOLDERS: usize = 1000;
const MAX_FILES: usize = 50;

/// Each needs the secrets of either the sources or the Destination, so that a node of one role can run it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DraftOperation {
    /// Tests the connection to the Destination.
    Destination,
    /// Does the part of `check` that reads the sources.
    Storage,
    /// The three steps of `check`: the tables that exist, how files would load into them, and what would stop that.
    Tables,
    Sample(Vec<Table>),
    Vet(Vec<Needs>),
    /// Resolves the secrets of `triggers` and `notify`.
    CheckHooks,
    /// Posts a test message to each receiver, and gives the faults.
    Notify,
    Browse(FolderLocation),
    /// Gives the public half of the SSH key of the source that has this name.
    PublicKey(String),
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Place)]
pub struct FolderLocation {
    /// The name under `sources`. Empty if the pipeline has a single `source`.
    pub source: String,
    /// Which container, if the source has several. The default is the first.
    pub container: Option<String>,
    /// A path that ends in `/`, or empty for the top level.
    pub folder: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Listing)]
pub struct FolderContents {
    pub containers: Vec<String>,
    /// Whole paths, each ending in `/`.
    pub folders: Vec<String>,
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PublicKey {
    /// A line for `authorized_keys`.
    pub public_key: String,
}

impl DraftOperation {
    /// The section of the pipeline whose secrets this operation does not need.
    pub fn unneeded(&self) -> Section {
        match self {
            Self::Destination | Self::Tables | Self::Vet(_) => Section::Sources,
            Self::Storage
            | Self::Sample(_)
            | Self::CheckHooks
            | Self::Notify
            | Self::Browse(_)
            | Self::PublicKey(_) => Section::Destination,
        }
    }
}

impl Operator {
    /// Runs the operation, and returns its report as JSON.
    pub async fn try_draft(&self, operation: DraftOperation) -> Result<Value> {
        Ok(match operation {
            DraftOperation::Destination => {
                self.existing_tables().await?;
                Value::Null
            }
            DraftOperation::Storage => json!(self.sample(async { Vec::new() }).await.report),
            DraftOperation::Tables => json!(self.existing_tables().await?),
            DraftOperation::Sample(tables) => json!(self.sample(async { tables }).await),
            DraftOperation::Vet(needs) => json!(self.vet(needs).await),
            DraftOperation::CheckHooks => json!(self.check_hooks()),
            DraftOperation::Notify => json!(blobsluice_alerts::send_test(&self.pipeline).await),
            DraftOperation::Browse(location) => json!(self.browse(location).await?),
            DraftOperation::PublicKey(source) => {
                json!(PublicKey { public_key: self.storage.public_key(&source)? })
            }
        })
    }

    async fn browse(&self, location: FolderLocation) -> Result<FolderContents> {
        let shards = self.storage.shards(&location.source).await?;
        let shard = match &location.container {
            Some(container) => shards.iter().find(|shard| shard.container == *container),
            None => shards.first(),
        };
        let Some(shard) = shard else { return Ok(FolderContents::default()) };
        let mut names = self.storage.browse(shard, &location.folder).await?;
        names.sort_unstable();
        let (mut folders, mut files): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| name.ends_with('/'));
        folders.truncate(MAX_FOLDERS);
        files.truncate(MAX_FILES);
        let containers = shards.into_iter().map(|shard| shard.container).collect();
        Ok(FolderContents { containers, folders, files })
    }
}
