//! How many events a queue holds before publishing has to wait.

use blobsluice_model::event::Lane;

/// The most events that wait in one lane of a pipeline.
pub fn capacity(lane: Lane) -> u64 {
    match lane {
        // This is enough to keep every decoder busy, and takes a few megabytes at most.
        Lane::Scanned => 512,
        // These events mostly name one file each, and a webhook's sender cannot wait for room.
        Lane::Notified => 100_000,
    }
}
