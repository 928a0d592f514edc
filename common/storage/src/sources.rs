//! Implements [`Storage`] for a pipeline, by passing each call to the [`Store`] of the source concerned.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_config::{Pipeline, Resolver, Source};
use blobsluice_model::file::{ObjectName, Shard};
use blobsluice_model::prefixes::Prefixes;
use blobsluice_model::sources::Location;
use blobsluice_model::storage::{Found, Inbox, Listed, Opened, Origin, Scope, Storage};
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use crate::azure::AzureStore;
use crate::config_path::ConfigPath;
use crate::http::load_ssh_key;
use crate::local::LocalStore;
use crate::own_output::OwnOutput;
use crate::s3::S3Store;
use crate::store::{ListQuery, Pages, Store};

/// It covers the fetching of a token too.
const PROBE_TIMEOUT: Duration = Duration::from_secs(9);

pub struct Sources {
    pipeline: Arc<Pipeline>,
    resolver: Resolver,
    /// By the source's name.
    stores: BTreeMap<String, OnceCell<Box<dyn Store>>>,
}

impl Sources {
    /// Does no I/O. A source's `${...}` references are resolved when it is first used, and again if that failed.
    pub fn new(pipeline: Arc<Pipeline>, resolver: Resolver) -> Self {
        let stores = pipeline.sources.keys().map(|name| (name.clone(), OnceCell::new())).collect();
        Self { pipeline, resolver, stores }
    }

    /// Whether the service behind any source has recently shown that it is overloaded.
    pub fn is_throttled(&self) -> bool {
        self.stores.keys().any(|source| self.throttles(source))
    }

    async fn store(&self, name: &str) -> Result<&dyn Store> {
        let Some(cell) = self.stores.get(name) else {
            return Err(Fault::passing(format!("this node knows of no source called `{name}`")));
        };
        let create = async || self.new_store(name);
        Ok(cell.get_or_try_init(create).await?.as_ref())
    }

    fn new_store(&self, name: &str) -> Result<Box<dyn Store>> {
        let (config, resolver) = (ConfigPath::of_source(name), &self.resolver);
        let output = OwnOutput::of(&self.pipeline.destination, resolver)?;
        match &self.pipeline.sources[name] {
            Source::Azure(azure) => {
                output.hide_in_azure(AzureStore::new(azure, config.clone(), resolver)?, &config)
            }
            Source::S3(s3) => output.hide_in_s3(S3Store::new(s3, config.clone(), resolver)?, s3, &config),
            Source::Local(local) => Ok(Box::new(LocalStore::new(local, config, resolver, output.folder())?)),
        }
    }
}

#[async_trait]
impl Storage for Sources {
    async fn shards(&self, source: &str) -> Result<Vec<Shard>> {
        let containers = self.store(source).await?.containers().await?;
        Ok(containers.into_iter().map(|container| Shard { source: source.to_owned(), container }).collect())
    }

    async fn shards_of(&self, origin: &Origin) -> Vec<Shard> {
        let mut shards = Vec::new();
        for source in self.stores.keys() {
            if let Ok(store) = self.store(source).await
                && let Some(container) = store.container_of(origin)
            {
                shards.push(Shard { source: source.clone(), container });
            }
        }
        shards
    }

    fn is_own_output(&self, shard: &Shard, name: &str) -> bool {
        let store = self.stores.get(&shard.source).and_then(OnceCell::get);
        store.is_some_and(|store| store.is_own_output(&shard.container, name))
    }

    fn throttles(&self, source: &str) -> bool {
        self.stores.get(source).and_then(OnceCell::get).is_some_and(|store| store.is_throttled())
    }

    async fn inbox(&self, trigger: usize) -> Result<Box<dyn Inbox>> {
        let trigger = &self.pipeline.triggers[trigger];
        let source =
            trigger.source(&self.pipeline.sources).ok_or_else(|| Fault::bug("the trigger has no source"))?;
        self.store(source).await?.inbox(trigger, &self.resolver)
    }

