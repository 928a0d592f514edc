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

fn page(number: usize, blobs: usize, files: &[Bytes]) -> Bytes {
    let end = blobs.min((number + 1) * PAGE);
    let blob = |n: usize| {
        format!(
            "<Blob><Name>part-{n:08}.csv</Name><Properties><Last-Modified>{DATE}</Last-Modified><Etag>0x1</Etag>\
             <Content-Length>{}</Content-Length><Content-Type>text/csv</Content-Type><BlobType>BlockBlob</BlobType>\
             <AccessTier>Hot</AccessTier></Properties></Blob>",
            files[n % files.len()].len()
        )
    };
    let listed: String = (number * PAGE..end).map(blob).collect();
    let marker = if end < blobs { (number + 1).to_string() } else { String::new() };
    format!(
        "<EnumerationResults><Blobs>{listed}</Blobs><NextMarker>{marker}</NextMarker></EnumerationResults>"
    )
    .into()
}

fn range(headers: &HeaderMap) -> Option<(usize, usize)> {
    let (first, last) = headers.get("range")?.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')?;
    first.parse().ok().zip(last.parse().ok())
}

/// A name that is not listed has the first file's content.
#[tokio::main(flavor = "current_thread")]
pub async fn serve(port: u16, blobs: usize, folder: &Path) -> Result<()> {
    let files = std::fs::read_dir(folder)?.map(|entry| Ok(std::fs::read(entry?.path())?.into()));
    let files: &[Bytes] = files.collect::<Result<Vec<_>>>()?.leak();
    let pages: &[Bytes] = Vec::from_iter((0..=blobs / PAGE).map(|number| page(number, blobs, files))).leak();
    let list = move |Query(query): Query<HashMap<String, String>>| {
        std::future::ready(
            pages[query.get("marker").and_then(|it| it.parse::<usize>().ok()).unwrap_or(0)].clone(),
        )
    };
    let read = move |extract::Path(name): extract::Path<String>, headers: HeaderMap| {
        let number: usize = name.trim_start_matches("part-").trim_end_matches(".csv").parse().unwrap_or(0);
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
