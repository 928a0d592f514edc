//! A pipeline's sources behind the [`Storage`] trait.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{Pipeline, Resolver, Source};
use blobsluice_model::file::{ObjectName, Shard};
use blobsluice_model::storage::{Opened, Scope, Storage};
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use crate::local::Folder;
use crate::store::{Names, Pages, Place, Store};

pub struct Sources {
    pipeline: Arc<Pipeline>,
    resolver: Resolver,
    stores: BTreeMap<String, OnceCell<Box<dyn Store>>>,
}

impl Sources {
    /// Does no I/O. A source's references are resolved when it is first used, and again if that failed.
    pub fn new(pipeline: Arc<Pipeline>, resolver: Resolver) -> Self {
        let stores = pipeline.sources.keys().map(|name| (name.clone(), OnceCell::new())).collect();
        Self { pipeline, resolver, stores }
    }

    async fn store(&self, name: &str) -> Result<(&Source, &dyn Store)> {
        let (Some(source), Some(cell)) = (self.pipeline.sources.get(name), self.stores.get(name)) else {
            return Err(Fault::passing(format!("this node knows of no source called `{name}`")));
        };
        let store = cell.get_or_try_init(|| async { connect(source, Place::of(name), &self.resolver) });
        Ok((source, store.await?.as_ref()))
    }
}

fn connect(source: &Source, place: Place, resolver: &Resolver) -> Result<Box<dyn Store>> {
    Ok(match source {
        Source::Local(local) => Box::new(Folder::new(local, place, resolver)?),
    })
}

#[async_trait]
impl Storage for Sources {
    async fn shards(&self, source: &str) -> Result<Vec<Shard>> {
        let containers = self.store(source).await?.1.containers().await?;
        Ok(containers.into_iter().map(|container| Shard { source: source.to_owned(), container }).collect())
    }

    fn list<'a>(&'a self, shard: &'a Shard, scope: &'a Scope) -> Pages<'a> {
        let listing = self.store(&shard.source).map_ok(|(source, store)| {
            let filter = source.filter();
            let pages = Names::within(scope, filter.prefix).map(|names| store.list(&shard.container, names));
            stream::iter(pages).flatten().map_ok(move |mut page| {
                page.retain(|listed| filter.takes(&listed.object.name, listed.version.modified_at));
                page
            })
        });
        listing.try_flatten_stream().try_filter(|page| std::future::ready(!page.is_empty())).boxed()
    }

    async fn open(&self, shard: &Shard, object: &ObjectName, head: u64) -> Result<Option<Opened>> {
        self.store(&shard.source).await?.1.open(&shard.container, object, head).await
    }
}
