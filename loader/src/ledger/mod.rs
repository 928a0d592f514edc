//! The ledger in any SQL database. `docs/destinations.md` describes its tables, and a change to them needs a new
//! format version. Each Destination makes the tables itself.

mod files;
mod history;
pub mod holdings;
mod json;
mod rejects;
mod setup;
mod tables;
mod write;
