//! The names of the locks. Loaders of different releases can share a Destination, so the names never change.
//!
//! Rule 8 has everyone lock a dataset or a folder, then tables, then files, then the tables' merges, and the
//! pipeline's sequence last. The first two are asked for together, and come in that order because "dataset" and
//! "folder" sort before "table".

pub use crate::transactional::NAMES_LOCK as NAMES;
use crate::transactional::{LockMode, Locks};

/// Guards the making of the ledger, and every pipeline's settings.
pub const LEDGER: &str = "ledger";

/// Makes the loads of one dataset take turns.
pub fn dataset(pipeline: &str, dataset_id: &str) -> String {
    format!("dataset {pipeline} {dataset_id}")
}

/// Makes the loads of a folder that a marker guards take turns.
pub fn folder(pipeline: &str, prefix: &str) -> String {
    format!("folder {pipeline} {prefix}")
}

/// Guards a table's columns. Loads share it, and whatever changes or empties the table takes it alone (rule 9).
pub fn table(pipeline: &str, table_id: &str) -> String {
    format!("table {pipeline} {table_id}")
}

/// Makes the merges into one keyed table take turns.
pub fn merge(pipeline: &str, table_id: &str) -> String {
    format!("turn {pipeline} {table_id}")
}

/// Makes the writers of one property take turns.
pub fn property(pipeline: &str, name: &str) -> String {
    format!("property {pipeline} {name}")
}

pub fn exclusive(name: impl Into<String>) -> Locks {
    Locks::from([(name.into(), LockMode::Exclusive)])
}
