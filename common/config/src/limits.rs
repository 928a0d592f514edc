//! The `limits` of a pipeline: how much a single file may ask of a decoder.

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Mistake;

/// Input past a limit is refused with a message that names it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default, expecting = "a map of limits")]
pub struct Limits {
    /// A larger record is a bad row.
    #[schemars(with = "String")]
    pub record_size: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { record_size: ByteSize::mib(64) }
    }
}

impl Limits {
    pub(crate) fn validate(&self) -> Result<(), Mistake> {
        // PostgreSQL takes 1 GB in a row, and 256 MiB in a jsonb value.
        if !(ByteSize::kib(1)..=ByteSize::mib(256)).contains(&self.record_size) {
            return Err(Mistake::new("record_size", "the size is out of range", "use 1 KiB to 256 MiB"));
        }
        Ok(())
    }
}
