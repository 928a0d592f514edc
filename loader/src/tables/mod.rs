//! The tables that hold the files' rows, in any SQL database.

mod checks;
mod schemas;
mod tally;
mod writes;
