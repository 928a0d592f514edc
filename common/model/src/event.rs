//! File-change events, and the queue that carries them from scanners to decoders.

use async_trait::async_trait;

use crate::fault::Result;
use crate::file::{ObjectName, Shard};

/// A file up to this size is fetched in one request, and may share a load.
pub const SMALL_FILE_BYTES: u64 = 2 << 20;
/// The most that the files of one event take in storage, unless it has just one.
pub const EVENT_BYTES: u64 = 4 << 20;
/// The most files in one event. With the longest names, an event still fits a NATS message.
pub const EVENT_FILES: usize = 250;

/// A hint that these files may have changed, never a statement of what they hold. One event is one load:
/// a large file, an archive, or small files of one table. A dataset's event takes a load for each timestamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileEvent {
    pub shard: Shard,
    pub files: Vec<FileChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub object: ObjectName,
    /// The file's size when it was listed. It is only a guide to the work ahead.
    pub size: u64,
    /// Names the write that this event reports, so that a repeat of the event can be dropped.
    pub write: String,
}

/// Each pipeline has two queues, so that a file that was announced passes a back-fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Lane {
    Notified,
    Scanned,
}

/// An event's position in its queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// Tells a queue from an earlier one of its name.
    pub epoch: i128,
    pub sequence: u64,
}

/// One lane of one pipeline. It may lose or repeat events: a scan finds what is lost.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Returns once the event is queued, and waits while the queue is full.
    async fn publish(&self, event: FileEvent) -> Result<Ticket>;

    /// Returns once that event and all before it are handled or lost.
    async fn drained(&self, ticket: Ticket);

    /// Waits a short while for an event, which no one else gets unless its receipt falls silent.
    async fn take(&self) -> Option<Delivery>;

    async fn backlog(&self) -> Result<Backlog>;
}

/// The events that are not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    pub events: u64,
    /// How long the oldest has waited.
    pub age: std::time::Duration,
}

pub struct Delivery {
    pub event: FileEvent,
    /// How many decoders have taken it and not finished it.
    pub earlier_attempts: u64,
    pub receipt: Box<dyn Receipt>,
}

#[async_trait]
pub trait Receipt: Send + Sync {
    /// Says that the work goes on. Call it every second or two.
    async fn keep(&self);
    async fn finish(self: Box<Self>);
}

former_names!(event);
