//! The tables that hold the files' rows, as a session reads and writes them.

use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::batch::Batch;
use blobsluice_model::load::{NewRows, Tally};
use blobsluice_model::sources::FileMove;
use blobsluice_model::table::{Capacity, Table, TableName};

use super::records::{FileRows, TableRecord};
use super::retype::Conversion;
use crate::error::Result;

/// What the Destination has under the name in a table's record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TableState {
    Missing,
    /// Something that does not bear the record's ownership marker.
    Foreign,
    /// The recorded table, with all its columns. Users may have added more.
    Intact,
    /// The recorded table, in which someone has dropped or retyped a column. The text says which.
    Altered(String),
    /// The recorded table, with changes that the ledger knows nothing of. Only a table that lies apart from its
    /// ledger can be so.
    Ahead,
}

impl TableState {
    pub fn is_ours(&self) -> bool {
        matches!(self, Self::Intact | Self::Altered(_) | Self::Ahead)
    }

    /// Fails if the table is ours, and takes no load until a person has acted.
    pub fn require_unchanged(&self, name: &TableName) -> Result<(), Fault> {
        match self {
            Self::Missing | Self::Foreign | Self::Intact => Ok(()),
            Self::Altered(change) => Err(Fault::needs_person(
                format!("someone changed table {name}: {change}"),
                "undo that, or run `resync --rebuild`",
            )),
            Self::Ahead => Err(Fault::needs_person(
                format!("the ledger is lost or older than table {name}, so loading could double its rows"),
                "put the right ledger back; or run `resync --rebuild --force` and then `sync`, which fill the table \
                 anew from the files that are there now",
            )),
        }
    }
}

/// What loads would do to a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableUse {
    Create,
    Write,
    /// Change its columns, and then write.
    Alter,
}

/// Makes tables and changes their columns. For each write the caller holds the table's lock exclusively, and puts
/// the table's new record in the same transaction, so that the table and its record change together or not at all.
#[async_trait]
pub trait TableSchemas: Send {
    /// The nearest name to `name` that the Destination lets a table have. The answer never varies.
    fn allowed_name(&self, name: &TableName) -> TableName;

    /// What bounds the size of a row and of a key. It varies only with the server's settings.
    fn capacity(&self) -> Capacity;

    /// Returns those of the records whose tables are missing or foreign. It only reads, and locks nothing, so the
    /// caller confirms each with [`Self::inspect`] before it acts.
    async fn lost_tables(&mut self, records: Vec<TableRecord>) -> Result<Vec<TableRecord>>;

    /// Compares a table with its record, inside a transaction. It writes nothing. If the table is ours, it waits for
    /// anyone who is changing the table, and then keeps its columns from changing until the transaction ends.
    async fn inspect(&mut self, record: &TableRecord) -> Result<TableState>;

    /// Makes an empty table that bears the record's marker, and its schema if that is missing. The caller also
    /// holds the lock on names, and has found the table missing, since a repeat fails.
    async fn create_table(&mut self, record: &TableRecord) -> Result<()>;

    /// Adds columns, and widens columns with the values that they hold. Users' columns and indexes stay. `from`
    /// must be the table as it is, so a repeat may fail. If something of a user's blocks the change, the fault is
    /// a bad file. It keeps readers waiting only briefly before it gives up (rule 9).
    async fn grow_table(&mut self, from: &Table, to: &TableRecord) -> Result<()>;

    /// Empties a table, and gives it the columns and key of `to` in place of those of `from`. Users' columns and
    /// indexes stay, and so do staged rows. Repeats and faults are as for [`Self::grow_table`].
    async fn rebuild_table(&mut self, from: &Table, to: &TableRecord) -> Result<()>;

    /// Gives columns the types that they have in `to`, and the values that their converters give. It fails with
    /// `misfit` or `key_collision`. Users' columns keep their values, and the holdings stay.
    async fn retype_table(
        &mut self,
        from: &Table,
        to: &TableRecord,
        conversions: Vec<Conversion>,
    ) -> Result<()>;

    /// Gives the table the name of `to`, and returns its new record, which may have another marker. The caller also
    /// holds the lock on names, and has found that name free.
    async fn rename_table(&mut self, from: &TableRecord, to: Table) -> Result<TableRecord>;

    /// Drops a table that the caller has found to be ours. It also holds the lock on names.
    async fn drop_table(&mut self, record: &TableRecord) -> Result<()>;

    /// Reads what would keep this user from using the ledger, and the tables in these ways. It needs no ledger.
    async fn obstacles(&mut self, uses: &[(TableRecord, TableUse)]) -> Result<Vec<Fault>>;
}

/// Writes rows. The caller holds the table's lock and has locked the entries of the files concerned. Sessions that
/// share the table's lock may write the rows of different files at once.
#[async_trait]
pub trait TableWrites: Send {
    /// Removes the selected rows from a table that has no key of its own. A repeat changes nothing.
    async fn remove_rows(&mut self, table: &Table, selections: &[FileRows]) -> Result<()>;

