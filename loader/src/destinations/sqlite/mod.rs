//! SQLite: one writer at a time, beside any number of readers.

mod alter;
mod catalogue;
mod connection;
mod definitions;
mod dialect;
mod errors;
mod pool;
mod values;

pub use self::pool::Sqlite;
