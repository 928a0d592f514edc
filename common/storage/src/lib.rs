//! Listings and pinned reads of Azure Blob Storage, Amazon S3 and local folders.
//!
//! [`Sources`] serves one pipeline. A listing yields raw names and is complete only if it ends with no fault.
//! Every byte read from an opened object belongs to the version that was opened.

mod local;
mod sources;
mod store;

pub use sources::Sources;
