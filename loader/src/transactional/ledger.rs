//! The ledger, as a session reads and writes it. Methods see only the session's pipeline, unless they say otherwise.

use std::collections::BTreeMap;

use async_trait::async_trait;
use blobsluice_model::alert::Alert;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group, TableQuery, Tally};
use blobsluice_model::report::{HistoryEntry, RejectQuery, RejectReport};
use blobsluice_model::sources::FileMove;
use blobsluice_model::table::TableName;

use super::records::{FileCounts, FileRecord, FileRows, RejectRecord, Settings, TableRecord};
use crate::error::Result;

/// The version of the ledger's format that this release writes.
pub const LEDGER_FORMAT: u64 = 2;

/// The property of a pipeline whose files from format 1 are not all in `changes` yet.
pub const UNLISTED_FILES: &str = "unlisted_files";

/// The ledger's format, and each pipeline's settings.
#[async_trait]
pub trait LedgerSetup: Send {
    /// Reads the ledger's format, or `None` if there is no ledger. No other read of the ledger works without one.
    async fn format(&mut self) -> Result<Option<u64>>;

    /// Reads whether the database now refuses every write, as a standby does. It needs no ledger.
    async fn is_read_only(&mut self) -> Result<bool>;

    /// Makes an empty ledger in [`LEDGER_FORMAT`], for all pipelines. The caller holds the ledger's lock and has
    /// found no ledger, since a repeat fails.
    async fn create_ledger(&mut self) -> Result<()>;

    /// Brings a ledger from format 1 to [`LEDGER_FORMAT`], and gives each pipeline [`UNLISTED_FILES`]. No load of an
    /// earlier release commits after it. The caller holds the ledger's lock, and a repeat fails.
    async fn migrate_ledger(&mut self) -> Result<()>;

    /// Reads whether [`Self::repair_ledger`] has anything to do. It locks nothing.
    async fn needs_repair(&mut self) -> Result<bool>;

    /// Adds what a ledger from an earlier release lacks, as far as this user may. The format stays, so that release
    /// can go on using it. The caller holds the ledger's lock, and a repeat changes nothing.
    async fn repair_ledger(&mut self) -> Result<()>;

    /// Reads the pipeline's settings. In a transaction it waits for one that is changing them, and then keeps them
    /// from changing until it ends (rule 5).
    async fn settings(&mut self) -> Result<Option<Settings>>;

    /// Adds or replaces the pipeline's settings, so a repeat changes nothing. The caller holds the ledger's lock.
    async fn put_settings(&mut self, settings: &Settings) -> Result<()>;

    /// Removes all that the ledger has of a pipeline without tables, but for the properties that keep its numbers
    /// rising and those in `kept`. The caller holds the ledger's lock.
    async fn remove_pipeline(&mut self, kept: &[&str]) -> Result<()>;
}

/// The entry of each file.
#[async_trait]
pub trait FileLedger: Send {
    /// Reads one entry for each file, in order. A file that the ledger has never seen gets the default entry.
    async fn entries(&mut self, files: &[&FileId]) -> Result<Vec<LedgerEntry>>;

    /// Locks the entries of distinct files until the transaction ends, and returns them as [`Self::entries`] does.
    /// It locks those that do not exist yet too, and goes in the order of keys, so that two callers cannot deadlock
    /// (rule 8). A repeat only reads them again.
    async fn lock_entries(&mut self, files: &[&FileId]) -> Result<Vec<LedgerEntry>>;

    /// Replaces entries that the caller has locked, so a repeat changes nothing.
    async fn put_entries(&mut self, records: Vec<FileRecord<'_>>) -> Result<()>;

    /// Like [`Self::put_entries`], but each file stays in its dataset.
    async fn update_entries(&mut self, entries: Vec<(FileId, LedgerEntry)>) -> Result<()>;

    /// Removes entries that the caller has locked, with their rejects.
    async fn remove_entries(&mut self, files: &[&FileId]) -> Result<()>;

    /// Gives these entries and their rejects their moved paths, and raises their revisions. No entry may have one of
    /// the new paths.
    async fn move_entries(&mut self, files: &[&FileId], file_move: &FileMove) -> Result<()>;

    /// Puts the files of one dataset into another, and raises their revisions.
    async fn rename_dataset(&mut self, from: &str, to: &str) -> Result<()>;

    /// Raises the revision of every file that has rows in the table, and queues those that are loaded. The files
    /// are those of the record's pipeline, which may be another. It locks their entries itself. A repeat raises the
    /// revisions again, which does no harm (rule 2).
    async fn requeue_files_of(&mut self, record: &TableRecord) -> Result<()>;

    /// Reads one page of entries, in the byte order of their keys.
    async fn files(&mut self, query: &FileQuery) -> Result<Vec<(FileId, LedgerEntry)>>;

    /// Reads how many files have each status.
    async fn count_by_status(&mut self) -> Result<BTreeMap<FileStatus, u64>>;

    /// Reads the sum of a group's revisions, which any change to one of its files raises. It locks nothing.
    async fn sum_of_revisions(&mut self, group: &Group) -> Result<u64>;
}

/// The record of each table.
#[async_trait]
pub trait TableLedger: Send {
    /// Reads records in no particular order, those of dropped tables included.
    async fn tables(&mut self, query: &TableQuery) -> Result<Vec<TableRecord>>;

