//! What `status` and `check` show. These types are also their JSON output.

use std::collections::BTreeMap;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::file::{ObjectName, Shard};
use crate::ledger::FileStatus;
use crate::load::Reject;
use crate::table::{Column, Needs};
use crate::{Fault, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusQuery {
    /// The most files to list, and the most rejected rows.
    pub limit: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub tables: Vec<TableStatus>,
    pub file_counts: BTreeMap<FileStatus, u64>,
    /// Failed files first, then those with rejects, then the latest.
    pub files: Vec<FileReport>,
    pub rows_rejected: u64,
    pub rejects: Vec<RejectReport>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableStatus {
    pub table: String,
    pub files: u64,
    /// Of the latest loaded version of each file.
    pub rows: u64,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileReport {
    pub file: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version_id: String,
    pub status: FileStatus,
    pub modified_at: DateTime<Utc>,
    pub rows_loaded: u64,
    pub rows_rejected: u64,
    pub error: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RejectReport {
    pub file: String,
    #[serde(flatten)]
    pub row: Reject,
}

/// Reads the start of a file as a load would, and writes nothing.
#[async_trait]
pub trait Previewer: Send + Sync {
    /// One preview for a plain file, and one for each of the first members of an archive that a rule takes.
    async fn preview(&self, shard: &Shard, object: &ObjectName) -> Result<Vec<Preview>>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    /// What `__file` would hold.
    pub file: String,
    /// The place of the rule that takes it, from 0.
    pub rule: usize,
    /// What this file alone needs of its table.
    #[serde(skip)]
    pub needs: Needs,
    pub table: String,
    /// How the file was read, in order: format, compression, delimiter, encoding, skipped title lines.
    pub findings: Vec<Finding>,
    /// In the order of the file's fields.
    pub columns: Vec<Column>,
    /// The first rows, with each value as the table would show it.
    pub rows: Vec<Vec<Option<String>>>,
    pub rejects: Vec<Reject>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileFailure {
    pub file: String,
    pub fault: Fault,
}
