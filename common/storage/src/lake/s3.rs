//! Writes S3 objects.

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use futures::TryStreamExt;
use http::Method;
use quick_xml::escape::partial_escape;

use super::cloud::Service;
use super::objects::{Listing, Parts};
use crate::http::object::{self, ObjectService};
use crate::http::{Request, Response, xml};
use crate::s3::{Action, Bucket};
use crate::store::ListQuery;

#[async_trait]
impl Service for Bucket {
    fn request(&self, method: Method, name: &str) -> Result<Request> {
        Ok(Request { method, ..self.get_object(name)? })
    }

    fn put_request(&self, name: &str, content: Bytes) -> Result<Request> {
        Ok(self.request(Method::PUT, name)?.with_body(content))
    }

    fn write_fault(&self, response: &Response) -> Fault {
        self.explain(response, Action::PutObject)
    }

    fn delete_fault(&self, response: &Response) -> Fault {
        self.explain(response, Action::DeleteObject)
    }

    async fn start_parts(self: Arc<Self>, name: String) -> Result<Box<dyn Parts>> {
        let request = self.request(Method::POST, &name)?.query("uploads", "").with_body(Bytes::new());
        let response = self.write(request).await?;
        let id = xml::first(&response.body, "/UploadId").ok_or_else(|| unexpected("no id for an upload"))?;
        Ok(Box::new(Multipart { bucket: self, name, id, etags: Vec::new(), is_finished: false }))
    }

    async fn list_level(&self, prefix: &str) -> Result<Listing> {
        let entries = self.list(&ListQuery::shallow(prefix), false).try_concat().await?;
        let (folders, files): (Vec<_>, _) = entries.into_iter().partition(|it| it.object.name.ends_with('/'));
        Ok(Listing {
            files: files.into_iter().map(Into::into).collect(),
            folders: folders.into_iter().map(|folder| folder.object.name).collect(),
        })
    }

    async fn probe_level(&self, prefix: &str) -> Result<()> {
        self.probe(&ListQuery::shallow(prefix)).await
    }
}

struct Multipart {
    bucket: Arc<Bucket>,
    name: String,
    id: String,
    etags: Vec<String>,
    is_finished: bool,
}

impl Multipart {
    fn request(&self, method: Method) -> Result<Request> {
        Ok(self.bucket.request(method, &self.name)?.query("uploadId", &self.id))
    }
}

#[async_trait]
impl Parts for Multipart {
    async fn add(&mut self, part: Bytes) -> Result<()> {
        let request = self.request(Method::PUT)?.query("partNumber", &(self.etags.len() + 1).to_string());
        let response = self.bucket.write(request.with_body(part).patient(true)).await?;
        self.etags
            .push(response.header("etag").ok_or_else(|| unexpected("no ETag for a part"))?.into_owned());
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        let part = |(number, etag): (usize, &String)| {
            format!("<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag></Part>", partial_escape(etag))
        };
        let parts: String = (1..).zip(&self.etags).map(part).collect();
        let body = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
        let request = self.request(Method::POST)?.header("content-type", "application/xml");
        let response = self.bucket.client().send(&request.with_body(body.into()).patient(true)).await?;
        if !response.is_success() && response.error_code() != "NoSuchUpload" {
            return Err(self.bucket.write_fault(&response));
        }
        // S3 may answer 200 and then fail, and a repeated request finds the upload gone. The object settles both.
        if xml::first(&response.body, "/ETag").is_none() {
            let get = self.bucket.request(Method::GET, &self.name)?;
            if object::open(self.bucket.clone(), get, 0).await?.is_none() {
                return Err(unexpected(&format!("no object for a whole upload ({})", response.error_code())));
            }
        }
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for Multipart {
    /// S3 keeps, and charges for, the parts of an upload until it is aborted.
    fn drop(&mut self) {
        if !self.is_finished
            && tokio::runtime::Handle::try_current().is_ok()
            && let Ok(abort) = self.request(Method::DELETE)
        {
            let bucket = self.bucket.clone();
            blobsluice_tasks::spawn("aborting an upload", async move {
                if let Err(fault) = bucket.write(abort).await {
                    tracing::debug!("could not abort an upload: {fault}");
                }
            });
        }
    }
}

fn unexpected(what: &str) -> Fault {
    Fault::passing(format!("the Destination's store gives {what}"))
        .with_remedy("if this lasts, check `destination.storage.endpoint`, and any proxy")
}
