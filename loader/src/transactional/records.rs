//! What the protocol writes to the ledger, and reads from it.

use std::collections::BTreeMap;

use blobsluice_model::Fault;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::load::{Reject, Tally};
use blobsluice_model::table::Table;

/// How every ownership marker starts.
pub const MARKER_PREFIX: &str = "_blobsluice_";

/// The settings under which a pipeline loads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Rises with each change to the settings.
    pub generation: u64,
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableRecord {
    pub pipeline: String,
    pub table: Table,
    /// The ownership marker: a random name that the table itself also bears, which tells it from a table that
    /// someone else made under the same name. `None` once the table has been dropped.
    pub marker: Option<String>,
}

impl TableRecord {
    /// The record of a table that is about to be made, with a marker that no other table has.
    pub fn new(pipeline: &str, table: Table) -> Self {
        let marker = format!("{MARKER_PREFIX}{:032x}", fastrand::u128(..));
        Self { pipeline: pipeline.to_owned(), table, marker: Some(marker) }
    }

    pub fn is_dropped(&self) -> bool {
        self.marker.is_none()
    }

    /// The marker of a table that the caller knows not to be dropped.
    pub fn required_marker(&self) -> Result<&str, Fault> {
        self.marker.as_deref().ok_or_else(|| Fault::bug("a dropped table was to be changed"))
    }
}

pub struct FileRecord<'a> {
    pub file: &'a FileId,
    /// The id of the file's dataset, as the plan gives it.
    pub dataset: &'a str,
    pub entry: LedgerEntry,
}

pub struct RejectRecord {
    /// The file's key in the ledger.
    pub file_key: String,
    /// What `__file` would hold, had the row been loaded.
    pub file: String,
    /// What `__version` would hold, had the row been loaded.
    pub row_version: String,
    pub row: Reject,
}

/// Selects the rows, or the rejects, that came from one file. A lake's outbox stores it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct FileRows {
    /// For rows, what `__file` holds. For rejects, the file's key in the ledger.
    pub file: String,
    /// Whether the rows of the file's members are selected too, if it is an archive.
    pub with_members: bool,
    /// `None` selects every version.
    pub row_version: Option<String>,
}

/// How many rows each value of `__file` has in one table.
pub type FileCounts = BTreeMap<String, u64>;

/// Adds up the versions of each file.
pub fn file_counts(tallies: Vec<Tally>) -> FileCounts {
    let mut counts = FileCounts::new();
    for tally in tallies {
        *counts.entry(tally.file).or_default() += tally.rows;
    }
    counts
}
