//! What the ledger knows of a file, and how the outcome of a load changes that.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::fault::Fault;
use crate::file::FileVersion;

/// The most warnings that the ledger keeps of a file. An archive may have some for each member.
pub const MAX_WARNINGS: usize = 20;
/// The fingerprint of a deleted file that a scan has counted against `max_deleted`, and whose rows may go.
pub const COUNTED: &str = "counted";

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FileStatus {
    Failed,
    /// It waits for another file of its dataset or folder, for a change to its table that something blocks, or for a
    /// person to allow its deletion.
    Held,
    /// It waits to settle, or for its marker. Like `Loading`, it is shown but never stored.
    Deferred,
    Loading,
    /// To be read whatever its version: it is new, a resync asks for it, or a table that it fed is gone.
    #[default]
    Queued,
    Loaded,
    /// Someone chose not to load this version.
    Skipped,
    /// A dataset's file that is older than the newest `full`.
    Superseded,
    /// A tombstone, which keeps the revision.
    Deleted,
}

/// A file that the ledger has never seen has the default entry, with revision 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LedgerEntry {
    /// Rises with every outcome, and never falls.
    pub revision: u64,
    pub status: FileStatus,
    /// The version that the status speaks of.
    pub version: FileVersion,
    /// Stands for the settings under which that version was read.
    pub fingerprint: String,
    pub failure: Option<Fault>,
    /// What the Destination holds. After a failure this is of an earlier version.
    pub contents: Contents,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    /// The hash of the bytes that the rows came from. Empty if the Destination holds nothing of the file.
    pub hash: String,
    pub size: u64,
    /// What `__version` holds in the rows. Empty where the table has no such column.
    pub row_version: String,
    /// The tables that the file fed, and how many rows each got.
    pub fed: Vec<TableRows>,
    pub rows_rejected: u64,
    /// Records that a rule left out. With those loaded and those rejected, they are all that were read.
    pub rows_skipped: u64,
    pub warnings: Vec<String>,
    /// The columns that were masked or dropped when it was loaded. Keyed rows outlast a purge, and so does this.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// While `max_deleted` holds back its deletion: how many files its rule had before they went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_among: Option<u64>,
    /// Its rows have `__deleted_at` set.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_marked: bool,
    /// A `failed` alert has been raised for it, and no `recovered` since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_alerted: bool,
}

/// How far a file under `append_only` has been read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// How many bytes were read. [`Contents::hash`] is of these.
    pub bytes: u64,
    /// No record that starts on this line or a later one has been taken.
    pub next_line: u64,
    /// Reading can go on from `bytes`: the file is an append blob, and that is where `next_line` starts.
    pub is_resumable: bool,
    /// The file ends in a record that may be unfinished.
    pub is_waiting: bool,
}

/// The rows that a file, or one member of it, put into a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableRows {
    /// The table's id.
    pub table: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub member: String,
    pub rows: u64,
}

impl Contents {
    pub fn rows_loaded(&self) -> u64 {
        self.fed.iter().map(|fed| fed.rows).sum()
    }

    /// Whether some version of the file has been loaded, and not taken out again.
    pub fn is_in_place(&self) -> bool {
        !self.hash.is_empty()
    }

    /// Whether a last record was left out, since it may be unfinished.
    pub fn is_waiting(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.is_waiting)
    }

    /// Whether that record has waited long enough, in a file that is now at `version`.
    pub fn is_due(&self, version: &FileVersion) -> bool {
        self.is_waiting() && version.is_still()
    }

    /// What the Destination holds once `added` has been appended, and the file has `size` bytes.
    pub fn extended(&self, added: Self, size: u64) -> Self {
        let mut whole = Self {
            size,
            rows_rejected: self.rows_rejected + added.rows_rejected,
            rows_skipped: self.rows_skipped + added.rows_skipped,
            ..added
        };
        for earlier in &self.fed {
            match whole.fed.iter_mut().find(|rows| rows.table == earlier.table) {
                Some(rows) => rows.rows += earlier.rows,
                None => whole.fed.push(earlier.clone()),
            }
        }
        whole.warnings.retain(|warning| !self.warnings.contains(warning));
        whole.warnings.splice(..0, self.warnings.iter().cloned());
        whole.warnings.truncate(MAX_WARNINGS);
        whole
    }
}

