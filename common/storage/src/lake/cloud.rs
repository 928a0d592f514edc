//! A Destination's objects in a cloud store: what Azure and S3 do alike.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_model::storage::Found;
use blobsluice_model::{Fault, Result};
use blobsluice_tasks::Backoff;
use bytes::Bytes;
use http::Method;

use super::faults::{lacks_put_if_absent, too_short};
use super::objects::{Entry, Listing, Objects, Parts};
use crate::http::object::{self, ObjectService};
use crate::http::{Request, Response};

/// The most that one request reads of a whole object.
const FIRST_READ: u64 = 64 << 20;
/// For a put-if-absent that was turned away by another, which has yet to land.
const WHILE_CONTESTED: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2)).at_most(8);

/// What differs between the clouds. A `name` starts at the container or bucket.
#[async_trait]
pub trait Service: ObjectService + 'static {
    /// A request about the object, with no body.
    fn request(&self, method: Method, name: &str) -> Result<Request>;

    /// The request that writes the whole object.
    fn put_request(&self, name: &str, content: Bytes) -> Result<Request>;

    fn write_fault(&self, response: &Response) -> Fault;

    fn delete_fault(&self, response: &Response) -> Fault;

    async fn start_parts(self: Arc<Self>, name: String) -> Result<Box<dyn Parts>>;

    /// Its names are whole, and those of folders end in `/`.
    async fn list_level(&self, prefix: &str) -> Result<Listing>;

    async fn probe_level(&self, prefix: &str) -> Result<()>;

    /// Sends a request that writes, and fails unless it succeeds.
    async fn write(&self, request: Request) -> Result<Response> {
        let response = self.client().send(&request).await?;
        if response.is_success() { Ok(response) } else { Err(self.write_fault(&response)) }
    }
}

pub struct Cloud<S> {
    service: Arc<S>,
    /// The URL's path: empty, or ending in `/`.
    root: String,
}

impl<S: Service> Cloud<S> {
    pub fn new(service: S, root: String) -> Self {
        Self { service: Arc::new(service), root }
    }

    fn name(&self, path: &str) -> String {
        format!("{}{path}", self.root)
    }

    async fn open(&self, path: &str, head: u64) -> Result<Option<Found>> {
        let request = self.service.request(Method::GET, &self.name(path))?;
        Ok(object::open(self.service.clone(), request, head).await?.map(|(found, _)| found))
    }
}

#[async_trait]
impl<S: Service> Objects for Cloud<S> {
    async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        let opened = match self.open(path, FIRST_READ).await? {
            Some(Found::Readable(opened)) => opened,
            Some(Found::Unreadable(_, why)) => return Err(why.fault()),
            None => return Ok(None),
        };
        let rest = opened.head.len() as u64..opened.version.size;
        if rest.is_empty() {
            return Ok(Some(opened.head));
        }
        let rest = opened.ranges.read(rest).await?;
        Ok(Some([opened.head, rest].concat().into()))
    }

    async fn get_range(&self, path: &str, mut range: Range<u64>) -> Result<Option<Bytes>> {
        let request = self.service.request(Method::GET, &self.name(path))?;
        let mut pieces = Vec::new();
        // If a response breaks off, a new request asks for the rest.
        while !range.is_empty() {
            let response = self.service.client().send(&request.clone().range(range.clone())).await?;
            if let Some(why) = self.service.unreadable(&response) {
                return Err(why.fault());
            }
            match response.status {
                416 => return Err(too_short(path)),
                300.. if self.service.is_missing(&response) => return Ok(None),
                300.. => return Err(self.service.read_fault(&response)),
                _ if object::object_size(&response)? < range.end => return Err(too_short(path)),
                _ => object::check_range(&response, range.start)?,
            }
            range.start += response.body.len() as u64;
            pieces.push(response.body);
        }
        Ok(Some(if let [only] = &pieces[..] { only.clone() } else { pieces.concat().into() }))
    }

    async fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.open(path, 0).await?.is_some())
    }

    async fn put(&self, path: &str, content: Bytes) -> Result<()> {
        self.service.write(self.service.put_request(&self.name(path), content)?).await.map(drop)
    }

    async fn put_if_absent(&self, path: &str, content: Bytes) -> Result<bool> {
        let request =
            self.service.put_request(&self.name(path), content.clone())?.header("if-none-match", "*");
        let mut retries = WHILE_CONTESTED.start();
        loop {
            let response = self.service.client().send(&request).await?;
            match response.status {
                200..300 => return Ok(true),
                409 | 412 => {}
                501 => return Err(lacks_put_if_absent("it answers that this is not implemented")),
                _ => return Err(self.service.write_fault(&response)),
            }
            // The client asks again when a reply is lost, so the object in the way may be our own.
            if let Some(found) = self.get(path).await? {
                return Ok(found == content);
            }
            let pause = retries.next_pause().ok_or_else(|| {
                let code = response.error_code();
                Fault::passing(format!("the store neither takes {path} nor has it ({code})")).with_remedy(
                    "if this lasts, check the store of `destination.url`, and any cache before it",
                )
            })?;
            tokio::time::sleep(pause).await;
        }
    }

    async fn start_parts(&self, path: &str) -> Result<Box<dyn Parts>> {
        self.service.clone().start_parts(self.name(path)).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        let request = self.service.request(Method::DELETE, &self.name(path))?;
        let response = self.service.client().send(&request).await?;
        let is_gone = response.is_success() || self.service.is_missing(&response);
        if is_gone { Ok(()) } else { Err(self.service.delete_fault(&response)) }
    }

    async fn list(&self, folder: &str) -> Result<Listing> {
        let prefix = self.name(folder);
        let Listing { files, folders } = self.service.list_level(&prefix).await?;
        // The folder's own placeholder has no name left.
        let bare = |name: &str| {
            Some(name.strip_prefix(&prefix)?.trim_end_matches('/').to_owned()).filter(|name| !name.is_empty())
        };
        Ok(Listing {
            files: files
                .into_iter()
                .filter_map(|file| Some(Entry { name: bare(&file.name)?, ..file }))
                .collect(),
            folders: folders.iter().filter_map(|name| bare(name)).collect(),
        })
    }

    async fn probe(&self) -> Result<()> {
        self.service.probe_level(&self.root).await
    }
}
