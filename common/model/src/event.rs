//! File-change events, and the queue that carries them from scanners to decoders.

use async_trait::async_trait;

use crate::Result;
use crate::file::{ObjectName, Shard};

/// A file up to this size is fetched in one request, and may share a load.
pub const SMALL_FILE_BYTES: u64 = 2 << 20;
/// The most that the files of one event take in storage, unless it has just one.
pub const EVENT_BYTES: u64 = 4 << 20;
/// The most files in one event. With the longest names, an event still fits a NATS message.
pub const EVENT_FILES: usize = 250;

/// A hint that these files may have changed, never a statement of what they hold. One event is one load:
/// a large file, an archive, or small files of one table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChanges {
    pub pipeline: String,
    pub shard: Shard,
    pub files: Vec<FileChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub object: ObjectName,
    /// When it was listed. Only a guide to the work ahead.
    pub size: u64,
    /// Names the write that this event reports, so that a repeat of the event can be dropped.
    pub write: String,
}

#[async_trait]
pub trait EventSink: Send + Sync {
    /// Returns once the event is queued, and waits while its pipeline's queue is full.
    async fn publish(&self, event: FileChanges) -> Result<()>;
}
