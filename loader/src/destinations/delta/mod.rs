//! Delta Lake, where no transaction spans the ledger and a table.
//!
//! A load stages its rows as data files, and commits what it means to do with them to the ledger's outbox, together
//! with its entries. Whoever next looks at the table publishes those changes in one put-if-absent commit, whose `txn`
//! action says how far the table has come. So a change reaches the table exactly once, whoever dies when.
//!
//! Each module imports only those below it:
//!
//! | Module | Holds |
//! |---|---|
//! | `destination`, `session` | The traits of a Destination |
//! | `cleanup`, `compaction`, `leftovers` | Upkeep |
//! | `table` | Publishing, and what a process remembers of a table |
//! | `draft`, `state` | A table's next version, and whether it may have one |
//! | `copy`, `stage`, `pending`, `outbox`, `change` | What a load leaves for a publisher |
//! | `rows` | Merges, comparisons and counts |
//! | `data`, `log` | The Delta protocol's files |

mod change;
mod cleanup;
mod compaction;
mod copy;
mod data;
mod destination;
mod draft;
mod folder;
mod heartbeat;
mod leftovers;
mod log;
mod options;
mod outbox;
mod pending;
mod rewrite;
mod rows;
mod session;
mod stage;
mod state;
mod table;
mod tables;

pub use self::destination::DeltaDestination;
