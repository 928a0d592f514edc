//! Lists and reads the files in Azure Blob Storage, Amazon S3 and local folders, and reads their notification queues.
//!
//! [`Sources`] serves one pipeline. A listing yields raw names, and is complete only if it ends with no fault.
//! Reads are pinned: every byte read from an opened object belongs to the version that was opened.
//! Only [`lake`] writes, and only to a Delta Destination.
//!
//! `object_store` fetches credentials and signs requests, but the requests are made here. Its own listings stop at
//! a name such as `a//b`, and know nothing of containers, metadata, tags, versions or snapshots.

mod azure;
mod config_path;
mod credential_cache;
mod error_chain;
mod fan_out;
mod http;
pub mod lake;
pub mod listing;
mod local;
mod markers;
pub mod moves;
mod own_output;
mod program;
mod real_path;
mod reloading;
mod s3;
mod silence;
mod sources;
mod split;
mod store;

pub use self::markers::Markers;
pub use self::silence::unless_silent;
pub use self::sources::Sources;
