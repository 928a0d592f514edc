//! What the protocol needs of a Destination: that the ledger and the tables change as if under one transaction.
//!
//! These terms hold for every method of a [`Session`], and each method's own contract adds to them:
//!
//! - **Durability.** A write is neither durable nor visible to other sessions until [`Transaction::commit`]
//!   returns. The session itself sees its writes to the ledger at once, but need not see those to a table. A
//!   session that is dropped leaves nothing that anyone reads.
//! - **Errors.** A write may report its error from a later call. After any error the session must be dropped.
//! - **Repeats.** A method that only reads changes nothing, so it may be repeated freely. Each write says what its
//!   repeat does.
//! - **Concurrency.** A session runs one call at a time, beside any number of sessions in any number of processes.
//!   A read sees all that was committed before it began, and waits for no writer unless it says so. Each write
//!   names the lock that its caller must hold. A wait for a lock is bounded, and ends in `Error::Locked`.
//!
//! `integration-tests/conformance` holds every Destination to these contracts.

mod ledger;
mod records;
mod retype;
mod session;
mod tables;

pub use self::ledger::{
    FileLedger, History, LEDGER_FORMAT, LedgerSetup, Properties, RejectLedger, Sequenced, TableLedger,
    UNLISTED_FILES,
};
pub use self::records::{
    FileCounts, FileRecord, FileRows, MARKER_PREFIX, RejectRecord, Settings, TableRecord, file_counts,
};
pub use self::retype::{Conversion, key_collision, misfit};
pub use self::session::{
    Access, LockMode, Locks, NAMES_LOCK, Session, Transaction, TransactionalDestination,
};
pub use self::tables::{Miscount, TableChecks, TableSchemas, TableState, TableUse, TableWrites, TallyPage};
