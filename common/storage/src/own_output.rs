//! Keeps a source from reading back what the pipeline writes, when its Delta Destination lies inside it.

use std::path::PathBuf;

use async_trait::async_trait;
use blobsluice_config::{Destination, LakeUrl, Resolver, S3Source, Source, Template, Trigger};
use blobsluice_model::file::ObjectName;
use blobsluice_model::sources::Location;
use blobsluice_model::storage::{Found, Inbox, Origin};
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, TryStreamExt};

use crate::azure::{Account, AzureStore};
use crate::config_path::ConfigPath;
use crate::lake::source_in_environment;
use crate::real_path::real_path;
use crate::s3::S3Store;
use crate::store::{ListQuery, ONLY_CONTAINER, Pages, Store, source_in_destination};

/// Where the pipeline writes, as far as this node can tell. In a cluster, it lacks the Destination's secrets.
pub struct OwnOutput<'a> {
    /// `None` unless the Destination is Delta Lake.
    url: Option<LakeUrl>,
    destination: &'a Destination,
    resolver: &'a Resolver,
}

impl<'a> OwnOutput<'a> {
    pub fn of(destination: &'a Destination, resolver: &'a Resolver) -> Result<Self> {
        Ok(Self { url: destination.lake_url(resolver)?, destination, resolver })
    }

    /// A folder that this node does not allow lies in none of those that it does.
    pub fn folder(&self) -> Option<PathBuf> {
        let Some(LakeUrl::Folder(path)) = &self.url else { return None };
        self.resolver.data_path(path, "destination.url").ok().map(|path| real_path(&path))
    }

    pub fn hide_in_azure(&self, store: AzureStore, config: &ConfigPath) -> Result<Box<dyn Store>> {
        let Some(LakeUrl::Azure { container, path }) = &self.url else { return Ok(Box::new(store)) };
        let account = self.azure_account();
        let doubt = account.is_none().then_some("set `destination.storage.account`");
        let account = account.unwrap_or_else(|| store.account().to_owned());
        hide(Box::new(store), &Origin::Azure { account, container: container.clone() }, path, doubt, config)
    }

    pub fn hide_in_s3(
        &self,
        store: S3Store,
        source: &S3Source,
        config: &ConfigPath,
    ) -> Result<Box<dyn Store>> {
        let Some(LakeUrl::S3 { bucket, path }) = &self.url else { return Ok(Box::new(store)) };
        // One store can have many addresses, so another endpoint proves nothing.
        let is_same_store = matches!(self.source(), Some(Source::S3(own)) if self.text(&own.endpoint) == self.text(&source.endpoint));
        let doubt = (!is_same_store).then_some("give `destination.url` a path that the source does not have");
        hide(Box::new(store), &Origin::S3 { bucket: bucket.clone() }, path, doubt, config)
    }

    fn azure_account(&self) -> Option<String> {
        let Source::Azure(source) = self.source()? else { return None };
        let in_secret = || Account::new(&source, &ConfigPath::of_destination(), self.resolver).ok();
        self.text(&source.account).or_else(|| Some(in_secret()?.address.name))
    }

    fn source(&self) -> Option<Source> {
        let url = self.url.as_ref()?;
        match &self.destination.storage {
            Some(storage) => storage.source(url).ok(),
            None => source_in_environment(url, self.resolver).ok()?,
        }
    }

    fn text(&self, template: &Option<Template>) -> Option<String> {
        self.resolver.text(template.as_ref()?, "destination.storage").ok()
    }
}

/// `doubt` is the remedy to give if the Destination may be in another store that has a container of the same name.
fn hide(
    store: Box<dyn Store>,
    origin: &Origin,
    path: &str,
    doubt: Option<&str>,
    config: &ConfigPath,
) -> Result<Box<dyn Store>> {
    let Some(container) = store.container_of(origin) else { return Ok(store) };
    if path.is_empty() && container == ONLY_CONTAINER {
        return Err(match doubt {
            Some(remedy) => Fault::needs_person(
                format!(
                    "`{config}` and the Destination seem to be one place, so the tables could be read back as input"
                ),
                format!("add a folder to `destination.url`, or if they are not, {remedy}"),
            ),
            None => source_in_destination(config),
        });
    }
    if let Some(remedy) = doubt {
        tracing::warn!(
            "`{config}` does not read {container}/{path}, which seems to be the Destination; if it is not, {remedy}"
        );
    }
    Ok(Box::new(Hiding { store, container, path: path.to_owned() }))
}

/// A store that seems not to have the Destination's folder.
struct Hiding {
    store: Box<dyn Store>,
    container: String,
    /// It ends in `/`, or is empty for the whole container.
    path: String,
}

#[async_trait]
impl Store for Hiding {
    fn location(&self) -> Location {
        self.store.location()
    }

    async fn containers(&self) -> Result<Vec<String>> {
        let mut containers = self.store.containers().await?;
        containers.retain(|container| !self.is_own_output(container, ""));
        Ok(containers)
    }