/// How a load ended for one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Loaded {
        version: FileVersion,
        contents: Contents,
    },
    /// The rows already there are right, though the ETag may be new.
    Unchanged {
        version: FileVersion,
    },
    Absent,
    /// It is gone, and `max_deleted` holds back its deletion. Its rule had `among` files.
    Missed {
        among: u64,
        fault: Fault,
    },
    Failed {
        version: FileVersion,
        fault: Fault,
    },
    Held {
        version: FileVersion,
        fault: Fault,
    },
    Superseded,
    Skipped {
        version: FileVersion,
    },
    Requeued,
}

impl LedgerEntry {
    /// Whether the rows are those that `version` gives under `fingerprint`.
    pub fn is_current(&self, version: &FileVersion, fingerprint: &str) -> bool {
        self.status == FileStatus::Loaded && self.speaks_of(version, fingerprint)
    }

    /// Whether it has rows that `max_deleted` still guards. A file that went while its rule kept rows has.
    pub fn has_uncounted_rows(&self) -> bool {
        self.contents.is_in_place() && !(self.status == FileStatus::Deleted && self.fingerprint == COUNTED)
    }

    /// Whether a listing that shows `version` calls for a load.
    pub fn is_behind(&self, version: &FileVersion, fingerprint: &str, retry_failed: bool) -> bool {
        match self.status {
            FileStatus::Loaded => !self.speaks_of(version, fingerprint) || self.contents.is_due(version),
            FileStatus::Failed => retry_failed || !self.speaks_of(version, fingerprint),
            FileStatus::Skipped => !self.version.same_as(version),
            FileStatus::Superseded => self.fingerprint != fingerprint,
            FileStatus::Held
            | FileStatus::Deferred
            | FileStatus::Loading
            | FileStatus::Queued
            | FileStatus::Deleted => true,
        }
    }

    /// Whether `version` needs no rows written if its content hash turns out to be the stored one.
    pub fn may_hold(&self, version: &FileVersion, fingerprint: &str) -> bool {
        self.status == FileStatus::Loaded
            && self.fingerprint == fingerprint
            && self.version.labels == version.labels
            && self.contents.size == version.size
    }

    fn speaks_of(&self, version: &FileVersion, fingerprint: &str) -> bool {
        self.version.same_as(version) && self.fingerprint == fingerprint
    }

    /// The entry that follows this one. With `purged`, the rows that it knows of are gone.
    pub fn after(self, outcome: Outcome, fingerprint: &str, purged: bool) -> Self {
        let contents = if purged {
            Contents { withheld: self.contents.withheld, ..Contents::default() }
        } else {
            // These two do not look at the storage, so the file is as missed as it was.
            let is_still_missed = matches!(outcome, Outcome::Requeued | Outcome::Skipped { .. });
            Contents { missed_among: self.contents.missed_among.filter(|_| is_still_missed), ..self.contents }
        };
        let next = Self {
            revision: self.revision + 1,
            fingerprint: fingerprint.to_owned(),
            failure: None,
            contents,
            ..self
        };
        match outcome {
            Outcome::Loaded { version, contents } => {
                Self { status: FileStatus::Loaded, version, contents, ..next }
            }
            Outcome::Unchanged { version } => Self { version, ..next },
            Outcome::Absent => Self { status: FileStatus::Deleted, ..next },
            Outcome::Missed { among, fault } => {
                let contents = Contents { missed_among: Some(among), ..next.contents };
                Self { status: FileStatus::Held, failure: Some(fault), contents, ..next }
            }
            Outcome::Failed { version, fault } => {
                Self { status: FileStatus::Failed, version, failure: Some(fault), ..next }
            }
            Outcome::Held { version, fault } => {
                Self { status: FileStatus::Held, version, failure: Some(fault), ..next }
            }
            Outcome::Superseded => Self { status: FileStatus::Superseded, ..next },
            Outcome::Skipped { version } => Self { status: FileStatus::Skipped, version, ..next },
            Outcome::Requeued => Self { status: FileStatus::Queued, ..next },
        }
    }
}

former_names!(ledger);
