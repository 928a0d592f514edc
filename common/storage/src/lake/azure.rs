//! Writes block blobs.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use blobsluice_model::file::ObjectName;
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use futures::TryStreamExt;
use http::Method;

use super::cloud::Service;
use super::objects::{Listing, Parts};
use crate::azure::{BlobService, Operation};
use crate::http::{Request, Response};
use crate::store::{ListQuery, ONLY_CONTAINER};

#[async_trait]
impl Service for BlobService {
    fn request(&self, method: Method, name: &str) -> Result<Request> {
        Ok(Request { method, ..self.get_blob(ONLY_CONTAINER, &ObjectName::current(name.to_owned()))? })
    }

    fn put_request(&self, name: &str, content: Bytes) -> Result<Request> {
        Ok(self.request(Method::PUT, name)?.header("x-ms-blob-type", "BlockBlob").with_body(content))
    }

    fn write_fault(&self, response: &Response) -> Fault {
        self.explain(response, Operation::WriteBlob)
    }

    fn delete_fault(&self, response: &Response) -> Fault {
        self.explain(response, Operation::DeleteBlob)
    }

    async fn start_parts(self: Arc<Self>, name: String) -> Result<Box<dyn Parts>> {
        Ok(Box::new(Blocks { put: self.request(Method::PUT, &name)?, service: self, count: 0 }))
    }

    async fn list_level(&self, prefix: &str) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut pages = self.list_blobs(ONLY_CONTAINER, &ListQuery::shallow(prefix), false);
        while let Some(page) = pages.try_next().await? {
            listing.files.extend(page.blobs.into_iter().map(|blob| blob.listed.into()));
            listing.folders.extend(page.folders);
        }
        Ok(listing)
    }

    async fn probe_level(&self, prefix: &str) -> Result<()> {
        self.probe(ONLY_CONTAINER, &ListQuery::shallow(prefix)).await
    }
}

/// Blocks that are never committed show in no listing, and Azure drops them after a week.
struct Blocks {
    service: Arc<BlobService>,
    put: Request,
    count: usize,
}

/// The ids of one blob must all have the same length.
fn block_id(index: usize) -> String {
    STANDARD.encode(format!("{index:09}"))
}

#[async_trait]
impl Parts for Blocks {
    async fn add(&mut self, part: Bytes) -> Result<()> {
        let request = self.put.clone().query("blockid", &block_id(self.count)).query("comp", "block");
        self.service.write(request.with_body(part).patient(true)).await?;
        self.count += 1;
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        // `Latest` also finds a block that is committed, so the request may be repeated.
        let blocks: String = (0..self.count).map(|at| format!("<Latest>{}</Latest>", block_id(at))).collect();
        let body = format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{blocks}</BlockList>"#);
        let request = self.put.clone().query("comp", "blocklist").with_body(body.into());
        self.service.write(request.patient(true)).await.map(drop)
    }
}