    /// Reads the record of the table that has this name in the Destination, whichever pipeline it belongs to.
    /// Dropped tables are left out.
    async fn table_named(&mut self, name: &TableName) -> Result<Option<TableRecord>>;

    /// Adds or replaces a record, under the record's own pipeline, so a repeat changes nothing. The caller holds
    /// the table's lock exclusively, or the lock on names if it takes the name of another pipeline's lost table.
    async fn put_table(&mut self, record: &TableRecord) -> Result<()>;

    /// Removes a table's record and its holdings. The caller holds the table's lock exclusively.
    async fn remove_table(&mut self, table_id: &str) -> Result<()>;

    /// Adds or replaces a keyed table's holdings. The caller holds the table's lock exclusively.
    async fn put_holdings(&mut self, table_id: &str, holdings: Vec<Tally>) -> Result<()>;

    /// Adds one to the number of tables that the pipeline has made, and returns the new number. A repeat adds one
    /// more. The caller holds the lock on names.
    async fn increment_table_count(&mut self) -> Result<u64>;

    /// Reads how many rows of a keyed table still come from each file, as its merges have counted them. Files with
    /// none are left out.
    async fn holdings(&mut self, table_id: &str) -> Result<Vec<Tally>>;

    /// Does [`Self::holdings`] for these values of `__file`.
    async fn holdings_of(&mut self, table_id: &str, files: &[String]) -> Result<Vec<Tally>>;

    /// Reads the sum of a keyed table's holdings.
    async fn held_rows(&mut self, table_id: &str) -> Result<u64>;
}

/// The rows that could not be loaded.
#[async_trait]
pub trait RejectLedger: Send {
    /// Adds rejects, so a repeat doubles them. The caller has locked their files' entries.
    async fn add_rejects(&mut self, records: Vec<RejectRecord>) -> Result<()>;

    /// Removes rejects, so a repeat changes nothing. The caller has locked their files' entries.
    async fn remove_rejects(&mut self, selections: &[FileRows]) -> Result<()>;

    /// Reads how many rejects each version of each file has. The tallies name files by their keys.
    async fn count_rejects(&mut self) -> Result<Vec<Tally>>;

    /// Does [`Self::count_rejects`] for the files whose keys are from `first` to `last`, both included.
    async fn count_rejects_between(&mut self, first: &str, last: &str) -> Result<Vec<Tally>>;

    /// Reads the rejects that match, in the order of files and lines.
    async fn rejects(&mut self, query: &RejectQuery) -> Result<Vec<RejectReport>>;
}

/// What has happened to the pipeline, for people to read.
#[async_trait]
pub trait History: Send {
    /// Adds an entry, and may remove old ones. `table` is the table that has changed, if one has. A repeat adds a
    /// second entry. The caller needs no lock.
    async fn add_history(&mut self, table: Option<&TableName>, text: &str) -> Result<()>;

    /// Reads the latest `limit` changes to tables and the latest `limit` other entries, newest first.
    async fn history(&mut self, limit: u32) -> Result<Vec<HistoryEntry>>;
}

/// Texts that the ledger keeps for a pipeline, by their names.
#[async_trait]
pub trait Properties: Send {
    async fn property(&mut self, name: &str) -> Result<Option<String>>;

    /// `None` removes it. The caller holds a lock that keeps others from writing it.
    async fn put_property(&mut self, name: &str, value: Option<&str>) -> Result<()>;
}

/// What a pipeline numbers: changes to files' rows, and alerts. Each gets its number in the commit, under a lock that is
/// taken last, so numbers become visible in rising order.
#[async_trait]
pub trait Sequenced: Send {
    /// Has the commit give these files a new sequence, and these numbers of rows in the record's table. A later call
    /// for the same file takes the place of an earlier one. The change is visible no sooner than the rows.
    fn note_changes(&mut self, record: &TableRecord, counts: FileCounts);

    fn raise(&mut self, alert: Alert);

    /// Has the commit add an entry to the history.
    fn tell(&mut self, text: String);

    /// Waits for the lock that the commit would take. The caller asks for no other lock after it.
    async fn lock_sequence(&mut self) -> Result<()>;

    /// Reads the committed counts of the table's files that start with `prefix`.
    async fn changes_under(&mut self, record: &TableRecord, prefix: &str) -> Result<FileCounts>;

    /// Reads the committed counts of those of the files that have one.
    async fn changes_of(&mut self, record: &TableRecord, files: &[&str]) -> Result<FileCounts>;

    /// Removes all the table's changes. The caller holds the table's lock exclusively, and the sequence's.
    async fn remove_changes(&mut self, record: &TableRecord) -> Result<()>;

    /// Reads the first alerts after the one with this number.
    async fn alerts(&mut self, after: u64) -> Result<Vec<(u64, Alert)>>;

    /// Removes the alerts up to the one with this number.
    async fn remove_alerts(&mut self, last: u64) -> Result<()>;
}
