//! A session with a lake. The ledger has a transaction, and what it does to the tables waits in one change for each.

mod checks;
mod commit;
mod edit;
mod ledger;
mod open;
mod schemas;
mod writes;

pub use self::open::DeltaSession;
