//! Batches in, commits out. A loader writes a file's rows and its ledger entry in one transaction, after comparing
//! the entry's revision with the one that the decoder claimed.
//!
//! Each module imports only those below it:
//!
//! | Module | Holds |
//! |---|---|
//! | `protocol` | Claims, revisions and the order of locks, written once for every Destination |
//! | `postgres_client` | Plain statements, for the coordinators' store |
//! | `destinations` | One folder for each database, with all that is its own |
//! | `tables` | The SQL that reads and writes users' tables, in any database |
//! | `ledger` | The SQL that reads and writes the ledger, in any database |
//! | `sql` | The traits that a SQL database implements, and the pieces that statements are built from |
//! | `transactional` | The traits that the protocol needs of a Destination, which know no SQL |
//! | [`keys`] | Idempotency keys, in memory or in Redis |

#[macro_use]
mod deprecated;

mod destinations;
mod error;
pub mod keys;
mod ledger;
mod postgres_client;
mod protocol;
mod sql;
mod tables;
mod transactional;

pub use self::postgres_client::PostgresClient;
pub use self::protocol::{NewConverter, NewestPipeline, PipelineLoader};
