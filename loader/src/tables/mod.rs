//! The tables that hold the files' rows, in any SQL database.

mod checks;
mod privileges;
mod retype;
mod schemas;
mod tally;
mod writes;

pub use self::privileges::missing_privileges;
