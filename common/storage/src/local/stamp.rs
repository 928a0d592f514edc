//! A local file's version, from its metadata.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use blobsluice_model::digest::digest;
use blobsluice_model::file::FileVersion;
use chrono::{DateTime, Utc};

/// Twice the longest tick of the clock from which Linux stamps files.
const FINE_TICK: Duration = Duration::from_millis(20);
/// For file systems that keep whole seconds, or even seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// The ETag includes the change time, which unlike the modified time no program can set back.
pub fn version(file: &Metadata) -> FileVersion {
    let times = [file.ctime(), file.ctime_nsec(), file.mtime(), file.mtime_nsec()].map(i64::to_le_bytes);
    let identity = [file.size(), file.ino()].map(u64::to_le_bytes);
    FileVersion {
        etag: digest(times.into_iter().chain(identity)),
        modified_at: moment(file.mtime(), file.mtime_nsec()),
        size: file.size(),
        labels: String::new(),
    }
}

/// Two writes within one tick get the same change time. What is read after this wait is the last of them.
pub fn time_until_distinct(file: &Metadata) -> Duration {
    let tick = if file.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
    let age = Utc::now() - moment(file.ctime(), file.ctime_nsec());
    tick.saturating_sub(age.to_std().unwrap_or_default())
}

fn moment(seconds: i64, nanoseconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(seconds, nanoseconds as u32).unwrap_or_default()
}
