//! A folder on this machine as a source.

mod file;
mod io;
mod name;
mod root;
mod store;
mod version;
mod walk;

pub use self::io::blocking;
pub use self::store::LocalStore;