    fn list(&self, shard: &Shard, scope: &Scope) -> Pages<'_> {
        self.list_prefixes(shard, scope, &Prefixes::ALL)
    }

    fn list_prefixes(&self, shard: &Shard, scope: &Scope, prefixes: &Prefixes) -> Pages<'_> {
        let (shard, scope, prefixes) = (shard.clone(), scope.clone(), prefixes.clone());
        let listing = async move {
            let store = self.store(&shard.source).await?;
            let filter = self.pipeline.sources[&shard.source].filter();
            let pages = match (ListQuery::within(&scope, filter.prefix), &prefixes) {
                (None, _) => stream::empty().boxed(),
                (Some(query), Prefixes::AllBut(others)) => store.list(&shard.container, vec![query], others),
                (Some(query), Prefixes::Only(own)) => {
                    let queries = own.iter().filter_map(|prefix| query.narrowed(prefix));
                    store.list(&shard.container, queries.collect(), &[])
                }
            };
            Ok(pages.map_ok(move |mut page| {
                page.retain(|Listed { object, version, .. }| {
                    filter.takes(&object.name, version.modified_at) && prefixes.takes(&object.name)
                });
                page
            }))
        };
        listing.try_flatten_stream().try_filter(|page| std::future::ready(!page.is_empty())).boxed()
    }

    async fn split(&self, shard: &Shard, scope: &Scope) -> Result<Vec<String>> {
        let store = self.store(&shard.source).await?;
        match ListQuery::within(scope, self.pipeline.sources[&shard.source].filter().prefix) {
            Some(query) if query.nested => store.split(&shard.container, query).await,
            _ => Ok(Vec::new()),
        }
    }

    async fn browse(&self, shard: &Shard, folder: &str) -> Result<Vec<String>> {
        self.store(&shard.source).await?.browse(&shard.container, folder).await
    }

    async fn probe(&self, shard: &Shard) -> Result<()> {
        let probing = async {
            let store = self.store(&shard.source).await?;
            // A policy or a SAS may allow no listing but those that a scan makes.
            let prefix = self.pipeline.sources[&shard.source].filter().prefix;
            let query = self.pipeline.scopes().iter().find_map(|scope| ListQuery::within(scope, prefix));
            store.probe(&shard.container, query.unwrap_or_else(|| ListQuery::shallow(prefix))).await
        };
        tokio::time::timeout(PROBE_TIMEOUT, probing).await.unwrap_or_else(|_| {
            let config = ConfigPath::of_source(&shard.source);
            Err(Fault::passing(format!("the store of `{config}` does not answer within {PROBE_TIMEOUT:?}"))
                .with_remedy("check the store, the network, and any service that signs in to it"))
        })
    }

    async fn location(&self, source: &str) -> Result<Location> {
        Ok(self.store(source).await?.location())
    }

    fn public_key(&self, source: &str) -> Result<String> {
        let config = ConfigPath::of_source(source).child("ssh");
        if let Some(Source::Azure(azure)) = self.pipeline.sources.get(source)
            && let Some(ssh) = &azure.ssh
        {
            return load_ssh_key(ssh, &config, &self.resolver)?.public_key().to_openssh().map_err(Fault::bug);
        }
        Err(Fault::needs_person("the source has no tunnel", format!("set `{config}`")))
    }

    async fn open(&self, shard: &Shard, object: &ObjectName, head: u64) -> Result<Option<Opened>> {
        match self.find(shard, object, head).await? {
            Some(Found::Readable(opened)) => Ok(Some(opened)),
            Some(Found::Unreadable(_, why)) => Err(why.fault()),
            None => Ok(None),
        }
    }

    async fn find(&self, shard: &Shard, object: &ObjectName, head: u64) -> Result<Option<Found>> {
        self.store(&shard.source).await?.open(&shard.container, object, head).await
    }
}
