//! PostgreSQL: a pool of connections, advisory locks, and binary COPY.

mod alter;
mod catalogue;
mod connection;
mod copy;
mod copy_format;
mod datum;
mod dialect;
mod endpoint;
mod errors;
mod link;
mod loan;
mod pool;
mod privileges;
mod probe;
mod url;
mod watchdog;

pub use self::pool::Postgres;
