//! Listings and pinned reads of Azure Blob Storage, Amazon S3 and local folders, and their notification queues.
//!
//! [`Sources`] serves one pipeline. A listing yields raw names and is complete only if it ends with no fault.
//! Every byte read from an opened object belongs to the version that was opened.
//!
//! Requests are signed by `object_store` and made here, because its own listings stop at a name such as `a//b`
//! and know nothing of containers, metadata, tags, versions or snapshots.

mod azure;
mod http;
pub mod listing;
mod local;
mod s3;
mod sources;
mod store;

pub use sources::Sources;
