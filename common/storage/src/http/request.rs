//! An unsigned request, which can be signed and sent any number of times.

use std::ops::Range;

use bytes::Bytes;
use http::{HeaderName, Method};

use super::urls::encode_value;

/// It does not implement `Debug`, because its headers and body may hold secrets.
#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: String,
    pub headers: Vec<(HeaderName, String)>,
    pub body: Bytes,
    /// The number of bytes asked for, if this is a range request.
    pub range_length: Option<usize>,
    /// Whether to wait minutes for throttling to end, because giving up would waste earlier requests.
    pub is_patient: bool,
}

impl Request {
    pub fn new(method: Method, url: impl Into<String>) -> Self {
        Self {
            method,
            url: url.into(),
            headers: Vec::new(),
            body: Bytes::new(),
            range_length: None,
            is_patient: false,
        }
    }

    pub fn get(url: impl Into<String>) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn post(url: &str, content_type: &str, body: String) -> Self {
        Self { body: body.into(), ..Self::new(Method::POST, url) }.header("content-type", content_type)
    }

    pub fn post_form(url: &str, fields: &[(&str, &str)]) -> Self {
        let fields: Vec<_> =
            fields.iter().map(|(name, value)| format!("{name}={}", encode_value(value))).collect();
        Self::post(url, "application/x-www-form-urlencoded", fields.join("&"))
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        self.url += &format!("{separator}{name}={}", encode_value(value));
        self
    }

    pub fn optional_query(self, name: &str, value: Option<&str>) -> Self {
        match value {
            Some(value) => self.query(name, value),
            None => self,
        }
    }

    /// `name` must be in lower case.
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((HeaderName::from_static(name), value.into()));
        self
    }

    /// Azure signs the length, and both clouds want it even for an empty body.
    pub fn with_body(self, body: Bytes) -> Self {
        let length = body.len().to_string();
        Self { body, ..self }.header("content-length", length)
    }

    pub fn patient(self, is_patient: bool) -> Self {
        Self { is_patient, ..self }
    }

    /// Asks only for these bytes of an object. The range must not be empty.
    pub fn range(mut self, range: Range<u64>) -> Self {
        self.range_length = Some((range.end - range.start) as usize);
        self.header("range", format!("bytes={}-{}", range.start, range.end - 1))
    }
}
