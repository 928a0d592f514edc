//! Azure Blob Storage as a [`Store`].

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{AzureSource, Include, Resolver, Trigger};
use blobsluice_model::file::{FileVersion, Labels, ObjectName};
use blobsluice_model::sources::Location;
use blobsluice_model::storage::{Found, Inbox, Origin, UnreadableKind};
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, TryStreamExt, stream};

use super::blob_service::BlobService;
use super::listing::Page;
use super::pager::ContainerPager;
use super::queue::StorageQueue;
use crate::config_path::ConfigPath;
use crate::fan_out;
use crate::http::Response;
use crate::http::object::{self, ObjectService};
use crate::store::{BROWSED_PAGES, ListQuery, ONLY_CONTAINER, Pages, Store};

pub struct AzureStore {
    service: Arc<BlobService>,
}

impl AzureStore {
    pub fn new(source: &AzureSource, config: ConfigPath, resolver: &Resolver) -> Result<Self> {
        Ok(Self { service: Arc::new(BlobService::new(source, config, resolver)?) })
    }

    pub fn account(&self) -> &str {
        &self.service.address.name
    }

    fn includes(&self, kind: Include) -> bool {
        self.service.source.include.contains(&kind)
    }

    fn pager(&self, container: &str) -> ContainerPager {
        ContainerPager { service: self.service.clone(), container: container.to_owned() }
    }

    fn narrow(&self, query: ListQuery) -> Result<ListQuery> {
        self.service.address.directory.narrow(query, &self.service.config)
    }

    /// Gives the blob's metadata and tags, and adds their digest to `version`. They come from a listing, so that they
    /// equal what a scan sees: response headers lose the letter case of metadata names.
    async fn read_labels(
        &self,
        container: &str,
        object: &ObjectName,
        version: &mut FileVersion,
    ) -> Result<Labels> {
        if !self.includes(Include::Metadata) && !self.includes(Include::Tags) {
            return Ok(Labels::default());
        }
        match self.service.find_blob(container, object).await? {
            Some(blob) if blob.listed.version.etag == version.etag || blob.is_append_blob => {
                version.labels = blob.listed.version.labels;
                Ok(blob.labels)
            }
            _ => Err(Fault::moved("the blob changed while it was being opened")),
        }
    }
}

#[async_trait]
impl Store for AzureStore {
    fn location(&self) -> Location {
        let BlobService { source, address, .. } = &*self.service;
        let container = source.containers.is_none().then(|| address.container.clone().unwrap_or_default());
        Location { store: format!("az://{}", address.name.to_lowercase()), container }
    }

    async fn containers(&self) -> Result<Vec<String>> {
        let Some(filter) = &self.service.source.containers else {
            return Ok(vec![ONLY_CONTAINER.to_owned()]);
        };
        let mut names = self.service.list_containers(&filter.prefix).await?;
        names.retain(|name| filter.takes(name));
        Ok(names)
    }

    fn list(&self, container: &str, queries: Vec<ListQuery>, left_out: &[String]) -> Pages<'_> {
        match queries.into_iter().map(|query| self.narrow(query)).collect() {
            Ok(queries) => fan_out::list(Arc::new(self.pager(container)), queries, left_out),
            Err(fault) => stream::iter([Err(fault)]).boxed(),
        }
    }

    async fn split(&self, container: &str, query: ListQuery) -> Result<Vec<String>> {
        fan_out::prefixes(&self.pager(container), self.narrow(query)?).await
    }

    async fn browse(&self, container: &str, folder: &str) -> Result<Vec<String>> {
        if let Some(next) = self.service.address.directory.next_folder_below(folder) {
            return Ok(vec![next]);
        }
        let names = |page: Page| -> Vec<_> {
            page.blobs.into_iter().map(|blob| blob.listed.object.name).chain(page.folders).collect()
        };
        let pages = self.service.list_blobs(container, &ListQuery::shallow(folder), false);
        pages.take(BROWSED_PAGES).map_ok(names).try_concat().await
    }

    async fn probe(&self, container: &str, query: ListQuery) -> Result<()> {
        self.service.probe(container, &self.narrow(query)?).await
    }

    async fn open(&self, container: &str, object: &ObjectName, head: u64) -> Result<Option<Found>> {
        let request = self.service.get_blob(container, object)?;
        let Some((mut found, response)) = object::open(self.service.clone(), request, head).await? else {
            return Ok(None);
        };
        let is_versioned =
            self.includes(Include::Versions) && response.headers.contains_key("x-ms-version-id");
        if is_versioned && object.version_id.is_empty() {
            // A versioned blob is listed and loaded under its version id. Its bare name would load it twice.
            return Ok(None);
        }
        match &mut found {
            Found::Readable(opened) if object.name.ends_with('/') || is_folder_placeholder(&response) => {
                opened.is_folder = true;
            }
            Found::Readable(opened) => {
                opened.labels = self.read_labels(container, object, &mut opened.version).await?;
            }
            // Nothing is recorded of it, and its ETag may change at any moment.
            Found::Unreadable(_, why) if why.kind == UnreadableKind::Copying => {}
            Found::Unreadable(version, _) => {
                self.read_labels(container, object, version).await?;
            }
        }
        Ok(Some(found))
    }

    fn container_of(&self, origin: &Origin) -> Option<String> {
        let Origin::Azure { account, container } = origin else { return None };
        if !account.eq_ignore_ascii_case(&self.service.address.name) {
            return None;
        }
        match &self.service.source.containers {
            Some(filter) => {
                (is_container_name(container) && filter.takes(container)).then(|| container.clone())
            }
            None => (self.service.address.container.as_ref() == Some(container))
                .then(|| ONLY_CONTAINER.to_owned()),
        }
    }

    fn inbox(&self, trigger: &Trigger, resolver: &Resolver) -> Result<Box<dyn Inbox>> {
        let Trigger::StorageQueue { queue, endpoint, .. } = trigger else {
            return Err(Fault::bug("an Azure source can read only a `storage_queue` trigger"));
        };
        Ok(Box::new(StorageQueue::new(self.service.clone(), queue, endpoint.as_ref(), resolver)?))
    }

    fn is_throttled(&self) -> bool {
        self.service.client().is_throttled()
    }
}

fn is_folder_placeholder(response: &Response) -> bool {
    response.header("x-ms-meta-hdi_isfolder").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || response.header_is("x-ms-resource-type", "directory")
}

/// A container's name from a notification is checked, because it goes into URLs without being encoded.
fn is_container_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-$".contains(&byte))
}
