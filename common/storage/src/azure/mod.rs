//! Azure Blob Storage, through its REST API.

mod account;
mod certificate;
mod entra;
mod listing;
mod queue;
mod refusal;

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{AzureSource, Include, Resolver, Trigger};
use blobsluice_model::file::ObjectName;
use blobsluice_model::storage::{Inbox, Opened, Origin};
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, TryStreamExt, stream};

use self::account::Account;
use self::listing::Page;
use self::refusal::Need;
use crate::http::object::{self, Service};
use crate::http::tunnel::Tunnel;
use crate::http::{Call, Http, Reply, base_of, url_of};
use crate::store::{BROWSED_PAGES, Names, Pages, Place, Store};

#[derive(Clone)]
pub struct Azure(Arc<Shared>);

struct Shared {
    source: AzureSource,
    place: Place,
    account: Arc<Account>,
    http: Http,
    base: String,
}

impl Azure {
    pub fn new(source: &AzureSource, place: Place, resolver: &Resolver) -> Result<Self> {
        let account = Arc::new(Account::new(source, &place, resolver)?);
        let tunnel = source
            .ssh
            .as_ref()
            .map(|ssh| Tunnel::new(ssh, &account.endpoint, &place, resolver))
            .transpose()?;
        let key = place.key(if source.endpoint.is_some() { "endpoint" } else { "account" });
        let http = Http::new(&account.endpoint, key, source.transfer(), tunnel)?.signed_by(account.clone());
        Ok(Self(Arc::new(Shared {
            source: source.clone(),
            place,
            base: base_of(&account.endpoint),
            account,
            http,
        })))
    }
}

impl Shared {
    fn container_url(&self, container: &str) -> String {
        format!("{}/{}", self.base, if container.is_empty() { &self.account.container } else { container })
    }

    /// Follows the markers to the end. A page may be short or empty, and only a missing marker ends a listing.
    fn pages<'a>(
        &'a self,
        url: String,
        query: Vec<(&'static str, String)>,
        need: Need,
    ) -> stream::BoxStream<'a, Result<Page>> {
        let next = move |marker: Option<String>| {
            let mut query: Vec<_> = query.iter().map(|(key, value)| (*key, value.as_str())).collect();
            query.extend([("comp", "list"), ("marker", marker.as_deref().unwrap_or_default())]);
            let call = Call::get(&url, &query);
            async move {
                let Some(marker) = marker else { return Ok(None) };
                let reply = self.http.send(&call).await?;
                if !reply.is_success() {
                    return Err(self.explain(&reply, need));
                }
                let page = Page::parse(&reply.body, &self.source.include)?;
                if !marker.is_empty() && page.next_marker == marker {
                    return Err(Fault::passing("the listing does not move on"));
                }
                let next = Some(page.next_marker.clone()).filter(|next| !next.is_empty());
                Ok(Some((page, next)))
            }
        };
        stream::try_unfold(Some(String::new()), next).boxed()
    }

    fn blobs(&self, container: &str, names: Names) -> stream::BoxStream<'_, Result<Page>> {
        // Metadata always, since only it tells a folder's marker from an empty file.
        let more =
            self.source.include.iter().filter(|it| **it != Include::Metadata).map(|it| format!(",{it}"));
        let query = vec![
            ("restype", "container".to_owned()),
            ("prefix", names.prefix),
            ("delimiter", if names.nested { "" } else { "/" }.to_owned()),
            ("include", "metadata".to_owned() + &more.collect::<String>()),
        ];
        self.pages(self.container_url(container), query, Need::List)
    }

    /// From a listing, because headers lose the case of metadata's names, and a scan must see the same labels.
    async fn label(&self, container: &str, object: &ObjectName, opened: &mut Opened) -> Result<()> {
        let mut pages = self.blobs(container, Names { prefix: object.name.clone(), nested: false });
        while let Some(Page { blobs: page, .. }) = pages.try_next().await? {
            let is_past = page.last().is_some_and(|last| last.listed.object.name != object.name);
            match page.into_iter().find(|blob| blob.listed.object == *object) {
                Some(blob) if blob.listed.version.etag == opened.version.etag || blob.appends => {
                    (opened.version.labels, opened.labels) = (blob.listed.version.labels, blob.labels);
                    return Ok(());
                }
                None if !is_past => {}
                _ => break,
            }
        }
        Err(Fault::moved("the blob changed while it was being opened"))
    }
}

