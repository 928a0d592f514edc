//! The commit protocol, as the other roles see it. `docs/architecture.md` explains why it is safe.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::alert::Alert;
use crate::batch::Batch;
use crate::fault::{Fault, Result};
use crate::file::{FileId, FileVersion, Labels};
pub use crate::journal::Reject;
use crate::journal::{Journal, RejectQuery, RejectReport};
use crate::ledger::{FileStatus, LedgerEntry, Outcome};
use crate::report::Audit;
use crate::sources::FileMove;
use crate::table::{Needs, Table, TableName};

/// Stands for the rejects where a table's id is asked for.
pub const REJECTS: &str = "rejects";

/// One pipeline's Destination. Every call may run beside any other in any process, and every call but
/// [`Self::note`] may be repeated. The calls that only read work before there is a ledger, and do not make one.
#[async_trait]
pub trait Loader: Send + Sync {
    /// Readies the Destination for a scan: makes or checks the ledger, records the pipeline's settings, and
    /// queues the files of tables that someone dropped.
    async fn prepare(&self) -> Result<()>;

    /// Fails if loads cannot commit now. It writes nothing.
    async fn probe(&self) -> Result<()> {
        self.tables(TableQuery::Ids(Vec::new())).await.map(drop)
    }

    /// The files of a listing page that differ from the ledger.
    async fn changed(&self, page: Vec<MatchedFile>, retry_failed: bool) -> Result<Vec<PendingFile>>;

    /// Step 1 of a load, before any object is read: an answer for each write of the lease, in order. The claim
    /// lapses unless it is renewed.
    async fn claim(&self, lease: &Lease) -> Result<Vec<Claimed>>;

    /// Keeps a claim alive, or gives it up. Leases only save work, so this cannot fail.
    async fn hold(&self, lease: &Lease, hold: LeaseAction);

    /// The tables that the ledger records, as they were last committed. Ids that it lacks are left out.
    async fn tables(&self, query: TableQuery) -> Result<Vec<Table>>;

    /// Makes or grows one table, in a transaction of its own. A `BadFile` fault says that something, such as a
    /// view, blocks this change, while files that need none can load.
    async fn reshape(&self, needs: Needs) -> Result<Reshaped>;

