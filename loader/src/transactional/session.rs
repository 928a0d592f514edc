//! Sessions with a Destination, and their transactions.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::ledger::{FileLedger, History, LedgerSetup, Properties, RejectLedger, Sequenced, TableLedger};
use super::records::TableRecord;
use super::tables::{TableChecks, TableSchemas, TableWrites};
use crate::error::Result;

/// One pipeline's view of a Destination.
#[async_trait]
pub trait TransactionalDestination: Send + Sync {
    /// May be called from many tasks at once, and every call opens a session of its own.
    async fn open(&self, access: Access) -> Result<Box<dyn Session>>;

    /// Fails if this process may not write where the Destination keeps its files. It leaves nothing behind.
    async fn require_writable(&self) -> Result<()>;

    // The rest concerns tables that lie apart from their ledger. All but the probe need a ledger, and may be repeated.

    /// Fails if the tables cannot be reached.
    async fn probe(&self) -> Result<()> {
        Ok(())
    }

    /// Makes visible to the tables' readers all that the ledger has committed, which a commit that failed or whose
    /// process died may not have done.
    async fn publish(&self) -> Result<()> {
        Ok(())
    }

    /// Publishes, and does whatever upkeep is due. A table that cannot take its changes gets only a warning.
    async fn keep_up(&self) -> Result<()> {
        Ok(())
    }

    /// Deletes what is left of the tables that the ledger has dropped or renamed.
    async fn delete_leftovers(&self) -> Result<()> {
        Ok(())
    }

    /// Finds the tables that say they are this pipeline's, and that the ledger has no record of.
    async fn unrecorded_tables(&self) -> Result<Vec<TableRecord>> {
        Ok(Vec::new())
    }
}

/// What a session is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It only reads. It makes nothing in the Destination, and waits for no load.
    Read,
    /// A transaction that writes only to staging tables, and is never committed. It may last long, and no writer
    /// waits for it.
    Scratch,
    /// A short transaction. Where the Destination takes several writers, it never waits for the long ones to end.
    Write,
    /// A transaction that lasts for as long as a large file takes to read. It waits while the Destination has as
    /// many writers as it takes.
    LongWrite,
}

impl Access {
    pub fn commits(self) -> bool {
        matches!(self, Self::Write | Self::LongWrite)
    }
}

/// All that the protocol can do in one session.
pub trait Session:
    Transaction
    + LedgerSetup
    + FileLedger
    + TableLedger
    + RejectLedger
    + History
    + Properties
    + Sequenced
    + TableSchemas
    + TableWrites
    + TableChecks
{
}

/// Guards the names of new tables and schemas, since two transactions that take one name would fail in the catalogue.
pub const NAMES_LOCK: &str = "names";

/// Locks by their names, which mean the same to every process and every pipeline of a Destination.
pub type Locks = BTreeMap<String, LockMode>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

#[async_trait]
pub trait Transaction: Send {
    /// Takes the locks in the order of their names, and holds them until the transaction ends or its process dies.
    /// Asking again for a lock that it holds does nothing.
    async fn lock(&mut self, locks: &Locks) -> Result<()>;

    /// Like [`Self::lock`], but a wait that runs out gives `false`. The transaction then has none of these locks, and
    /// keeps all that it has written.
    async fn try_lock(&mut self, locks: &Locks) -> Result<bool>;

    /// Shows that the transaction is still in use, so that one that waits for its locks does not end it as stalled
    /// (rule 10). It writes nothing, and may be repeated freely.
    async fn heartbeat(&mut self) -> Result<()>;

    /// Makes all the transaction's writes durable and visible together, and frees its locks. After an error either
    /// all of them were committed or none, and only reading the ledger tells which.
    async fn commit(self: Box<Self>) -> Result<()>;
}
