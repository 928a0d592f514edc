//! Delta tables, read and changed by programs that share no code with the loader.

mod replay;
mod store;
mod table;
mod tools;

pub use self::replay::{Counts, Replay};
pub use self::store::Lake;
pub use self::table::DeltaTable;