    /// Commits the load whole on [`LoadPart::Commit`]; if `parts` ends before that, nothing is written. A revision
    /// that has moved is a `Moved` fault. After a `Passing` fault the load may or may not have been committed,
    /// and the next claim tells which. Only a plan that compares finds mismatches, and it commits nothing. It
    /// takes no lock and compares no file's revision, so a mismatch counts only if the caller then finds the file's
    /// entry unchanged.
    async fn load(&self, plan: Plan, parts: BoxStream<'static, LoadPart>) -> Result<Vec<Tally>>;

    /// One page of the ledger, in the order of keys.
    async fn files(&self, query: FileQuery) -> Result<Vec<(FileId, LedgerEntry)>>;

    /// How many files the ledger has in each status.
    async fn census(&self) -> Result<BTreeMap<FileStatus, u64>>;

    /// How many rows each file has in the table with this id. For [`REJECTS`], it names files by their keys.
    async fn tally(&self, table: &str) -> Result<Vec<Tally>>;

    /// How many rows the ledger says that each file has in a keyed table, where files take rows from one another.
    async fn holdings(&self, table: &str) -> Result<Vec<Tally>>;

    /// Counts each file's rows and rejects, and tells of those whose numbers are not the ledger's. It takes no lock,
    /// and a load that commits meanwhile causes no difference.
    async fn audit(&self) -> Result<Audit> {
        Err(Fault::needs_person("this loader cannot compare tables with the ledger", "upgrade blobsluice"))
    }

    /// The latest history and some rejected rows, of one file if `file` is given.
    async fn journal(&self, limit: u32, file: Option<String>) -> Result<Journal>;

    async fn rejects(&self, _query: RejectQuery) -> Result<Vec<RejectReport>> {
        Err(unsupported())
    }

    /// Adds a line to the history, which is durable on return. A repeat adds a second line.
    async fn note(&self, text: &str) -> Result<()>;

    /// Says what would stop loads that have these needs, and how they would change the tables. It changes nothing.
    async fn vet(&self, _needs: Vec<Needs>) -> Result<Vetting> {
        Err(unsupported())
    }

    // Each of the next four is one transaction, waits for the loads of its tables, and says what it did.

    /// Converts the stored values of the table with this id to the types that its rules declare.
    async fn retype(&self, _table: &str) -> Result<Outline> {
        Err(unsupported())
    }

    /// Gives the table with this id the normalised name `to`, with all that the ledger knows of it.
    async fn rename_table(&self, _table: &str, _to: TableName) -> Result<Outline> {
        Err(unsupported())
    }

    /// Changes the start of paths, in the ledger and in `__file`, together with `swap`. If the property is not as
    /// expected, the fault is `Moved`.
    async fn move_files(&self, _file_move: FileMove, _swap: PropertySwap) -> Result<Outline> {
        Err(unsupported())
    }

    /// Drops the table with this id, and its part of the ledger. With no id, it removes what the ledger has of the
    /// pipeline apart from its tables.
    async fn drop_table(&self, _table: Option<String>) -> Result<Outline> {
        Err(unsupported())
    }

    /// One of the texts that the ledger keeps for the pipeline, by its name.
    async fn property(&self, _name: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Returns `false`, and writes nothing, if the property is not as expected.
    async fn swap_property(&self, _swap: PropertySwap) -> Result<bool> {
        Err(unsupported())
    }

    /// The next alerts after the one with this number, each with its own. Numbers become visible in rising order.
    async fn alerts(&self, _after: u64) -> Result<Vec<(u64, Alert)>> {
        Ok(Vec::new())
    }

    /// Removes the alerts up to the one with this number.
    async fn remove_alerts(&self, _last: u64) -> Result<()> {
        Err(unsupported())
    }
}

fn unsupported() -> Fault {
    Fault::needs_person("this loader cannot do that", "upgrade blobsluice")
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vetting {
    /// A sentence for each table that would be made or changed.
    pub changes: Vec<String>,
    pub faults: Vec<Fault>,
}

/// What a command did, in sentences.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
}

/// Sets a property if it has the `expected` value, and raises the alerts with it. `None` is no value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PropertySwap {
    pub name: String,
    pub expected: Option<String>,
    pub value: Option<String>,
    pub alerts: Vec<Alert>,
}

/// Every page that `query` and those after it give.
pub fn pages(loader: &dyn Loader, query: FileQuery) -> BoxStream<'_, Result<Vec<(FileId, LedgerEntry)>>> {
    let next = move |query: Option<FileQuery>| async move {
        let Some(query) = query else { return Ok(None) };
        let page = loader.files(query.clone()).await?;
        let last = page.last().filter(|_| page.len() == query.limit as usize);
        let rest = last.map(|(file, _)| FileQuery { after: file.key(), ..query });
        Ok(Some((page, rest)))
    };
    stream::try_unfold(Some(query), next).boxed()
}

pub async fn all_files(loader: &dyn Loader, group: Group) -> Result<Vec<(FileId, LedgerEntry)>> {
    pages(loader, FileQuery::of(group)).try_concat().await
}

/// The entries of these files as they are now, in order.
pub async fn entries(loader: &dyn Loader, files: Vec<FileId>) -> Result<Vec<LedgerEntry>> {
    // A write with no idempotency key is always granted, and claims nothing.
    let writes = files.into_iter().map(|file| Write { file, id: String::new() }).collect();
    let entry = |claimed| match claimed {
        Claimed::Granted(entry) => Ok(*entry),
        Claimed::Busy | Claimed::Done => Err(Fault::bug("a write with no key was not granted")),
    };
    loader.claim(&Lease { holder: String::new(), writes }).await?.into_iter().map(entry).collect()
}

/// A listed file that a rule takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatchedFile {
    pub file: FileId,
    pub version: FileVersion,
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingFile {
    /// The file's index in the page.
    pub position: usize,
    /// The id of the write, for the file's event.
    pub write: String,
    /// What the ledger says of the listed version, or `Loading` if a decoder has claimed it.
    pub status: FileStatus,
}

