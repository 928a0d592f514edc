//! What one transaction does to one table. The outbox stores it as JSON.
//!
//! It names none of the table's data files, since another program may replace those before it is published.

use std::collections::BTreeMap;

use blobsluice_model::table::Table;
use serde::{Deserialize, Serialize};

use super::data::Stored;
use super::log::actions::Add;
use super::log::properties::LAKE_FORMAT;
use crate::transactional::{FileRows, TableRecord};

/// Its parts take effect in the order of its fields.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub format: u64,
    /// Random.
    pub id: String,
    pub start: Start,
    pub pipeline: String,
    /// The columns that the table has from now on.
    pub table: Table,
    pub removed: Vec<FileRows>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<Mark>,
    /// The files of `TableWrites::remove_misread_keys`.
    pub reread: Vec<String>,
    /// In the order of their rows. A keyed table merges them, and any other takes them as they are.
    pub staged: Vec<StagedFile>,
}

/// A new value of `__deleted_at` for some rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    pub rows: Vec<FileRows>,
    /// In microseconds since 1970.
    pub deleted_at: Option<i64>,
}

/// What a change starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// The table as the change before left it.
    Rows,
    /// Its columns, without its rows.
    Cleared,
    /// Nothing, whatever state the table is in.
    Rebuilt,
    /// No table.
    Created,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StagedFile {
    pub file: Add,
    /// The type of each column for which there is a choice.
    pub types: BTreeMap<String, Stored>,
    /// It has the column `__deleted`.
    pub deletes: bool,
}

impl Change {
    /// One that does nothing yet.
    pub fn new(record: &TableRecord) -> Self {
        Self {
            format: LAKE_FORMAT,
            id: uuid::Uuid::new_v4().to_string(),
            start: Start::Rows,
            pipeline: record.pipeline.clone(),
            table: record.table.clone(),
            removed: Vec::new(),
            marks: Vec::new(),
            reread: Vec::new(),
            staged: Vec::new(),
        }
    }

    pub fn touches_rows(&self) -> bool {
        self.start != Start::Rows
            || !self.removed.is_empty()
            || !self.marks.is_empty()
            || !self.staged.is_empty()
    }
}
