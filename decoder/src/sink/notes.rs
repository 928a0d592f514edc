//! What is counted and remarked while one file or archive member is read.

use blobsluice_model::report::Finding;

#[derive(Default)]
pub struct Notes {
    pub rows: u64,
    pub rejected: u64,
    pub skipped: u64,
    /// Set for a CSV file or a sheet that has a header.
    pub header_line: Option<u64>,
    /// The line and the reason.
    pub(super) first_reject: Option<(u64, String)>,
    /// Each with its topic, of which a file gets one warning at most.
    pub warnings: Vec<(&'static str, String)>,
    /// How the file was read. Only a preview collects these.
    pub findings: Option<Vec<Finding>>,
}
