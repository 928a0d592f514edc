//! What can be tried of a pipeline that is not applied. Each trial needs the secrets of only one role.

use blobsluice_config::Section;
use blobsluice_model::Result;
use blobsluice_model::file::Shard;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::Operator;

const MOST_FOLDERS: usize = 1000;
const MOST_FILES: usize = 50;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trial {
    Destination,
    Storage,
    Browse(Place),
    /// With the source's name.
    PublicKey(String),
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Place {
    /// The name under `sources`, or empty.
    pub source: String,
    /// For a source of several containers. The default is the first.
    pub container: Option<String>,
    /// Empty, or ending in `/`.
    pub folder: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Listing {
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

impl Trial {
    /// The part of the pipeline whose secrets it has no use for.
    pub fn unneeded(&self) -> Section {
        if matches!(self, Self::Destination) { Section::Sources } else { Section::Destination }
    }
}

impl Operator {
    pub async fn try_draft(&self, trial: Trial) -> Result<Value> {
        Ok(match trial {
            Trial::Destination => self.reach_destination().await.map(|()| Value::Null)?,
            Trial::Storage => json!(self.check_storage().await),
            Trial::Browse(place) => json!(self.browse(place).await?),
            Trial::PublicKey(source) => json!(PublicKey { public_key: self.storage.public_key(&source)? }),
        })
    }

    async fn browse(&self, place: Place) -> Result<Listing> {
        let shards = self.storage.shards(&place.source).await?;
        let is_asked = |shard: &&Shard| place.container.as_ref().is_none_or(|it| *it == shard.container);
        let Some(shard) = shards.iter().find(is_asked) else { return Ok(Listing::default()) };
        let mut names = self.storage.browse(shard, &place.folder).await?;
        names.sort_unstable();
        let (mut folders, mut files): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| name.ends_with('/'));
        folders.truncate(MOST_FOLDERS);
        files.truncate(MOST_FILES);
        Ok(Listing { containers: shards.into_iter().map(|shard| shard.container).collect(), folders, files })
    }
}
