//! Reads from a request's headers which pipeline its edit is based on.

use axum::http::{HeaderMap, header};
use blobsluice_config::Mistake;

use crate::edit::Basis;

/// A pipeline's ETag is its generation.
pub fn etag(generation: u64) -> String {
    format!("\"{generation}\"")
}

pub fn basis(headers: &HeaderMap) -> Result<Basis, Mistake> {
    if headers.get(header::IF_NONE_MATCH).is_some_and(|value| value == "*") {
        return Ok(Basis::Nothing);
    }
    let Some(value) = headers.get(header::IF_MATCH) else { return Ok(Basis::Anything) };
    // A proxy that compresses makes an ETag weak.
    let generation =
        value.to_str().ok().and_then(|text| text.trim_start_matches("W/").trim_matches('"').parse().ok());
    let mistake = || {
        Mistake::new("", "`If-Match` is not a generation", "send the pipeline's `generation`, or its ETag")
    };
    generation.map(Basis::Generation).ok_or_else(mistake)
}