    fn list(&self, container: &str, mut queries: Vec<ListQuery>, left_out: &[String]) -> Pages<'_> {
        queries.retain(|query| !self.is_own_output(container, &query.prefix));
        let pages = self.store.list(container, queries, left_out);
        if container != self.container {
            return pages;
        }
        let shown = pages.map_ok(|mut page| {
            page.retain(|listed| !listed.object.name.starts_with(&self.path));
            page
        });
        shown.boxed()
    }

    async fn split(&self, container: &str, query: ListQuery) -> Result<Vec<String>> {
        self.store.split(container, query).await
    }

    async fn browse(&self, container: &str, folder: &str) -> Result<Vec<String>> {
        let mut names = self.store.browse(container, folder).await?;
        names.retain(|name| !self.is_own_output(container, name));
        Ok(names)
    }

    async fn probe(&self, container: &str, query: ListQuery) -> Result<()> {
        self.store.probe(container, query).await
    }

    async fn open(&self, container: &str, object: &ObjectName, head: u64) -> Result<Option<Found>> {
        if self.is_own_output(container, &object.name) {
            return Ok(None);
        }
        self.store.open(container, object, head).await
    }

    fn container_of(&self, origin: &Origin) -> Option<String> {
        self.store.container_of(origin).filter(|container| !self.is_own_output(container, ""))
    }

    fn is_own_output(&self, container: &str, name: &str) -> bool {
        container == self.container && name.starts_with(&self.path)
    }

    fn inbox(&self, trigger: &Trigger, resolver: &Resolver) -> Result<Box<dyn Inbox>> {
        self.store.inbox(trigger, resolver)
    }

    fn is_throttled(&self) -> bool {
        self.store.is_throttled()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::path::Path;

    use blobsluice_config::Pipeline;
    use blobsluice_model::file::Shard;
    use blobsluice_model::storage::{Scope, Storage};

    use super::*;
    use crate::Sources;

    fn sources(source: &str, destination: &str, home: &Path) -> Sources {
        let text =
            format!("{{name: t, rules: [{{}}], source: {{{source}}}, destination: {{{destination}}}}}");
        Sources::new(Pipeline::parse(&text).unwrap().into(), Resolver::trusting(home))
    }

    fn shard(container: &str) -> Shard {
        Shard { source: String::new(), container: container.to_owned() }
    }

    #[tokio::test]
    async fn a_local_destination_is_hidden_by_whatever_path_it_is_reached() {
        let home = tempfile::tempdir().unwrap();
        let at = |path| home.path().join(path);
        std::fs::create_dir_all(at("in/lake/t")).unwrap();
        for file in ["in/lake.csv", "in/lake/t/part.parquet"] {
            std::fs::write(at(file), "a").unwrap();
        }
        for (target, link) in
            [("in", "alias"), ("lake/t", "in/short"), ("lake/t/part.parquet", "in/p.parquet")]
        {
            symlink(target, at(link)).unwrap();
        }
        let (shard, all) = (shard(""), Scope { folder: String::new(), nested: true });
        let inside = sources("type: local, path: in", "url: 'delta:alias/../in/./lake'", home.path());
        let listed = inside.list(&shard, &all).try_concat().await.unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|it| &it.object.name)), ["lake.csv"]);
        assert_eq!(inside.browse(&shard, "").await.unwrap(), ["lake.csv"]);
        assert!(inside.open(&shard, &ObjectName::current("short/part.parquet"), 1).await.unwrap().is_none());
        for url in ["url: 'delta:alias'", "url: 'delta:.'"] {
            let around = sources("type: local, path: in", url, home.path());
            let fault = around.list(&shard, &all).try_concat().await.err().unwrap();
            assert!(fault.cause.contains("read back"), "{fault}");
        }
    }

    #[tokio::test]
    async fn only_the_destinations_own_account_container_and_folder_are_hidden() {
        const AUTH: &str = "endpoint: 'http://127.0.0.1:1', auth: {type: anonymous}";
        #[allow(deprecated, reason = "ring is the provider that the binary installs")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        for (source, url, account, container, hidden) in [
            ("container: c", "c/lake", "a", "", Some([true, false])),
            ("container: c", "c/lake", "b", "", Some([false, false])),
            ("container: c", "d/lake", "a", "", Some([false, false])),
            ("container: c", "c", "a", "", None),
            ("containers: {}", "c", "a", "c", Some([true, true])),
            ("containers: {}", "c", "a", "d", Some([false, false])),
        ] {
            let sources = sources(
                &format!("type: azure, account: a, {source}, {AUTH}"),
                &format!("url: 'delta:az://{url}', storage: {{account: {account}, {AUTH}}}"),
                Path::new("."),
            );
            // Sorting out a notification opens the store, and makes no request.
            let origin = Origin::Azure { account: "a".into(), container: "c".into() };
            let shards = sources.shards_of(&origin).await;
            match hidden {
                Some(hidden) => assert_eq!(
                    ["lake/t/1.parquet", "lakes/1.csv"]
                        .map(|name| sources.is_own_output(&shard(container), name)),
                    hidden
                ),
                None => assert!(shards.is_empty() && sources.shards("").await.is_err()),
            }
        }
    }
}