    /// Removes all the table's rows and holdings, while readers go on seeing them until the commit. A repeat changes
    /// nothing. The caller holds the table's lock exclusively.
    async fn clear(&mut self, table: &Table) -> Result<()>;

    /// Sends the table's later batches to an empty staging table, where they wait for [`Self::merge`] or
    /// [`TableChecks::mismatches`]. No other session ever sees it. A repeat within one transaction may fail.
    async fn start_staging(&mut self, table: &Table) -> Result<()>;

    /// Adds a batch to the table, or to its staging table, with `file` as its `__file`. The batch must be typed for
    /// this revision of the table (rule 7). In the table itself, a repeat fails on the primary key.
    async fn append(&mut self, table: &Table, file: &str, rows: &NewRows, batch: &Batch) -> Result<()>;

    /// Moves the staged rows into the table. In a keyed table it upserts and deletes by key and updates the
    /// holdings, the caller also holds the table's merge lock, and a repeat changes nothing. In any other table a
    /// repeat fails on the primary key. Returns the values of `__file` that gained or lost a key.
    async fn merge(&mut self, table: &Table) -> Result<Vec<String>>;

    /// Sets `__deleted_at` in the selected rows, or empties it. In a keyed table it comes before a merge, under the
    /// same locks. A repeat changes only the time.
    async fn mark_rows(&mut self, table: &Table, selections: &[FileRows], is_deleted: bool) -> Result<()>;

    /// Changes the start of `__file`, and leaves the holdings alone. `to` may have another key in the ledger. The caller
    /// holds the table's lock exclusively.
    async fn move_rows(&mut self, to: &Table, file_move: &FileMove) -> Result<()>;

    /// Counts the rows of these values of `__file` in a table that has no key of its own, as the commit will leave
    /// them. The session writes no more to the table after it.
    async fn count_written(&mut self, table: &Table, files: &[String]) -> Result<Vec<Tally>>;

    /// Removes the rows that these values of `__file` gave a keyed table at their last load, and that their staged
    /// rows no longer have. The caller knows that the files' bytes are the same, so those keys were misread. It comes
    /// before a merge, under the same locks, and leaves the holdings to [`Self::recount_holdings`]. A repeat may
    /// remove the rows of an earlier load that had the same modification time.
    async fn remove_misread_keys(&mut self, table: &Table, files: &[String]) -> Result<()>;

    /// Lowers the holdings of these values of `__file` to the rows that the table has. It follows a merge, under
    /// the same locks: someone may have deleted rows, which the merge has put back and counted a second time. A
    /// repeat changes nothing.
    async fn recount_holdings(&mut self, table: &Table, files: &[String]) -> Result<()>;
}

#[derive(Default)]
pub struct TallyPage {
    /// A file's versions are all on one page.
    pub tallies: Vec<Tally>,
    /// Where the next page starts, if there is one.
    pub next: Option<String>,
}

/// A file of which a table has another number of rows than the ledger says.
#[derive(Debug, PartialEq, Eq)]
pub struct Miscount {
    /// What `__file` holds.
    pub file: String,
    pub found: u64,
    pub expected: u64,
}

/// Asks about a table's rows. Every method only reads, and an answer stays true only while the caller holds the
/// table's lock exclusively.
#[async_trait]
pub trait TableChecks: Send {
    /// Reads how many rows each version of each file has in the table.
    async fn tally(&mut self, table: &Table) -> Result<Vec<Tally>>;

    /// Does [`Self::tally`] for these values of `__file`. In a keyed table it reads every row.
    async fn tally_of(&mut self, table: &Table, files: &[String]) -> Result<Vec<Tally>>;

    /// Reads one page of [`Self::tally`], from this value of `__file` on. The first page starts at empty text. No
    /// index leads to the files of a keyed table, so there it reads the holdings.
    async fn tally_page(&mut self, table: &Table, start: &str) -> Result<TallyPage>;

    /// Reads how many rows the table has.
    async fn row_count(&mut self, table: &Table) -> Result<u64>;

    /// Compares a keyed table with its holdings, as both were at one moment. Returns the first `limit` that differ,
    /// and how many do in all. A table that `is_lost` counts as empty.
    async fn miscounted_holdings(
        &mut self,
        table: &Table,
        is_lost: bool,
        limit: usize,
    ) -> Result<(Vec<Miscount>, u64)>;

    /// Whether the table has a row whose `__file` does not start with `prefix`.
    async fn has_rows_outside(&mut self, table: &Table, prefix: &str) -> Result<bool>;

    /// Counts the staged rows that the table does not hold as a merge would have left them.
    async fn mismatches(&mut self, table: &Table) -> Result<Vec<Tally>>;

    /// Whether the table may have rows from other files, or other versions of files, than those that are staged.
    async fn has_unstaged_versions(&mut self, table: &Table) -> Result<bool>;

    /// Whether the integer or decimal column at this position has a value that a float column would change.
    async fn is_beyond_float(&mut self, table: &Table, position: usize) -> Result<bool>;

    /// Names the columns that users have added and that hold values. Generated columns are left out.
    async fn filled_user_columns(&mut self, table: &Table) -> Result<Vec<String>>;
}
