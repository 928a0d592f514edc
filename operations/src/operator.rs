//! What an operation works with.

use std::sync::Arc;

use blobsluice_config::Pipeline;
use blobsluice_model::Result;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group, Loader, pages};
use blobsluice_model::report::Inspector;
use blobsluice_model::storage::Storage;
use blobsluice_storage::Markers;
use blobsluice_storage::listing::{Page, RoutedFile, list_pipeline};
use blobsluice_storage::moves::Moves;
use futures::stream::BoxStream;

/// Runs operations on one pipeline.
#[derive(Clone)]
pub struct Operator {
    pub pipeline: Arc<Pipeline>,
    pub storage: Arc<dyn Storage>,
    pub loader: Arc<dyn Loader>,
    pub inspector: Arc<dyn Inspector>,
}

/// A listed file whose listed version is not loaded.
pub(crate) struct UnloadedFile<'a> {
    pub id: FileId,
    pub listed: &'a RoutedFile,
    pub state: FileStatus,
}

impl Operator {
    /// Readies the Destination as a scan would.
    pub(crate) async fn prepare(&self) -> Result<()> {
        self.loader.prepare().await?;
        self.moves().follow_sources(true).await
    }

    pub(crate) fn moves(&self) -> Moves<'_> {
        Moves { pipeline: &self.pipeline, storage: &*self.storage, loader: &*self.loader }
    }

    pub(crate) fn storage_pages(&self) -> BoxStream<'_, Result<Page>> {
        list_pipeline(&self.pipeline, &*self.storage)
    }

    pub(crate) fn ledger_pages(&self) -> BoxStream<'_, Result<Vec<(FileId, LedgerEntry)>>> {
        pages(&*self.loader, FileQuery::of(Group::Under(String::new())))
    }

    /// The files of `page` that a sync would try to load, now or once they have settled.
    pub(crate) async fn unloaded_files<'a>(&self, page: &'a Page) -> Result<Vec<UnloadedFile<'a>>> {
        let (mut unloaded, mut markers) = (Vec::new(), Markers::new(&*self.storage, &page.shard));
        page.unmatched
            .iter()
            .filter(|name| self.pipeline.is_marker(name))
            .for_each(|name| markers.add_listed(name));
        for pending in page.pending(&*self.loader, true).await? {
            let listed = &page.matched[pending.position];
            let state = match pending.status {
                FileStatus::Queued if !listed.route.has_settled(&listed.version) => FileStatus::Deferred,
                FileStatus::Queued if !markers.is_ready(listed.route.marker.as_ref()).await? => {
                    FileStatus::Deferred
                }
                status => status,
            };
            unloaded.push(UnloadedFile { id: page.shard.file_id(&listed.object), listed, state });
        }
        Ok(unloaded)
    }
}