/// One decoder's claim on some writes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    /// Unique to the decoder's handling of one event.
    pub holder: String,
    pub writes: Vec<Write>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub file: FileId,
    /// The id that the file's event gave the write. If it is empty, the write has no idempotency key.
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseAction {
    Renew,
    Release,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claimed {
    Granted(Box<LedgerEntry>),
    /// Another decoder is at work on this write.
    Busy,
    /// This write was committed a short while ago.
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TableQuery {
    All,
    Ids(Vec<String>),
}

/// Some of a pipeline's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Group {
    /// The files whose paths start with this text.
    Under(String),
    /// Those of them that have no `/` after it.
    Folder(String),
    Dataset(String),
    /// The files that have rows in the table with this id.
    Feeding(String),
    /// Those of them whose paths start with `prefix`, which are found without reading the rest of the ledger. As a
    /// load's guard, it also requires that the table has rows of no other file.
    FeedingUnder {
        table: String,
        prefix: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileQuery {
    pub group: Group,
    /// The page starts after the file with this key.
    pub after: String,
    pub limit: u32,
    pub status: Option<FileStatus>,
    /// Text that the path holds, in any letter case.
    pub containing: String,
}

impl FileQuery {
    pub fn of(group: Group) -> Self {
        Self { group, after: String::new(), limit: 5000, status: None, containing: String::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reshaped {
    pub table: Table,
    pub warnings: Vec<String>,
}

/// All that a load will lock, known before its first row. Only [`LoadPart::NextPage`] can add files later.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The digest of the pipeline's settings that the decoder works under.
    pub settings: String,
    pub tables: Vec<PlannedTable>,
    pub files: Vec<PlannedFile>,
    /// For a load that rests on a whole group of files: the sum of their revisions, which any change raises.
    pub guard: Option<(Group, u64)>,
    /// A rebuild may drop keys that no file holds any more, and the values in columns that users added.
    pub force: bool,
    /// The decoder is still reading, so the transaction lasts for as long as that takes.
    pub streams: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedTable {
    pub id: String,
    pub revision: u64,
    /// What the load does to the table.
    pub treatment: WriteMode,
}

/// What a load does to one table.
#[derive(Clone, Debug, PartialEq, Eq, strum::EnumDiscriminants)]
#[strum_discriminants(name(WriteModeKind))]
pub enum WriteMode {
    /// The load's rows join those that the table has.
    Update,
    /// The load's rows replace all that the table has.
    Refill,
    /// The table is made again with these columns, and holds only the load's rows.
    Rebuild(Box<Table>),
    /// The load's rows are compared with those that the table has, and nothing is written.
    Compare,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedFile {
    pub write: Write,
    /// The revision that the file's ledger entry had when it was claimed.
    pub revision: u64,
    pub fingerprint: String,
    /// The id of its dataset, or empty.
    pub dataset: String,
    pub change: RowAction,
}

/// What a load does to a file's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RowAction {
    Keep,
    Write(Box<NewRows>),
    /// The file's rows are deleted, in every version.
    Purge,
    /// They stay, with `__deleted_at` set.
    Mark,
}

/// What all the new rows of a file have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewRows {
    pub version: FileVersion,
    pub row_version: String,
    pub labels: Labels,
    /// Whether the file's earlier rows are deleted. They stay if they are another version that is to be kept.
    pub replace: bool,
    /// The rows are those of the lines that the file has gained, and no row or reject is deleted. The file's outcome
    /// counts only these.
    pub appends: bool,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every part is of the large kind")]
pub enum LoadPart {
    Rows(Batch),
    Rejects(Rejects),
    /// The decoder is alive, but has nothing to send yet.
    Heartbeat,
    /// Ends the plan's files as [`Self::Commit`] would, and goes on in the same transaction with other files in their
    /// place. A rebuild sends its files so, since they may be too many to hold at once.
    NextPage {
        outcomes: Vec<Outcome>,
        files: Vec<PlannedFile>,
    },
    /// One outcome for each file of the plan, in order.
    Commit(Vec<Outcome>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rejects {
    /// The file's index in the plan.
    pub file: u32,
    pub member: String,
    pub rows: Vec<Reject>,
}

/// A number of rows with one `__file` and `__version`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    pub file: String,
    pub row_version: String,
    pub rows: u64,
}

former_names!(load);
