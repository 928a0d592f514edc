//! The `limits` of a pipeline: how much a single file may ask of a decoder.

use blobsluice_model::table::MAX_COLUMNS;
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mistake::Mistake;

/// Input past a limit is refused with a message that names it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default, expecting = "a map of limits")]
pub struct Limits {
    /// A larger record is a bad row.
    #[schemars(with = "String")]
    pub record_size: ByteSize,
    /// A file with more columns fails.
    pub columns: usize,
    /// A JSON or XML record that is nested deeper is a bad row.
    pub nesting: usize,
    /// How many archives may lie one within another.
    pub archive_depth: usize,
    /// An archive with more members fails.
    pub archive_members: usize,
    /// A file that unpacks to more than this fails.
    #[schemars(with = "String")]
    pub expanded_size: ByteSize,
    /// So does one that unpacks to more than 1 GiB and this many times its own size.
    pub expansion_ratio: u64,
    /// A dataset's file with more values of `x__client_id` fails.
    pub clients: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            record_size: ByteSize::mib(64),
            columns: MAX_COLUMNS,
            nesting: 128,
            archive_depth: 3,
            archive_members: 100_000,
            expanded_size: ByteSize::tib(1),
            expansion_ratio: 500,
            clients: 500,
        }
    }
}

impl Limits {
    pub(crate) fn validate(&self) -> Result<(), Mistake> {
        // PostgreSQL takes 1 GB in a row, and 256 MiB in a jsonb value.
        if !(ByteSize::kib(1)..=ByteSize::mib(256)).contains(&self.record_size) {
            return Err(Mistake::new("record_size", "the size is out of range", "use 1 KiB to 256 MiB"));
        }
        let counts = [
            ("columns", self.columns, MAX_COLUMNS),
            // SQLite's JSON functions go no deeper.
            ("nesting", self.nesting, 1000),
            // A load locks a table for each, and PostgreSQL has room for a few thousand locks.
            ("clients", self.clients, 10_000),
            ("archive_depth", self.archive_depth, 16),
            ("archive_members", self.archive_members, 1_000_000),
        ];
        match counts.into_iter().find(|(_, count, most)| !(1..=*most).contains(count)) {
            Some((key, _, most)) => {
                Err(Mistake::new(key, "the number is out of range", format!("use 1 to {most}")))
            }
            None => Ok(()),
        }
    }
}
