//! What the ledger keeps for people to read: the history, and the rejected rows.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Journal {
    /// The latest entry comes first. The limit applies separately to changes to tables and to other entries.
    pub history: Vec<HistoryEntry>,
    pub rejects: Vec<RejectReport>,
}

/// A sync that did something, a change to a table, or a command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Happening)]
pub struct HistoryEntry {
    pub at: DateTime<Utc>,
    pub text: String,
    /// As `schema.name`, or empty if no table changed.
    pub table: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RejectReport {
    pub file: String,
    #[serde(flatten)]
    pub row: Reject,
}

/// Some of a pipeline's rejected rows, in the order of files and lines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RejectQuery {
    pub file: Option<String>,
    /// Text that the path, the reason or the raw row holds, in any letter case.
    pub containing: String,
    pub skip: u32,
    pub limit: u32,
}

/// A bad row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reject {
    pub line: u64,
    /// Why the row was rejected. It holds no NUL.
    pub reason: String,
    /// The record as its file has it, without NUL or its line end, and cut short if it is huge.
    pub raw: String,
}
