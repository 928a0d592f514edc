//! What the protocol needs of a Destination, free of SQL.

use std::collections::BTreeMap;

use async_trait::async_trait;
use blobsluice_model::batch::Batch;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group, NewRows, Reject, TableQuery, Tally};
use blobsluice_model::report::Journal;
use blobsluice_model::table::{Capacity, Table, TableName};
use blobsluice_model::{Fault, Result};

/// The version of the ledger's format that this release writes.
pub const FORMAT: u64 = 1;

/// A lock was not free in time. The transaction is over, and a new one may simply try again.
pub fn locked() -> Fault {
    Fault::passing("another transaction holds a lock that this one needs")
}

/// One pipeline's view of a Destination.
#[async_trait]
pub trait Store: Send + Sync {
    /// Sees only what is committed, and cannot write.
    async fn read(&self) -> Result<Box<dyn Session>>;

    /// A transaction, which is rolled back if it is dropped.
    async fn write(&self) -> Result<Box<dyn Session>>;
}

#[async_trait]
pub trait Session: Ledger + Destination {
    /// Takes named locks in the order given, until the transaction ends.
    async fn lock(&mut self, locks: &[(String, Lock)]) -> Result<()>;

    /// Shows that this session's owner is alive.
    async fn pulse(&mut self) -> Result<()>;

    async fn commit(self: Box<Self>) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// The settings under which a pipeline loads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub generation: u64,
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableRecord {
    pub pipeline: String,
    pub table: Table,
    /// Also stands on the table itself, which tells it from one that someone made under the same name.
    /// Empty once the table has been dropped.
    pub mark: String,
}

pub struct FileRecord<'a> {
    pub file: &'a FileId,
    pub dataset: &'a str,
    pub entry: LedgerEntry,
}

pub struct RejectRecord {
    pub key: String,
    /// What `__file` and `__version` would hold.
    pub file: String,
    pub row_version: String,
    pub row: Reject,
}

/// Some rows of one file: those of one version, or of all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rows {
    pub file: String,
    /// Also the rows of every member of the archive called so.
    pub with_members: bool,
    pub row_version: Option<String>,
}

#[async_trait]
pub trait Ledger: Send {
    /// `None` while there is no ledger.
    async fn format(&mut self) -> Result<Option<u64>>;
    async fn create_ledger(&mut self) -> Result<()>;

    /// In a transaction, they cannot change before it ends.
    async fn settings(&mut self) -> Result<Option<Settings>>;
    async fn put_settings(&mut self, settings: &Settings) -> Result<()>;

    /// One for each file, in order.
    async fn entries(&mut self, files: &[&FileId]) -> Result<Vec<LedgerEntry>>;
    /// The same, and holds each entry until the transaction ends, even one that did not exist.
    async fn lock_entries(&mut self, files: &[&FileId]) -> Result<Vec<LedgerEntry>>;
    async fn put_entries(&mut self, records: Vec<FileRecord<'_>>) -> Result<()>;
    async fn files(&mut self, query: &FileQuery) -> Result<Vec<(FileId, LedgerEntry)>>;
    async fn census(&mut self) -> Result<BTreeMap<FileStatus, u64>>;
    async fn sum_of_revisions(&mut self, group: &Group) -> Result<u64>;

    /// This pipeline's, dropped ones included.
    async fn tables(&mut self, query: &TableQuery) -> Result<Vec<TableRecord>>;
    /// Gives the number of tables that the pipeline has made, with this one.
    async fn count_new_table(&mut self) -> Result<u64>;
    /// The table of any pipeline that has this name in the Destination.
    async fn table_named(&mut self, name: &TableName) -> Result<Option<TableRecord>>;
    async fn put_table(&mut self, record: &TableRecord) -> Result<()>;
    /// Queues every loaded file that has rows in the table.
    async fn requeue_files_of(&mut self, record: &TableRecord) -> Result<()>;

    /// How many rows of a keyed table each file holds. [`Destination::merge`] keeps count.
    async fn holdings(&mut self, table: &str) -> Result<Vec<Tally>>;

    /// How many rejects each file has, by its key.
    async fn count_rejects(&mut self) -> Result<Vec<Tally>>;
    /// `file` is the key of a file.
    async fn remove_rejects(&mut self, rows: &[Rows]) -> Result<()>;
    async fn add_rejects(&mut self, records: Vec<RejectRecord>) -> Result<()>;

    async fn note(&mut self, table: Option<&TableName>, text: &str) -> Result<()>;
    async fn journal(&mut self, limit: u32, file: Option<&str>) -> Result<Journal>;
}

/// What stands in the Destination under a table's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Nothing,
    Foreign,
    /// With what someone has changed about its columns, if anything.
    Ours(Option<String>),
}

#[async_trait]
pub trait Destination: Send {
    /// The nearest name to `name` that the Destination lets a table have.
    fn allowed_name(&self, name: &TableName) -> TableName;
    fn capacity(&self) -> Capacity;

    /// Those of the tables that no longer bear their marks.
    async fn lost(&mut self, records: Vec<TableRecord>) -> Result<Vec<TableRecord>>;
    /// A table that is ours keeps its columns until the transaction ends.
    async fn find(&mut self, record: &TableRecord) -> Result<Found>;
    async fn create_table(&mut self, record: &TableRecord) -> Result<()>;
    /// Whether the integer or decimal column at this position has a value that a float column would change.
    async fn is_beyond_float(&mut self, table: &Table, position: usize) -> Result<bool>;
    /// The columns that users have added and that hold values, other than generated ones.
    async fn filled_user_columns(&mut self, record: &TableRecord) -> Result<Vec<String>>;
    /// Adds columns, and widens types with the values that they hold.
    async fn grow_table(&mut self, from: &Table, to: &TableRecord) -> Result<()>;

    async fn remove_rows(&mut self, table: &Table, rows: &[Rows]) -> Result<()>;
    /// Readers keep the rows until the transaction commits.
    async fn clear(&mut self, table: &Table) -> Result<()>;

    /// From now on, the table's batches wait aside for [`Self::merge`] or [`Self::mismatches`].
    async fn stage(&mut self, table: &Table) -> Result<()>;
    async fn append(&mut self, table: &Table, file: &str, rows: &NewRows, batch: &Batch) -> Result<()>;
    /// Upserts and deletes by key as the staged rows say.
    async fn merge(&mut self, table: &Table) -> Result<()>;
    /// After a merge, lowers the holdings of these values of `__file` to the rows that the table has. Someone may
    /// have deleted rows that the merge has now put back, and counted again.
    async fn recount(&mut self, table: &Table, files: &[String]) -> Result<()>;
    /// Empties a table and gives it the columns of `to` in place of those of `from`. Users' own columns stay.
    async fn recast(&mut self, from: &Table, to: &TableRecord) -> Result<()>;
    /// The staged rows that the table does not hold as a merge would have left them.
    async fn mismatches(&mut self, table: &Table) -> Result<Vec<Tally>>;

    async fn tally(&mut self, table: &Table) -> Result<Vec<Tally>>;
}
