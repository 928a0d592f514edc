//! Finds rows in a table's data files, by the file that they came from or by their key.

pub mod census;
pub mod compare;
mod join;
mod keyed;
pub mod merge;
mod spill;

pub use self::join::Staged;
