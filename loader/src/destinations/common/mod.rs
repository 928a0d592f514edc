//! The SQL that PostgreSQL and SQLite spell alike, and that other databases lack: `on conflict`, `returning`,
//! partial indexes and named primary keys. A Destination may use any of it, or none.

pub mod ddl;
pub mod ledger_writes;
pub mod merge;
