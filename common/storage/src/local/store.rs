//! A local folder as a [`Store`].

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{LocalSource, Resolver};
use blobsluice_model::Result;
use blobsluice_model::file::ObjectName;
use blobsluice_model::sources::Location;
use blobsluice_model::storage::Found;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::io::blocking;
use super::root::Root;
use super::walk::{PAGE_FILES, Walk};
use super::{file, name};
use crate::config_path::ConfigPath;
use crate::real_path::real_path;
use crate::store::{BROWSED_PAGES, ListQuery, Pages, Store};

/// How many reads run at once unless `downloads` is set. It is fewer than for a cloud, because each takes a thread.
const DEFAULT_READERS: usize = 16;

pub struct LocalStore {
    root: Root,
    readers: Arc<Semaphore>,
    /// Held by the thread of a probe, so that a mount that hangs takes one thread and not one for each probe.
    probing: Arc<Semaphore>,
}

impl LocalStore {
    /// `own_output` is a folder that the store must seem not to have.
    pub fn new(
        source: &LocalSource,
        config: ConfigPath,
        resolver: &Resolver,
        own_output: Option<PathBuf>,
    ) -> Result<Self> {
        let readers = Arc::new(Semaphore::new(source.downloads.unwrap_or(DEFAULT_READERS)));
        Ok(Self {
            root: Root::new(source, &config, resolver, own_output)?,
            readers,
            probing: Arc::new(Semaphore::new(1)),
        })
    }
}

#[async_trait]
impl Store for LocalStore {
    fn location(&self) -> Location {
        Location { store: real_path(&self.root.path).display().to_string(), container: Some(String::new()) }
    }

    fn list(&self, _container: &str, queries: Vec<ListQuery>, _left_out: &[String]) -> Pages<'_> {
        let pages = |query| {
            stream::try_unfold(Walk::new(self.root.clone(), query), |mut walk| {
                blocking(move || Ok(walk.next_page()?.map(|page| (page, walk))))
            })
        };
        stream::iter(queries).flat_map(pages).boxed()
    }

    async fn browse(&self, _container: &str, folder: &str) -> Result<Vec<String>> {
        let (root, folder) = (self.root.clone(), folder.to_owned());
        blocking(move || browse_blocking(&root, &folder)).await
    }

    async fn probe(&self, _container: &str, _query: ListQuery) -> Result<()> {
        let (root, permit) = (self.root.clone(), self.probing.clone().acquire_owned().await);
        blocking(move || {
            let _permit = permit;
            root.check_readable()
        })
        .await
    }

    async fn open(&self, _container: &str, object: &ObjectName, head: u64) -> Result<Option<Found>> {
        if !name::stays_inside_root(&object.name) || !object.version_id.is_empty() {
            return Ok(None);
        }
        let _permit = self.readers.acquire().await;
        let (root, name, readers) = (self.root.clone(), object.name.clone(), self.readers.clone());
        Ok(blocking(move || file::open(&root, &name, head, readers)).await?.map(Found::Readable))
    }
}

fn browse_blocking(root: &Root, folder: &str) -> Result<Vec<String>> {
    root.check_readable()?;
    if !folder.is_empty() && !folder.strip_suffix('/').is_some_and(name::stays_inside_root) {
        return Ok(Vec::new());
    }
    let Ok(entries) = std::fs::read_dir(root.path.join(folder)) else { return Ok(Vec::new()) };
    let entries = entries.flatten().filter(|entry| !root.is_own_output(&entry.path()));
    let paths = entries.take(BROWSED_PAGES * PAGE_FILES).map(|entry| {
        let slash = if entry.path().is_dir() { "/" } else { "" };
        format!("{folder}{}{slash}", name::escape(&entry.file_name()))
    });
    Ok(paths.collect())
}
