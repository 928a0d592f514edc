//! PostgreSQL: a pool of connections, advisory locks, and binary COPY.

mod alter;
mod catalogue;
mod connection;
mod copy;
mod copy_format;
mod datum;
mod dialect;
mod errors;
mod pool;
mod tls;
mod url;

pub use self::pool::Postgres;
