//! The I/O that a SQL database provides. The terms in `transactional` hold here too: nothing is durable or visible
//! before the commit, a connection is dropped after any error, and a wait for a lock ends in `Error::Locked`.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::table::{Capacity, Table, TableName};

use super::batch::BatchColumn;
use super::dialect::Dialect;
use super::statement::{Datum, Row};
use crate::error::Result;
use crate::transactional::{Access, Locks, TableUse};

/// The way to one database. Many tasks may use it at once.
#[async_trait]
pub trait Connector: Send + Sync {
    /// The database's dialect, which never varies.
    fn dialect(&self) -> &'static dyn Dialect;

    /// Gives a connection that nobody else is using. Unless it is for reading, it is inside a transaction, where each
    /// statement sees all that was committed before it began. Dropping it rolls that transaction back.
    async fn connect(&self, access: Access) -> Result<Box<dyn Connection>>;

    /// Fails if the database is a file that this process may not write. A server says so in its catalogue.
    async fn require_writable(&self) -> Result<()> {
        Ok(())
    }
}

pub trait Connection: Executor + Catalogue {}

impl<T: Executor + Catalogue> Connection for T {}

/// Runs statements.
#[async_trait]
pub trait Executor: Send {
    /// What bounds the size of a row and of a key. It varies only with the server's settings.
    fn capacity(&self) -> Capacity;

    /// Runs one statement exactly once, and returns its rows, whose columns are text or whole numbers. It sees all
    /// that this connection has written, rows given to [`Self::bulk_insert`] included.
    async fn query(&mut self, sql: &str, parameters: &[Datum]) -> Result<Vec<Row>>;

    /// Inserts rows by the database's fastest way, into the table that statements call `table`. Each value arrives
    /// exactly, or there is an error. The rows may wait in a buffer until the next call of any method, which then
    /// reports their error. A repeat inserts them again.
    async fn bulk_insert(&mut self, table: &str, columns: &[BatchColumn<'_>], row_count: usize)
    -> Result<()>;

    /// Has the contract of `Transaction::lock`, and is never given an empty set. A database with one writer at a time
    /// need do nothing.
    async fn lock(&mut self, locks: &Locks) -> Result<()>;

    /// Has the contract of `Transaction::try_lock`, and is never given an empty set.
    async fn try_lock(&mut self, locks: &Locks) -> Result<bool>;

    /// Takes an exclusive lock for the transaction only if that needs no wait, and says whether it did. It spares
    /// repeated work and guards nothing, so a database that has one process need not lock.
    async fn take_turn(&mut self, _name: &str) -> Result<bool> {
        Ok(true)
    }

    /// Has the contract of `Transaction::heartbeat`. A database where nobody ends another's transaction need do
    /// nothing.
    async fn heartbeat(&mut self) -> Result<()>;

    /// Has the contract of `Transaction::commit`. It is the last call on a connection, and must fail if the database
    /// has already rolled the transaction back.
    async fn commit(&mut self) -> Result<()>;
}

/// A table that bears an ownership marker.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct MarkedTable {
    /// As `Naming::sql_name` gives it.
    pub sql_name: String,
    pub marker: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// The table only gains columns and wider types, and its rows are cast.
    Grow,
    /// The table is empty, and may lose columns or get any type and key.
    Rebuild,
    /// Each column whose type changes takes its values from its `names::conversion_table`, where `spelling` is what
    /// `Expressions::spelled` gives of the old value and `converted` is the new one.
    Retype,
}

/// What a user needs to be allowed.
pub struct Wants {
    pub tables: Vec<(TableName, TableUse)>,
    pub temporary_tables: bool,
}

/// Reads and changes the database's catalogue. All DDL for lasting tables is here, and so is the choice of where a
/// table bears its ownership marker.
///
/// A change must take effect together with the rest of its transaction, or not at all, and must not free the
/// transaction's locks. A database whose DDL commits by itself has to make up for that here: a change whose
/// transaction never committed must be undone before the next read of the catalogue could show it.
#[async_trait]
pub trait Catalogue: Send {
    /// Reads whether anything has this name, a view or someone else's table included.
    async fn exists(&mut self, name: &TableName) -> Result<bool>;

    /// Reads the tables that bear an ownership marker, whichever pipeline they belong to. It locks nothing.
    async fn marked_tables(&mut self) -> Result<HashSet<MarkedTable>>;

    /// Reads each column's type by its name, spelled as `Naming::type_name` does, or `None` if no table of this name
    /// bears the marker. It keeps the columns from changing until the transaction ends, while loads and readers go on.
    async fn lock_columns(
        &mut self,
        name: &TableName,
        marker: &str,
    ) -> Result<Option<HashMap<String, String>>>;

    /// Reads the names of the table's columns in order, without those that the database generates.
    async fn stored_columns(&mut self, name: &TableName) -> Result<Vec<String>>;

    /// Makes the ledger's tables and indexes, empty, with the columns that `ledger` reads and writes. Text keys
    /// compare and sort by their bytes. Only one transaction calls this at a time, and a repeat fails.
    async fn create_ledger_tables(&mut self) -> Result<()>;

    /// Adds the tables that format 2 has beyond those of [`Self::create_ledger_tables`], for all who may use those.
    async fn extend_ledger_tables(&mut self) -> Result<()>;

    /// Reads what an existing ledger lacks that a new one has, and gives the statements that add it, to be run in
    /// order in one transaction. They keep the ledger's format, and wait for a lock only briefly. What this user may
    /// not change is left out. It changes and locks nothing itself, and gives nothing for a ledger that is whole.
    async fn ledger_repairs(&mut self) -> Result<Vec<String>>;

    /// Makes a table with `columns::all`, `columns::primary_key` and the marker, and its schema if that is missing.
    /// `__file` sorts by its bytes, and `__version` defaults to empty text. A repeat fails.
    async fn create_table(&mut self, table: &Table, marker: &str) -> Result<()>;

    /// Gives a table the columns and key of `to` in place of those of `from`. The marker stays, and so does all that
    /// users have added. If a user's column has the name of a new one, the fault is [`clash_with_user_column`].
    /// No load is using the table. A repeat may fail.
    async fn alter_table(
        &mut self,
        from: &Table,
        to: &Table,
        marker: &str,
        alteration: Alteration,
    ) -> Result<()>;

    /// Renames a table with all that users have added to it, and makes its new schema if that is missing.
    async fn rename_table(&mut self, from: &TableName, to: &TableName) -> Result<()>;

    /// Fails, and names it, if something of a user's depends on the table.
    async fn drop_table(&mut self, name: &TableName) -> Result<()>;

    /// Reads the privileges that this user lacks, each as it would follow the word GRANT.
    async fn missing_privileges(&mut self, wants: &Wants) -> Result<Vec<String>>;
}

pub fn clash_with_user_column(column: &str, table: &Table) -> Fault {
    let cause = format!("a file has the column {column}, which someone has added to {}", table.name);
    Fault::bad_file(cause, "rename the column in the table")
}
