//! MySQL and MariaDB: named locks, LOAD DATA, and table changes that survive DDL's commits.

mod alter;
mod bulk;
mod catalogue;
mod checksum;
mod client;
mod columns;
mod connection;
mod ddl;
mod dialect;
mod endpoint;
mod errors;
mod inventory;
mod locks;
mod merge;
mod names;
mod pending;
mod pool;
mod privileges;
mod rows;
mod text;
mod url;
mod variables;
mod watchdog;
mod wire;

pub use self::pool::MySql;
