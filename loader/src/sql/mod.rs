//! What a SQL database implements in order to be a Destination, and the pieces that statements are built from.
//!
//! `ledger` and `tables` write only SQL that the common databases share. Names are in double quotes where they could
//! be reserved words, parameters are `$1`, `$2` and so on, and users' text is always a parameter or a quoted name.
//! All else comes from a [`Dialect`] or a [`Catalogue`].

mod batch;
pub mod columns;
mod connection;
mod dialect;
pub mod names;
mod selection;
mod session;
pub mod staging;
mod statement;

pub use self::batch::{BatchColumn, BatchOrigin, Cell, batch_columns};
pub use self::connection::{
    Alteration, Catalogue, Connection, Connector, Executor, MarkedTable, Wants, clash_with_user_column,
};
pub use self::dialect::{Dialect, Expressions, Insert, Naming, Statements};
pub use self::selection::{Selectable, past_all_under};
pub use self::session::{SqlSession, Unwritten};
pub use self::statement::{Datum, Row, Statement, tallies};
