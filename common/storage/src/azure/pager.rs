//! The pages of one container's listing.

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::Include;
use blobsluice_model::Result;

use super::blob_service::BlobService;
use crate::fan_out::{Page, Pager};
use crate::store::ListQuery;

pub struct ContainerPager {
    pub service: Arc<BlobService>,
    pub container: String,
}

#[async_trait]
impl Pager for ContainerPager {
    async fn page(&self, query: &ListQuery, after: Option<&str>) -> Result<Page> {
        let page = self.service.page_of_blobs(&self.container, query, after).await?;
        let files = page.blobs.into_iter().map(|blob| blob.listed).collect();
        Ok(Page { files, folders: page.folders, next: page.next_marker })
    }

    async fn probe(&self, query: &ListQuery) -> Result<()> {
        self.service.probe(&self.container, query).await
    }

    /// A folder may hold nothing but the versions of deleted blobs.
    fn shows_all_folders(&self) -> bool {
        !self.service.source.include.iter().any(|kind| matches!(kind, Include::Versions | Include::Snapshots))
    }
}
