//! What the commands and the console ask of a pipeline. The options and reports are also the API's JSON.

mod check;
mod ledger;
mod mend;
mod status;
mod trial;
mod verify;

use std::sync::Arc;

use blobsluice_config::{Pipeline, Route};
use blobsluice_model::file::{FileId, Shard};
use blobsluice_model::ledger::FileStatus;
use blobsluice_model::load::{Loader, MatchedFile};
use blobsluice_model::report::Inspector;
use blobsluice_model::storage::{Listed, Storage};
use blobsluice_model::{Fault, Result};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

pub use self::check::{Check, RuleCheck};
pub use self::ledger::{FilePage, FilesQuery, JournalQuery, TableShape, TablesQuery};
pub use self::mend::{Mended, Resync, Skip};
pub use self::status::{FileState, Status, StatusQuery, TableState};
pub use self::trial::{Listing, Place, PublicKey, Trial};
pub use self::verify::{Verdict, Verify};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Operation {
    Check {},
    Status(StatusQuery),
    Counts {},
    Files(FilesQuery),
    Tables(TablesQuery),
    Journal(JournalQuery),
    Verify(Verify),
    Resync(Resync),
    Skip(Skip),
}

/// All that an operation can reach of one pipeline.
#[derive(Clone)]
pub struct Operator {
    pub pipeline: Arc<Pipeline>,
    pub storage: Arc<dyn Storage>,
    pub loader: Arc<dyn Loader>,
    pub inspector: Arc<dyn Inspector>,
}

/// A listed file that a rule takes.
struct Taken {
    shard: Shard,
    listed: Listed,
    route: Route,
}

impl Taken {
    fn file(&self) -> FileId {
        self.shard.file_id(&self.listed.object)
    }
}

impl Operator {
    pub async fn operate(&self, operation: Operation) -> Result<serde_json::Value> {
        match operation {
            Operation::Check {} => serde_json::to_value(self.check().await),
            Operation::Status(query) => serde_json::to_value(self.status(query).await?),
            Operation::Counts {} => serde_json::to_value(self.loader.census().await?),
            Operation::Files(query) => serde_json::to_value(self.files(query).await?),
            Operation::Tables(query) => serde_json::to_value(self.tables(query).await?),
            Operation::Journal(query) => serde_json::to_value(self.journal(query).await?),
            Operation::Verify(Verify { deep }) => serde_json::to_value(self.verify(deep).await?),
            Operation::Resync(resync) => serde_json::to_value(self.resync(resync).await?),
            Operation::Skip(skip) => serde_json::to_value(self.skip(skip).await?),
        }
        .map_err(Fault::bug)
    }

    /// The files that the rules take, a page at a time.
    fn listing(&self) -> BoxStream<'_, Result<Vec<Taken>>> {
        self.whole_listing().map_ok(|(shard, page)| self.taken(&shard, page)).boxed()
    }

    fn taken(&self, shard: &Shard, page: Vec<Listed>) -> Vec<Taken> {
        let taken = |listed: Listed| {
            Some(Taken {
                route: self.pipeline.route(shard, &listed.object.name)?,
                shard: shard.clone(),
                listed,
            })
        };
        page.into_iter().filter_map(taken).collect()
    }

    /// Every source's files, a page at a time. One source's or container's fault does not end the others'.
    fn whole_listing(&self) -> BoxStream<'_, Result<(Shard, Vec<Listed>)>> {
        let sources = stream::iter(self.pipeline.sources.keys().cloned().collect::<Vec<_>>());
        let shards = sources.then(move |source| async move { self.storage.shards(&source).await });
        let scopes = move |shard: Shard| {
            self.pipeline.scopes().into_iter().map(move |scope| Ok((shard.clone(), scope)))
        };
        let scopes = shards
            .map_ok(move |shards| {
                stream::iter(shards.into_iter().flat_map(scopes).collect::<Vec<Result<_>>>())
            })
            .try_flatten();
        let pages = scopes.map_ok(move |(shard, scope)| {
            self.storage.list(&shard, &scope).map_ok(move |page| (shard.clone(), page))
        });
        pages.try_flatten().boxed()
    }

    /// Those of the page that the ledger does not have as they are, each with its state.
    async fn behind<'a>(&self, page: &'a [Taken]) -> Result<Vec<(&'a Taken, FileStatus)>> {
        let seen = |it: &Taken| MatchedFile {
            file: it.file(),
            version: it.listed.version.clone(),
            fingerprint: it.route.fingerprint.clone(),
        };
        let changed = self.loader.changed(page.iter().map(seen).collect(), true).await?.into_iter();
        let state = |taken: &Taken, status| match status {
            FileStatus::Queued if !taken.route.has_settled(&taken.listed.version) => FileStatus::Deferred,
            status => status,
        };
        Ok(changed.map(|it| (&page[it.position], state(&page[it.position], it.status))).collect())
    }
}
