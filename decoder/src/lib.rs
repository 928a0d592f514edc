//! Bytes in, typed batches out. A decoder takes a file-change event, claims its files, reads their current
//! versions, and hands the rows to a loader. Each record is loaded exactly, rejected, or fails its file.

mod blocking;
mod dataset;
mod decoder;
mod event;
mod excerpt;
mod file;
mod folder;
mod formats;
mod growth;
mod halt;
mod hold;
pub mod input;
mod inspect;
mod item;
mod job;
mod messages;
mod portion;
pub mod read;
mod rejects;
mod retype;
mod shaping;
mod sink;
#[cfg(test)]
mod testing;
mod text;
mod typing;
mod unpack;
mod warning;
mod worker;

pub use self::decoder::Decoder;
pub use self::messages::Messages;
pub use self::retype::stored_value_converter;
pub use self::worker::{MAX_DEATHS, Recall, Worker, usual_slots};
