//! The keys of `destination` that shape what is written to a lake.

use std::time::Duration;

use blobsluice_config::Destination;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy)]
pub struct Options {
    pub deletion_vectors: bool,
    pub timestamp_ntz: bool,
    pub retention: Duration,
}

impl Options {
    pub fn of(destination: &Destination) -> Self {
        let Destination { deletion_vectors, timestamp_ntz, retention, .. } = *destination;
        Self { deletion_vectors, timestamp_ntz, retention }
    }

    /// How old a file that no version names must be before it is deleted. A younger one may be a running load's.
    pub fn orphan_age(&self) -> Duration {
        self.retention.max(DAY)
    }
}
