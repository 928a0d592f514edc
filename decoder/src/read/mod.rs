//! Reads one file into batches for its tables. Everything here blocks, and nothing knows of the ledger.

mod decode;
mod members;
mod peers;
mod preview;
mod sample;
mod survey;

pub use self::decode::{Decoded, decode};
pub use self::members::Extent;
pub(crate) use self::peers::compare_with_peers;
pub use self::preview::{preview, preview_into};
pub use self::sample::{Sample, sample};
pub use self::survey::{Survey, survey};
pub use crate::file::File;
pub use crate::halt::Halt;
pub use crate::rejects::{NUL, RAW_BYTES};
pub use crate::sink::Sink;
pub use crate::typing::{Declaration, Spellings, shown};

#[cfg(test)]
mod tests;
