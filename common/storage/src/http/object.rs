//! Opens an object over HTTP, and reads ranges of just that version.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_model::file::{FileVersion, Labels};
use blobsluice_model::storage::{Opened, Ranges};
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use reqwest::Method;

use super::{Call, Http, Reply};

/// What a service's replies about an object mean.
pub trait Service: Send + Sync {
    fn http(&self) -> &Http;

    /// `None` if the object, and only the object, does not exist.
    fn refusal(&self, reply: &Reply) -> Option<Fault>;

    /// For an object that can only grow: the header that stays the same until it is replaced.
    fn growth_mark(&self, _reply: &Reply) -> Option<&'static str> {
        None
    }
}

pub fn unquoted(etag: &str) -> String {
    etag.trim_matches('"').to_owned()
}

pub fn http_date(text: &str) -> DateTime<Utc> {
    DateTime::parse_from_rfc2822(text).map(|time| time.to_utc()).unwrap_or_default()
}

fn ranged(call: &Call, range: Range<u64>) -> Call {
    let wanted = Some((range.end - range.start) as usize);
    Call { wanted, ..call.clone() }.with("range", format!("bytes={}-{}", range.start, range.end - 1))
}

/// Of the whole object.
fn size(reply: &Reply) -> Result<u64> {
    let header = reply.header(if reply.status == 206 { "content-range" } else { "content-length" });
    let size = header.rsplit('/').next().and_then(|size| size.parse().ok());
    size.ok_or_else(|| {
        Fault::needs_person("the store gives no size for the object", "check `endpoint`, and any proxy")
    })
}

/// Also gives the reply, for the headers that only one service has.
pub async fn open(service: Arc<dyn Service>, call: Call, head: u64) -> Result<Option<(Opened, Reply)>> {
    // Always a GET, since a refused HEAD does not say why.
    let mut reply = service.http().send(&ranged(&call, 0..head.max(1))).await?;
    if reply.status == 416 {
        reply = service.http().send(&Call { method: Method::HEAD, ..call.clone() }).await?;
    }
    if !reply.is_success() {
        return service.refusal(&reply).map_or(Ok(None), Err);
    }
    let (etag, modified_at) = (unquoted(&reply.header("etag")), http_date(&reply.header("last-modified")));
    let version = FileVersion { etag, modified_at, size: size(&reply)?, labels: String::new() };
    let (mark, call) = match service.growth_mark(&reply) {
        Some(header) => (header, call),
        None => ("etag", call.with("if-match", format!("\"{}\"", version.etag))),
    };
    let pinned = Pinned { service, call, mark: (mark, reply.header(mark)), size: version.size };
    let wanted = head.min(version.size);
    let mut start = reply.body.slice(..reply.body.len().min(wanted as usize));
    if (start.len() as u64) < wanted {
        start = [start.clone(), pinned.read(start.len() as u64..wanted).await?].concat().into();
    }
    let content_type = Some(reply.header("content-type")).filter(|it| !it.is_empty());
    let opened = Opened {
        version,
        labels: Labels::default(),
        content_type,
        is_folder: false,
        head: start,
        ranges: Arc::new(pinned),
    };
    Ok(Some((opened, reply)))
}

struct Pinned {
    service: Arc<dyn Service>,
    call: Call,
    /// A header, and the value that every reply must have.
    mark: (&'static str, String),
    size: u64,
}

#[async_trait]
impl Ranges for Pinned {
    async fn read(&self, mut range: Range<u64>) -> Result<Bytes> {
        let moved = || Fault::moved("the file changed while it was being read");
        let mut pieces = Vec::new();
        // A reply that breaks off is taken up where it ended, with all its retries anew.
        while !range.is_empty() {
            let reply = self.service.http().send(&ranged(&self.call, range.clone())).await?;
            match reply.status {
                412 | 416 => return Err(moved()),
                300.. => return Err(self.service.refusal(&reply).unwrap_or_else(moved)),
                _ if reply.header(self.mark.0) != self.mark.1 || size(&reply)? < self.size => {
                    return Err(moved());
                }
                _ => {}
            }
            let starts_right = reply.header("content-range").starts_with(&format!("bytes {}-", range.start));
            if reply.body.is_empty() || !(starts_right || reply.status == 200 && range.start == 0) {
                return Err(Fault::needs_person(
                    "the store does not serve the range asked for",
                    "check `endpoint`, and any proxy",
                ));
            }
            range.start += reply.body.len() as u64;
            pieces.push(reply.body);
        }
        Ok(if let [only] = &pieces[..] { only.clone() } else { pieces.concat().into() })
    }
}
