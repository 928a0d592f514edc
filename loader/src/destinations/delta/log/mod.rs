//! A table's `_delta_log`, as the Delta protocol defines it.

pub mod actions;
pub mod checkpoint;
mod names;
pub mod properties;
pub mod protocol;
mod reader;
mod snapshot;

pub use self::names::{LogFile, commit_path};
pub use self::reader::refresh;
pub use self::snapshot::Snapshot;
