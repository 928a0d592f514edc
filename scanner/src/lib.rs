//! Listings and storage notifications in, file-change events out. A scanner compares each page of a listing with
//! the ledger, and queues the files that differ. An unchanged file costs no write and no event, and no watermark
//! of time or name is used. Scans alone would find every change: a notification only gets a file queued sooner.

mod deletions;
mod deprecated;
mod events;
mod exposure;
mod faults;
mod folders;
mod ledger_pages;
mod listed;
mod queued;
mod scan;
mod splits;
pub mod trigger;
mod warnings;
mod watch;

pub use self::scan::{ScanOptions, Scanned, Scanner};
pub use self::watch::Watcher;
