//! A mock of one Azure container that answers faster than an emulator could.

use std::collections::HashMap;
use std::path::Path;

use axum::Router;
use axum::extract::{self, Query};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use blobsluice_node::Server;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::error::Result;

const DATE: &str = "Thu, 01 Oct 2026 00:00:00 GMT";
const PAGE: usize = 5000;

/// Every blob's name and its entry in a listing, in order.
struct Listing(Vec<(String, String)>);

impl Listing {
    /// With no `folders`, the blobs lie at the root.
    fn new(blobs: usize, folders: usize, files: &[Bytes]) -> Self {
        let blob = |n: usize| {
            let folder = if folders == 0 { String::new() } else { format!("{:04}/", n * folders / blobs) };
            let name = format!("{folder}part-{n:08}.csv");
            let entry = format!(
                "<Blob><Name>{name}</Name><Properties><Last-Modified>{DATE}</Last-Modified><Etag>0x1</Etag>\
                 <Content-Length>{}</Content-Length><Content-Type>text/csv</Content-Type><BlobType>BlockBlob</BlobType>\
                 <AccessTier>Hot</AccessTier></Properties></Blob>",
                files[n % files.len()].len()
            );
            (name, entry)
        };
        Self((0..blobs).map(blob).collect())
    }

    /// A marker is the place of the next blob.
    fn page(&self, query: &HashMap<String, String>) -> String {
        let number = |key: &str| query.get(key).and_then(|text| text.parse::<usize>().ok());
        let prefix = query.get("prefix").map_or("", String::as_str);
        let end_of = |start: &str| {
            self.0.partition_point(|(name, _)| name.as_str() < start || name.starts_with(start))
        };
        let mut place =
            number("marker").unwrap_or_else(|| self.0.partition_point(|(name, _)| name.as_str() < prefix));
        let (end, has_delimiter) = (end_of(prefix), query.contains_key("delimiter"));
        let mut page = "<EnumerationResults><Blobs>".to_owned();
        for _ in 0..number("maxresults").unwrap_or(PAGE).min(PAGE) {
            let Some((name, entry)) = self.0[..end].get(place) else { break };
            if has_delimiter && let Some(slash) = name[prefix.len()..].find('/') {
                let folder = &name[..=prefix.len() + slash];
                page += &format!("<BlobPrefix><Name>{folder}</Name></BlobPrefix>");
                place = end_of(folder);
            } else {
                page += entry;
                place += 1;
            }
        }
        let marker = if place < end { place.to_string() } else { String::new() };
        page + &format!("</Blobs><NextMarker>{marker}</NextMarker></EnumerationResults>")
    }
}

fn range(headers: &HeaderMap) -> Option<(usize, usize)> {
    let (first, last) = headers.get("range")?.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')?;
    first.parse().ok().zip(last.parse().ok())
}

/// A name that is not listed has the first file's content.
#[tokio::main(flavor = "current_thread")]
pub async fn serve(port: u16, blobs: usize, folders: usize, folder: &Path) -> Result<()> {
    let files = std::fs::read_dir(folder)?.map(|entry| Ok(std::fs::read(entry?.path())?.into()));
    let files: &[Bytes] = files.collect::<Result<Vec<_>>>()?.leak();
    let listing: &Listing = Box::leak(Listing::new(blobs, folders, files).into());
    let list = move |Query(query): Query<HashMap<String, String>>| std::future::ready(listing.page(&query));
    let read = move |extract::Path(name): extract::Path<String>, headers: HeaderMap| {
        let number: usize = name
            .split_once("part-")
            .and_then(|(_, rest)| rest.trim_end_matches(".csv").parse().ok())
            .unwrap_or(0);
        let file = &files[number % files.len()];
        let (first, last) = range(&headers).unwrap_or((0, usize::MAX));
        let last = last.min(file.len() - 1);
        std::future::ready((
            StatusCode::PARTIAL_CONTENT,
            [("etag", "\"0x1\""), ("last-modified", DATE)],
            [("content-range", format!("bytes {first}-{last}/{}", file.len()))],
            file.slice(first..=last),
        ))
    };
    let routes = Router::new().route("/c", get(list)).route("/c/{*name}", get(read));
    Server::bind(([127, 0, 0, 1], port).into(), None).await?.serve(routes, CancellationToken::new()).await;
    Ok(())
}
