//! The commit protocol, as scanners and decoders see it. `docs/architecture.md` explains why it is safe.

use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::Result;
use crate::batch::Batch;
use crate::file::{FileId, FileVersion, Labels};
use crate::ledger::{LedgerEntry, Outcome};
use crate::report::{Status, StatusQuery};
use crate::table::{Needs, Table};

/// One pipeline's Destination. Every call may be repeated, and may run beside any other in any process.
#[async_trait]
pub trait Loader: Send + Sync {
    /// Readies the Destination for a scan: makes or checks the ledger, records the pipeline's settings, and
    /// queues the files of tables that someone dropped.
    async fn prepare(&self) -> Result<()>;

    /// The files of a listing page that differ from the ledger. Writes nothing.
    async fn changed(&self, page: Vec<Seen>, retry_failed: bool) -> Result<Vec<Changed>>;

    /// Step 1 of a load, before any object is read. The claim lapses unless it is renewed.
    async fn claim(&self, lease: &Lease, tables: Vec<String>) -> Result<Claim>;

    /// Keeps a claim alive, or gives it up. Leases only save work, so this cannot fail.
    async fn hold(&self, lease: &Lease, hold: Hold);

    /// Makes or grows one table, in a transaction of its own.
    async fn reshape(&self, needs: Needs) -> Result<Reshaped>;

    /// Commits the load whole on [`Part::Commit`]; if `parts` ends before that, nothing is written. A revision
    /// that has moved is a `Moved` fault. After a `Passing` fault the load may or may not have been committed,
    /// and the next claim tells which.
    async fn load(&self, plan: Plan, parts: BoxStream<'static, Part>) -> Result<()>;

    /// What the ledger says. Writes nothing, even when there is no ledger yet.
    async fn status(&self, query: StatusQuery) -> Result<Status>;
}

/// A listed file that a rule takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    pub file: FileId,
    pub version: FileVersion,
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Changed {
    /// The file's place in the page.
    pub position: usize,
    /// For its event.
    pub write: String,
}

/// One decoder's hold on some writes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    /// Unique to the decoder's handling of one event.
    pub holder: String,
    pub writes: Vec<Write>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub file: FileId,
    /// From the file's event.
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Renew,
    Release,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// One for each write of the lease, in order.
    pub files: Vec<Claimed>,
    /// Those of the tables asked for, by id, that exist.
    pub tables: Vec<Table>,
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
pub struct Reshaped {
    pub table: Table,
    pub warnings: Vec<String>,
}

/// All that a load will lock, known before its first row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The digest of the pipeline's settings that the decoder works under.
    pub settings: String,
    pub tables: Vec<PlannedTable>,
    pub files: Vec<PlannedFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedTable {
    pub id: String,
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedFile {
    pub write: Write,
    /// As claimed.
    pub revision: u64,
    pub fingerprint: String,
    /// `None` when the load writes no rows of this file, and leaves those that it has.
    pub rows: Option<NewRows>,
}

/// What all the new rows of a file have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewRows {
    pub version: FileVersion,
    pub row_version: String,
    pub labels: Labels,
    /// Whether the rows that the ledger knows of give way. They stay when they are another version to keep.
    pub replace: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Rows(Batch),
    Rejects(Rejects),
    /// The decoder is alive, but has nothing to send yet.
    Heartbeat,
    /// One outcome for each file of the plan, in order.
    Commit(Vec<Outcome>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rejects {
    /// The file's place in the plan.
    pub file: u32,
    pub member: String,
    pub rows: Vec<Reject>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Reject {
    pub line: u64,
    /// Free of NUL.
    pub reason: String,
    /// Free of NUL, without its line end, and cut if huge.
    pub raw: String,
}
