//! Bytes in, typed batches out. A decoder takes a file-change event, claims its files, reads their current
//! versions, and hands the rows to a loader. Each record is loaded exactly, rejected, or fails its file.

mod formats;
pub mod input;
pub mod read;
#[cfg(test)]
mod testing;
mod text;
mod typing;
mod unpack;
