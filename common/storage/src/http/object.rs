//! Opens an object over HTTP, and reads ranges of only the version that was opened.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_model::file::{FileVersion, Labels};
use blobsluice_model::storage::{Found, Opened, Ranges, Unreadable};
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use http::Method;

use super::client::Client;
use super::request::Request;
use super::response::{Response, parse_http_date, unquote_etag};

/// The parts of reading an object that differ between services.
pub trait ObjectService: Send + Sync {
    fn client(&self) -> &Client;

    /// Whether a failed read means that the object does not exist, although its container does.
    fn is_missing(&self, response: &Response) -> bool;

    /// Why the object's content cannot be had, if the response shows that. It may be a success or a refusal.
    fn unreadable(&self, response: &Response) -> Option<Unreadable>;

    /// Explains a read that failed for any other reason.
    fn read_fault(&self, response: &Response) -> Fault;

    /// If the object can only be appended to, the header whose value stays the same until the object is replaced.
    /// Reads are then pinned to that header and not to the ETag.
    fn append_only_header(&self, _response: &Response) -> Option<&'static str> {
        None
    }
}

/// Opens the object that `request` gets, and reads up to `head` of its first bytes. Returns `None` if it does not
/// exist. The response is returned too, for the headers that only one service has.
pub async fn open(
    service: Arc<dyn ObjectService>,
    request: Request,
    head: u64,
) -> Result<Option<(Found, Response)>> {
    // Even when no bytes are wanted this is a GET, because the response to a refused HEAD does not say why.
    let mut response = service.client().send(&request.clone().range(0..head.max(1))).await?;
    let refused_as = service.unreadable(&response).filter(|_| !response.is_success());
    // An empty object has no range to serve, and the refusal of an archived one does not give its version.
    if response.status == 416 || refused_as.is_some() {
        response = service.client().send(&Request { method: Method::HEAD, ..request.clone() }).await?;
    }
    if !response.is_success() {
        return match refused_as {
            Some(why) => Err(why.fault()),
            None if service.is_missing(&response) => Ok(None),
            None => Err(service.read_fault(&response)),
        };
    }
    let version = version_in(&response)?;
    if let Some(why) = refused_as.or_else(|| service.unreadable(&response)) {
        return Ok(Some((Found::Unreadable(version, why), response)));
    }
    let (version_header, request) = match service.append_only_header(&response) {
        Some(header) => (header, request),
        None => ("etag", request.header("if-match", format!("\"{}\"", version.etag))),
    };
    let version_value = response.header(version_header).map(Cow::into_owned);
    let object = PinnedObject { service, request, version_header, version_value, size: version.size };

    let head_length = head.min(version.size);
    let mut head = response.body.slice(..response.body.len().min(head_length as usize));
    if (head.len() as u64) < head_length {
        let rest = object.read(head.len() as u64..head_length).await?;
        head = [head, rest].concat().into();
    }
    let opened = Opened {
        version,
        labels: Labels::default(),
        content_type: response.header("content-type").map(Cow::into_owned),
        is_folder: false,
        head,
        ranges: Arc::new(object),
    };
    Ok(Some((Found::Readable(opened), response)))
}

fn version_in(response: &Response) -> Result<FileVersion> {
    Ok(FileVersion {
        etag: unquote_etag(&response.header("etag").unwrap_or_default()),
        modified_at: response
            .header("last-modified")
            .and_then(|date| parse_http_date(&date))
            .unwrap_or_default(),
        size: object_size(response)?,
        labels: String::new(),
    })
}

/// The size of the whole object, even if the response holds only a range of it.
pub fn object_size(response: &Response) -> Result<u64> {
    let header = response.header(if response.status == 206 { "content-range" } else { "content-length" });
    header.and_then(|value| value.rsplit('/').next()?.parse().ok()).ok_or_else(|| {
        Fault::needs_person("the store gives no size for the object", "check `endpoint`, and any proxy")
    })
}

/// Fails unless the body holds some bytes, from `offset` on.
pub fn check_range(response: &Response, offset: u64) -> Result<()> {
    if response.body.is_empty() || !body_starts_at(response, offset) {
        let cause = "the store does not serve the range asked for";
        return Err(Fault::needs_person(cause, "check `endpoint`, and any proxy"));
    }
    Ok(())
}

fn body_starts_at(response: &Response, offset: u64) -> bool {
    let is_whole_object = response.status == 200;
    let range = response.header("content-range");
    (is_whole_object && offset == 0)
        || range.is_some_and(|range| range.starts_with(&format!("bytes {offset}-")))
}

struct PinnedObject {
    service: Arc<dyn ObjectService>,
    request: Request,
    /// The header that tells this version from others.
    version_header: &'static str,
    /// The value that `version_header` had when the object was opened.
    version_value: Option<String>,
    size: u64,
}

impl PinnedObject {
    /// Fails unless the response holds bytes of the version that was opened.
    fn check_version(&self, response: &Response) -> Result<()> {
        if let Some(why) = self.service.unreadable(response) {
            // Opening it again tells whether to wait for it or to fail it.
            return Err(Fault::moved(why.cause));
        }
        let has_changed = match response.status {
            412 | 416 => true,
            300.. if self.service.is_missing(response) => true,
            300.. => return Err(self.service.read_fault(response)),
            _ => {
                response.header(self.version_header).as_deref() != self.version_value.as_deref()
                    || object_size(response)? < self.size
            }
        };
        if has_changed { Err(Fault::moved("the file changed while it was being read")) } else { Ok(()) }
    }
}

#[async_trait]
impl Ranges for PinnedObject {
    fn append_identity(&self) -> Option<&str> {
        self.version_value.as_deref().filter(|_| self.version_header != "etag")
    }

    async fn read(&self, mut range: Range<u64>) -> Result<Bytes> {
        let mut pieces = Vec::new();
        // If a response breaks off, a new request asks for the rest, with a full set of retries.
        while !range.is_empty() {
            let response = self.service.client().send(&self.request.clone().range(range.clone())).await?;
            self.check_version(&response)?;
            check_range(&response, range.start)?;
            range.start += response.body.len() as u64;
            pieces.push(response.body);
        }
        Ok(if let [only] = &pieces[..] { only.clone() } else { pieces.concat().into() })
    }
}