impl Service for Shared {
    fn http(&self) -> &Http {
        &self.http
    }

    fn refusal(&self, reply: &Reply) -> Option<Fault> {
        (reply.code() != "BlobNotFound").then(|| self.explain(reply, Need::Read))
    }

    /// An append blob's ETag changes with every block, while the bytes that it had stay as they were.
    fn growth_mark(&self, reply: &Reply) -> Option<&'static str> {
        (reply.header("x-ms-blob-type") == "AppendBlob" && reply.headers.contains_key("x-ms-creation-time"))
            .then_some("x-ms-creation-time")
    }
}

#[async_trait]
impl Store for Azure {
    async fn containers(&self) -> Result<Vec<String>> {
        let Some(wanted) = &self.0.source.containers else { return Ok(vec![String::new()]) };
        let pages = self.0.pages(
            format!("{}/", self.0.base),
            vec![("prefix", wanted.prefix.clone())],
            Need::ListContainers,
        );
        let names: Vec<String> = pages.map_ok(|page| page.containers).try_concat().await?;
        Ok(names.into_iter().filter(|name| wanted.takes(name)).collect())
    }

    fn list(&self, container: &str, names: Names) -> Pages<'_> {
        self.0
            .blobs(container, names)
            .map_ok(|page| page.blobs.into_iter().map(|blob| blob.listed).collect())
            .boxed()
    }

    async fn browse(&self, container: &str, folder: &str) -> Result<Vec<String>> {
        let names = |page: Page| {
            Vec::from_iter(page.blobs.into_iter().map(|blob| blob.listed.object.name).chain(page.folders))
        };
        let pages = self.0.blobs(container, Names { prefix: folder.to_owned(), nested: false });
        pages.take(BROWSED_PAGES).map_ok(names).try_concat().await
    }

    async fn open(&self, container: &str, object: &ObjectName, head: u64) -> Result<Option<Opened>> {
        let Shared { source, .. } = &*self.0;
        let call = Call::get(
            &url_of(&self.0.container_url(container), &object.name)?,
            object.version_id.split_once('=').as_slice(),
        );
        let Some((mut opened, reply)) = object::open(self.0.clone(), call, head).await? else {
            return Ok(None);
        };
        if object.version_id.is_empty()
            && source.include.contains(&Include::Versions)
            && reply.headers.contains_key("x-ms-version-id")
        {
            // It is listed, and loaded, under its version's id.
            return Ok(None);
        }
        opened.is_folder = object.name.ends_with('/')
            || reply.header("x-ms-meta-hdi_isfolder").eq_ignore_ascii_case("true")
            || reply.header("x-ms-resource-type") == "directory";
        if !opened.is_folder
            && source.include.iter().any(|it| matches!(it, Include::Metadata | Include::Tags))
        {
            self.0.label(container, object, &mut opened).await?;
        }
        Ok(Some(opened))
    }

    fn container_of(&self, origin: &Origin) -> Option<String> {
        let Origin::Azure { account, container } = origin else { return None };
        let found = match &self.0.source.containers {
            Some(wanted) => {
                let is_name =
                    container.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-$".contains(&byte));
                (is_name && !container.is_empty() && wanted.takes(container)).then(|| container.clone())
            }
            None => (*container == self.0.account.container).then(String::new),
        };
        found.filter(|_| account.eq_ignore_ascii_case(&self.0.account.name))
    }

    fn inbox(&self, trigger: &Trigger, resolver: &Resolver) -> Result<Box<dyn Inbox>> {
        let Trigger::StorageQueue { queue, endpoint, .. } = trigger else {
            return Err(Fault::bug("no Azure queue"));
        };
        Ok(Box::new(queue::StorageQueue::new(self.0.clone(), queue, endpoint.as_ref(), resolver)?))
    }

    fn is_throttled(&self) -> bool {
        self.0.http.is_throttled()
    }
}
