//! The vocabulary that the roles share, free of I/O: files and their versions, column types, tables, batches,
//! the ledger's entries, classes of error, and the traits through which the roles reach one another.

#[macro_use]
mod deprecated;

pub mod alert;
pub mod batch;
mod capacity;
pub mod decimal;
pub mod digest;
pub mod event;
pub mod fault;
pub mod file;
mod journal;
pub mod ledger;
pub mod load;
pub mod moment;
pub mod names;
pub mod prefixes;
pub mod report;
pub mod retype;
pub mod sources;
pub mod status_change;
pub mod storage;
pub mod table;
pub mod types;
pub mod wire;

pub use fault::{Class, Fault, Result};

former_names!(root);
