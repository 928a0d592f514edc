//! The traits that each kind of place implements.

use std::ops::Range;

use async_trait::async_trait;
use blobsluice_model::Result;
use blobsluice_model::storage::Listed;
use bytes::Bytes;
use chrono::{DateTime, Utc};

#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub files: Vec<Entry>,
    /// Bare names, with no slash.
    pub folders: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// Without its folder.
    pub name: String,
    pub size: u64,
    pub modified_at: DateTime<Utc>,
}

impl From<Listed> for Entry {
    fn from(Listed { object, version, .. }: Listed) -> Self {
        Self { name: object.name, size: version.size, modified_at: version.modified_at }
    }
}

/// Each method keeps the promises of its namesake on `Lake`.
#[async_trait]
pub trait Objects: Send + Sync {
    async fn get(&self, path: &str) -> Result<Option<Bytes>>;

    /// The range is not empty.
    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>>;

    async fn exists(&self, path: &str) -> Result<bool>;

    async fn put(&self, path: &str, content: Bytes) -> Result<()>;

    async fn put_if_absent(&self, path: &str, content: Bytes) -> Result<bool>;

    async fn start_parts(&self, path: &str) -> Result<Box<dyn Parts>>;

    async fn delete(&self, path: &str) -> Result<()>;

    async fn list(&self, folder: &str) -> Result<Listing>;

    async fn probe(&self) -> Result<()>;
}

/// An object that is being written in parts. If it is dropped unfinished, it removes what it can.
#[async_trait]
pub trait Parts: Send + Sync {
    async fn add(&mut self, part: Bytes) -> Result<()>;

    async fn finish(&mut self) -> Result<()>;
}

pub fn unique_name() -> String {
    format!("{:016x}{:x}", fastrand::u64(..), chrono::Utc::now().timestamp_micros())
}
