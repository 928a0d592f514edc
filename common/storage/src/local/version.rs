//! Derives a local file's version from its metadata.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use blobsluice_model::digest::digest;
use blobsluice_model::file::FileVersion;
use chrono::{DateTime, Utc};

/// Twice the longest tick of the clock that Linux uses for file times.
const FINE_TICK: Duration = Duration::from_millis(20);
/// The tick of a file system that keeps times only to the second, or to two seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// The ETag includes the change time, which unlike the modified time no program can set back.
pub fn version_of(file: &Metadata) -> FileVersion {
    let times = [file.ctime(), file.ctime_nsec(), file.mtime(), file.mtime_nsec()].map(i64::to_le_bytes);
    let identity = [file.size(), file.ino()].map(u64::to_le_bytes);
    FileVersion {
        etag: digest(times.into_iter().chain(identity)),
        modified_at: to_time(file.mtime(), file.mtime_nsec()),
        size: file.size(),
        labels: String::new(),
    }
}

/// How long to wait before reading the file. Two writes within one tick of the clock get the same change time, and so
/// the same ETag. Once that tick is over, any further write gets a new one.
pub fn time_until_distinct(file: &Metadata) -> Duration {
    let tick = if file.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
    let age = Utc::now() - to_time(file.ctime(), file.ctime_nsec());
    tick.saturating_sub(age.to_std().unwrap_or_default())
}

fn to_time(seconds: i64, nanoseconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(seconds, nanoseconds as u32).unwrap_or_default()
}
