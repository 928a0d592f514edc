//! The commands. `dispatch` picks one, and `outcome` prints what it returns.

mod change;
mod client;
mod connection;
mod dispatch;
mod from;
mod import;
mod init;
mod listener;
mod location;
mod manage;
mod operate;
mod outcome;
mod pipeline_file;
mod progress;
mod render;
mod serve;
mod sync;
mod target;
#[cfg(test)]
mod tests;

pub use self::dispatch::run;
