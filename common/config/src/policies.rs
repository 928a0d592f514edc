//! What happens to a file's rows when the file changes or goes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What happens to a file's rows when the file changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum UpdatedFiles {
    /// The new rows take the place of the old, in one transaction.
    #[default]
    Replace,
    /// The old rows stay, and `__version` tells them apart.
    KeepEveryVersion,
}

/// What happens to a file's rows when the file is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeletedFiles {
    /// The file is marked deleted, and its rows stay.
    #[default]
    Keep,
    /// Its rows are taken out.
    Remove,
    /// Its rows stay, with `__deleted_at` set until it comes back.
    Mark,
}
