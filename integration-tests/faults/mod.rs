//! A cluster under random faults, while files are written and a reader watches. TEST_FAULTS sets how many.

mod delta;
mod delta_faults;
mod delta_history;
mod mysql;
mod postgres;
mod sql;
mod target;
mod writer;
