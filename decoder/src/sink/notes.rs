//! What is counted and remarked while one file or archive member is read.

use blobsluice_model::report::Finding;

use crate::warning::Warning;

#[derive(Default)]
pub struct Notes {
    /// The rows that were typed, whether or not `where` then kept them.
    pub rows: u64,
    /// Those of `rows` that an earlier load has seen, and likewise the bad rows. The other counts leave them out.
    pub earlier_rows: u64,
    pub earlier_rejected: u64,
    pub rejected: u64,
    pub skipped: u64,
    /// Set for a format of lines.
    pub ending: Option<Ending>,
    /// Set for a CSV file or a sheet that has a header.
    pub header_line: Option<u64>,
    /// The line and the reason.
    pub(super) first_reject: Option<(u64, String)>,
    /// Each with its topic, of which a file gets one warning at most.
    pub warnings: Vec<(&'static str, Warning)>,
    /// How the file was read. Only a preview collects these.
    pub findings: Option<Vec<Finding>>,
}

/// Where a reader stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    /// No record that starts on this line or a later one was taken.
    pub next_line: u64,
    /// A record starts there, and ends within a quote.
    pub is_unfinished: bool,
}
