//! Makes the requests to one account's Blob service.

use std::sync::Arc;

use blobsluice_config::{AzureSource, Include, Resolver};
use blobsluice_model::file::ObjectName;
use blobsluice_model::storage::Unreadable;
use blobsluice_model::{Fault, Result};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::account::Address;
use super::listing::{Blob, Page};
use super::refusal::{Operation, Refusal};
use super::signer::AzureSigner;
use super::unreadable;
use crate::config_path::ConfigPath;
use crate::http::object::ObjectService;
use crate::http::{Client, Request, Response, Tunnel, urls};
use crate::store::{ListQuery, ONLY_CONTAINER};

pub struct BlobService {
    pub source: AzureSource,
    /// The path of the source in the pipeline file.
    pub config: ConfigPath,
    pub address: Address,
    pub signer: Arc<AzureSigner>,
    pub base_url: String,
    client: Client,
}

impl BlobService {
    pub fn new(source: &AzureSource, config: ConfigPath, resolver: &Resolver) -> Result<Self> {
        let signer = Arc::new(AzureSigner::new(source, &config, resolver)?);
        let address = signer.account().address.clone();
        let endpoint = &address.blob_endpoint;
        let tunnel =
            source.ssh.as_ref().map(|ssh| Tunnel::new(ssh, endpoint, &config, resolver)).transpose()?;
        let config_key = config.key(if source.endpoint.is_some() { "endpoint" } else { "account" });
        let client = Client::new(endpoint, config_key, source.transfer(), tunnel)?.signed_by(signer.clone());
        Ok(Self { source: source.clone(), config, base_url: urls::base(endpoint), address, signer, client })
    }

    /// Explains why Azure refused an operation.
    pub fn explain(&self, response: &Response, operation: Operation) -> Fault {
        Refusal { operation, account: &self.signer.account(), source: &self.source, config: &self.config }
            .explain(response)
    }

    /// The request that reads a blob, or the version or snapshot of it that `object` names.
    pub fn get_blob(&self, container: &str, object: &ObjectName) -> Result<Request> {
        let request = Request::get(urls::of_object(&self.container_url(container), &object.name)?);
        Ok(match object.version_id.split_once('=') {
            Some((parameter, id)) => request.query(parameter, id),
            None => request,
        })
    }

    pub async fn list_containers(&self, prefix: &str) -> Result<Vec<String>> {
        let request = self.containers_request(prefix).patient(true);
        self.pages(request, Operation::ListContainers).map_ok(|page| page.containers).try_concat().await
    }

    /// With `is_patient`, each page waits minutes for throttling to end.
    pub fn list_blobs(
        &self,
        container: &str,
        query: &ListQuery,
        is_patient: bool,
    ) -> BoxStream<'_, Result<Page>> {
        self.pages(self.full_blobs_request(container, query).patient(is_patient), Operation::ListBlobs)
    }

    /// It waits minutes for throttling to end.
    pub async fn page_of_blobs(
        &self,
        container: &str,
        query: &ListQuery,
        marker: Option<&str>,
    ) -> Result<Page> {
        let request = self.full_blobs_request(container, query).optional_query("marker", marker);
        self.page(&request.patient(true), Operation::ListBlobs).await
    }

    fn full_blobs_request(&self, container: &str, query: &ListQuery) -> Request {
        // Metadata is always asked for, because nothing else tells a folder's placeholder from an empty file.
        let mut include = vec![Include::Metadata.to_string()];
        include.extend(
            self.source.include.iter().filter(|kind| **kind != Include::Metadata).map(Include::to_string),
        );
        self.blobs_request(container, query).query("include", &include.join(","))
    }

    /// Finds one blob's entry in a listing.
    pub async fn find_blob(&self, container: &str, object: &ObjectName) -> Result<Option<Blob>> {
        let mut pages = self.list_blobs(container, &ListQuery::shallow(&object.name), false);
        while let Some(Page { blobs, .. }) = pages.try_next().await? {
            // The blob's own versions come first, and may fill several pages. Longer names follow.
            let has_longer_names = blobs.last().is_some_and(|last| last.listed.object.name != object.name);
            let found = blobs.into_iter().find(|blob| blob.listed.object == *object);
            if found.is_some() || has_longer_names {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Asks for one entry of the listing that a scan starts with.
    pub async fn probe(&self, container: &str, query: &ListQuery) -> Result<()> {
        let (request, operation) = match &self.source.containers {
            Some(filter) if container == ONLY_CONTAINER => {
                (self.containers_request(&filter.prefix), Operation::ListContainers)
            }
            _ => (self.blobs_request(container, query), Operation::ListBlobs),
        };
        match self.client.probe(&request.query("maxresults", "1")).await? {
            Some(refusal) => Err(self.explain(&refusal, operation)),
            None => Ok(()),
        }
    }

    fn containers_request(&self, prefix: &str) -> Request {
        let prefix = (!prefix.is_empty()).then_some(prefix);
        Request::get(format!("{}/", self.base_url)).optional_query("prefix", prefix).query("comp", "list")
    }

    fn blobs_request(&self, container: &str, query: &ListQuery) -> Request {
        Request::get(self.container_url(container))
            .query("restype", "container")
            .optional_query("prefix", query.prefix_parameter())
            .optional_query("delimiter", query.delimiter_parameter())
            .query("comp", "list")
    }

    fn container_url(&self, container: &str) -> String {
        let name = match &self.address.container {
            Some(name) if container == ONLY_CONTAINER => name,
            _ => container,
        };
        format!("{}/{name}", self.base_url)
    }

    async fn page(&self, request: &Request, operation: Operation) -> Result<Page> {
        let response = self.client.send(request).await?;
        if !response.is_success() {
            return Err(self.explain(&response, operation));
        }
        Page::parse(&response.body, &self.source.include)
    }

    /// Follows a listing to its end. A page may be short or empty, so only a missing marker ends the listing.
    fn pages(&self, first: Request, operation: Operation) -> BoxStream<'_, Result<Page>> {
        stream::try_unfold(Some(first.clone()), move |request| {
            let first = first.clone();
            async move {
                let Some(request) = request else { return Ok(None) };
                let page = self.page(&request, operation).await?;
                let next = page.next_marker.as_ref().map(|marker| first.query("marker", marker));
                if next.as_ref().is_some_and(|next| next.url == request.url) {
                    return Err(Fault::passing("the store keeps returning the same page of the listing"));
                }
                Ok(Some((page, next)))
            }
        })
        .boxed()
    }
}

impl ObjectService for BlobService {
    fn client(&self) -> &Client {
        &self.client
    }

    fn is_missing(&self, response: &Response) -> bool {
        response.error_code() == "BlobNotFound"
    }

    fn unreadable(&self, response: &Response) -> Option<Unreadable> {
        unreadable::shown_by(response)
    }

    fn read_fault(&self, response: &Response) -> Fault {
        self.explain(response, Operation::ReadBlob)
    }

    /// An append blob's ETag changes with every block that is added, although its earlier bytes do not.
    fn append_only_header(&self, response: &Response) -> Option<&'static str> {
        const HEADER: &str = "x-ms-creation-time";
        let is_append_blob = response.header_is("x-ms-blob-type", "AppendBlob");
        (is_append_blob && response.headers.contains_key(HEADER)).then_some(HEADER)
    }
}
