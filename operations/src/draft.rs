//! Operations on a draft: a pipeline that is being edited, and has not been applied.

use blobsluice_config::Section;
use blobsluice_model::file::Shard;
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::{Fault, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::operator::Operator;

const MAX_FOLDERS: usize = 1000;
const MAX_FILES: usize = 50;
/// Every store lists at least so many names of a folder that has them.
const FEWEST_LISTED: usize = 5000;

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
    /// Reads files under rules of its own, so it takes a decoder, and not an [`Operator`].
    Suggest(FolderLocation),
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
    /// For browsing: text that a name contains, in any letter case.
    #[serde(default)]
    pub search: String,
    /// For browsing: how many names to pass over. Folders come before files.
    #[serde(default)]
    pub skip: usize,
    /// For browsing: the most names to give. The default is 1,000 folders and 50 files.
    pub limit: Option<usize>,
}

impl FolderLocation {
    pub fn shard_among<'a>(&self, shards: &'a [Shard]) -> Option<&'a Shard> {
        shards.iter().find(|shard| self.container.as_ref().is_none_or(|it| *it == shard.container))
    }

    fn page_of(&self, mut names: Vec<String>) -> FolderContents {
        let (is_partial, search) = (names.len() >= FEWEST_LISTED, self.search.to_lowercase());
        names.retain(|name| name.strip_prefix(&self.folder).unwrap_or(name).to_lowercase().contains(&search));
        names.sort_unstable_by(|a, b| (!a.ends_with('/'), a).cmp(&(!b.ends_with('/'), b)));
        let matches = names.len();
        let page = names.into_iter().skip(self.skip).take(self.limit.unwrap_or(usize::MAX));
        let (mut folders, mut files): (Vec<_>, Vec<_>) = page.partition(|name| name.ends_with('/'));
        if self.limit.is_none() {
            folders.truncate(MAX_FOLDERS);
            files.truncate(MAX_FILES);
        }
        FolderContents { containers: Vec::new(), folders, files, matches, is_partial }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Listing)]
pub struct FolderContents {
    pub containers: Vec<String>,
    /// Whole paths, each ending in `/`.
    pub folders: Vec<String>,
    pub files: Vec<String>,
    /// How many names match, on all pages.
    #[serde(default)]
    pub matches: usize,
    /// The folder may have more names than were listed.
    #[serde(default)]
    pub is_partial: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Suggestions {
    /// How `__file` starts for the files that were looked at.
    pub place: String,
    pub rules: Vec<SuggestedRule>,
    /// On the files that cannot be read, or that no rule takes.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SuggestedRule {
    /// Which files it takes.
    pub about: String,
    #[schema(value_type = Object)]
    pub keys: Value,
    /// Why it has some of its keys, and which others may be wanted.
    pub remarks: Vec<String>,
    /// The warnings that its files still draw.
    pub doubts: Vec<String>,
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
            | Self::Suggest(_)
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
            DraftOperation::Suggest(_) => return Err(Fault::bug("an operator was asked to suggest rules")),
            DraftOperation::PublicKey(source) => {
                json!(PublicKey { public_key: self.storage.public_key(&source)? })
            }
        })
    }

    async fn browse(&self, location: FolderLocation) -> Result<FolderContents> {
        let shards = self.storage.shards(&location.source).await?;
        let Some(shard) = location.shard_among(&shards) else { return Ok(FolderContents::default()) };
        let contents = location.page_of(self.storage.browse(shard, &location.folder).await?);
        Ok(FolderContents {
            containers: shards.into_iter().map(|shard| shard.container).collect(),
            ..contents
        })
    }
}
