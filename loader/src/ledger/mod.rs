//! The ledger in any SQL database. `docs/destinations.md` describes its tables, and a change to them needs a new
//! format version. Each Destination makes the tables itself.

pub mod changes;
mod commit;
mod files;
mod history;
pub mod holdings;
pub mod json;
mod moves;
mod properties;
mod rejects;
mod setup;
mod tables;
pub mod write;

pub use self::setup::tables_of_format;
