//! A pipeline's sources behind the [`Storage`] trait.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{Pipeline, Resolver, Source};
use blobsluice_model::file::{ObjectName, Shard};
use blobsluice_model::storage::{Inbox, Opened, Origin, Scope, Storage};
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use crate::azure::Azure;
use crate::http::tunnel::private_key;
use crate::local::Folder;
use crate::s3::S3;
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

    /// Whether some account has asked this process to slow down of late.
    pub fn is_throttled(&self) -> bool {
        self.stores.keys().any(|source| self.throttles(source))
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
        Source::Azure(azure) => Box::new(Azure::new(azure, place, resolver)?),
        Source::S3(s3) => Box::new(S3::new(s3, place, resolver)?),
        Source::Local(local) => Box::new(Folder::new(local, place, resolver)?),
    })
}

#[async_trait]
impl Storage for Sources {
    async fn shards(&self, source: &str) -> Result<Vec<Shard>> {
        let containers = self.store(source).await?.1.containers().await?;
        Ok(containers.into_iter().map(|container| Shard { source: source.to_owned(), container }).collect())
    }

    async fn shards_of(&self, origin: &Origin) -> Vec<Shard> {
        let mut shards = Vec::new();
        for source in self.stores.keys() {
            let container = self.store(source).await.ok().and_then(|(_, store)| store.container_of(origin));
            shards.extend(container.map(|container| Shard { source: source.clone(), container }));
        }
        shards
    }

    fn throttles(&self, source: &str) -> bool {
        self.stores.get(source).and_then(OnceCell::get).is_some_and(|store| store.is_throttled())
    }

    async fn inbox(&self, trigger: usize) -> Result<Box<dyn Inbox>> {
        let trigger = &self.pipeline.triggers[trigger];
        let source =
            trigger.source(&self.pipeline.sources).ok_or_else(|| Fault::bug("the trigger has no source"))?;
        self.store(source).await?.1.inbox(trigger, &self.resolver)
    }

    fn list(&self, shard: &Shard, scope: &Scope) -> Pages<'_> {
        let (Shard { source, container }, scope) = (shard.clone(), scope.clone());
        let listing = async move { self.store(&source).await }.map_ok(move |(source, store)| {
            let filter = source.filter();
            let pages = Names::within(&scope, filter.prefix).map(|names| store.list(&container, names));
            stream::iter(pages).flatten().map_ok(move |mut page| {
                page.retain(|listed| filter.takes(&listed.object.name, listed.version.modified_at));
                page
            })
        });
        listing.try_flatten_stream().try_filter(|page| std::future::ready(!page.is_empty())).boxed()
    }

    async fn browse(&self, shard: &Shard, folder: &str) -> Result<Vec<String>> {
        self.store(&shard.source).await?.1.browse(&shard.container, folder).await
    }

    fn public_key(&self, source: &str) -> Result<String> {
        let place = Place::of(source);
        let azure = self
            .pipeline
            .sources
            .get(source)
            .and_then(|it| if let Source::Azure(azure) = it { Some(azure) } else { None });
        let Some(ssh) = azure.and_then(|azure| azure.ssh.as_ref()) else {
            return Err(Fault::needs_person(
                "the source has no tunnel",
                format!("set `{}`", place.key("ssh")),
            ));
        };
        private_key(ssh, &place, &self.resolver)?.public_key().to_openssh().map_err(Fault::bug)
    }

    async fn open(&self, shard: &Shard, object: &ObjectName, head: u64) -> Result<Option<Opened>> {
        self.store(&shard.source).await?.1.open(&shard.container, object, head).await
    }
}
