//! The queues that carry file-change events from scanners to decoders: JetStream's, and a single process's.

mod jetstream;
mod memory;

use blobsluice_model::event::Lane;

pub use self::jetstream::{Nats, NatsOptions};
pub use self::memory::MemoryQueue;

/// The most events that wait in one lane of a pipeline.
fn depth(lane: Lane) -> u64 {
    match lane {
        // Enough to keep every decoder busy, and a few megabytes at most.
        Lane::Scanned => 512,
        // Mostly one file each, and a webhook cannot wait.
        Lane::Notified => 100_000,
    }
}
