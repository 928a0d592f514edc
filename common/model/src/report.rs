//! What the roles tell users.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::fault::{Fault, Result};
use crate::file::{ObjectName, Shard};
use crate::journal::Reject;
pub use crate::journal::{HistoryEntry, Journal, RejectQuery, RejectReport};
use crate::table::{Column, Needs, Table};

/// What a decoder does on request, rather than for an event.
#[async_trait]
pub trait Inspector: Send + Sync {
    /// Reads the start of a file as a load would, and writes nothing: one preview for a plain file, and one for
    /// each of the first members of an archive that a rule takes.
    async fn preview(&self, shard: &Shard, object: &ObjectName) -> Result<Vec<Preview>>;

    /// Like [`Self::preview`], with the columns and types of those `tables` that the file feeds.
    async fn preview_into(
        &self,
        shard: &Shard,
        object: &ObjectName,
        _tables: Arc<[Table]>,
    ) -> Result<Vec<Preview>> {
        self.preview(shard, object).await
    }

    /// Reads the files of a table again, and tells of each whose rows the table does not hold as they are.
    async fn compare(&self, table: &Table) -> Result<Comparison>;

    /// Does [`Self::compare`] for each of the tables.
    async fn compare_all(&self, tables: &[Table]) -> Result<Comparison> {
        let mut comparison = Comparison::default();
        for table in tables {
            comparison.add(self.compare(table).await?);
        }
        Ok(comparison)
    }

    /// Infers a table's columns afresh, and loads all its files in one transaction. Without `force`, it refuses
    /// to drop rows whose files it cannot read.
    async fn rebuild(&self, table: &Table, force: bool) -> Result<Summary>;

    /// Does [`Self::rebuild`] for a table whose files all have paths that start with `prefix`, which spares reading
    /// the rest of the ledger. If the table has rows of other files, the fault is `Moved`.
    async fn rebuild_under(&self, table: &Table, _prefix: &str, force: bool) -> Result<Summary> {
        self.rebuild(table, force).await
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub file: String,
    pub difference: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Comparison {
    pub differences: Vec<Difference>,
    /// The files that could not be read as they were loaded.
    pub not_checked: Vec<Difference>,
    /// How many differences there are beyond those that are listed.
    pub more_differences: u64,
    /// How many files were not checked, beyond those that are listed.
    pub more_not_checked: u64,
}

impl Comparison {
    /// Each list holds this many, and the rest are only counted.
    pub const MAX_LISTED: usize = 10_000;

    pub fn add_difference(&mut self, file: &str, difference: String) {
        list_or_count(&mut self.differences, &mut self.more_differences, file, difference);
    }

    pub fn add_not_checked(&mut self, file: &str, reason: String) {
        list_or_count(&mut self.not_checked, &mut self.more_not_checked, file, reason);
    }

    pub fn add(&mut self, other: Self) {
        other.differences.into_iter().for_each(|it| self.add_difference(&it.file, it.difference));
        other.not_checked.into_iter().for_each(|it| self.add_not_checked(&it.file, it.difference));
        self.more_differences += other.more_differences;
        self.more_not_checked += other.more_not_checked;
    }

    /// Whether further differences are only counted.
    pub fn is_full(&self) -> bool {
        self.differences.len() >= Self::MAX_LISTED
    }
}

fn list_or_count(listed: &mut Vec<Difference>, more: &mut u64, file: &str, difference: String) {
    if listed.len() < Comparison::MAX_LISTED {
        listed.push(Difference { file: file.to_owned(), difference });
    } else {
        *more += 1;
    }
}

/// How the numbers of rows in the tables and the rejects compare with the ledger's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Audit {
    /// The rows in all the tables.
    pub rows: u64,
    /// The ids of the tables that have rows.
    pub filled_tables: Vec<String>,
    pub comparison: Comparison,
}

/// What a pass, or one event of it, came to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub files_loaded: u64,
    pub files_unchanged: u64,
    /// Files that are held back count too.
    pub files_failed: u64,
    pub files_deferred: u64,
    pub files_deleted: u64,
    pub files_superseded: u64,
    /// Listed, and not data or taken by no rule.
    #[serde(default)]
    pub files_unmatched: u64,
    pub rows_loaded: u64,
    pub rows_rejected: u64,
    /// Left out by a rule, as by `skip_rows`.
    #[serde(default)]
    pub rows_skipped: u64,
    /// Rows that a table had before a rebuild, and not after it.
    #[serde(default)]
    pub rows_dropped: u64,
    pub bytes_read: u64,
    pub failures: Vec<FileFailure>,
    /// What stopped work without being a file's fault.
    pub errors: Vec<Fault>,
}

impl Summary {
    /// Failures past this many are only counted. `status` lists them all.
    const MAX_FAILURES: usize = 10_000;
    const MAX_ERRORS: usize = 100;

    pub fn add(&mut self, other: Self) {
        self.files_loaded += other.files_loaded;
        self.files_unchanged += other.files_unchanged;
        self.files_failed += other.files_failed;
        self.files_deferred += other.files_deferred;
        self.files_deleted += other.files_deleted;
        self.files_superseded += other.files_superseded;
        self.files_unmatched += other.files_unmatched;
        self.rows_skipped += other.rows_skipped;
        self.rows_dropped += other.rows_dropped;
        self.rows_loaded += other.rows_loaded;
        self.rows_rejected += other.rows_rejected;
        self.bytes_read += other.bytes_read;
        self.failures.extend(other.failures.into_iter().take(Self::MAX_FAILURES - self.failures.len()));
        other.errors.into_iter().for_each(|fault| self.add_error(fault));
    }

    pub fn add_error(&mut self, fault: Fault) {
        if self.errors.len() < Self::MAX_ERRORS && !self.errors.contains(&fault) {
            self.errors.push(fault);
        }
    }

    pub fn is_success(&self) -> bool {
        self.files_failed == 0 && self.errors.is_empty()
    }

    pub fn changed_something(&self) -> bool {
        self.files_loaded + self.files_failed + self.files_deleted + self.files_superseded > 0
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} loaded ({})", counted(self.files_loaded, "file"), counted(self.rows_loaded, "row"))?;
        let others = [
            (self.files_unchanged, "unchanged"),
            (self.files_failed, "failed"),
            (self.files_deferred, "deferred"),
            (self.files_deleted, "deleted"),
            (self.files_superseded, "superseded"),
            (self.files_unmatched, "unmatched"),
        ];
        for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
            write!(out, ", {count} {what}")?;
        }
        let rows = [
            (self.rows_rejected, "rejected"),
            (self.rows_skipped, "skipped"),
            (self.rows_dropped, "dropped"),
        ];
        for (count, what) in rows.into_iter().filter(|(count, _)| *count > 0) {
            write!(out, ", {} {what}", counted(count, "row"))?;
        }
        Ok(())
    }
}

/// `1 file`, `2 files`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    /// What `__file` would hold.
    pub file: String,
    /// The index of the rule that takes the file, from 0.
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
    /// For each of the warnings, the changes of which any one would settle it.
    #[serde(default)]
    pub fixes: Vec<Vec<Fix>>,
    /// How many of the sampled records of a dataset's file delete their key. They are not among `rows`.
    #[serde(default)]
    pub deletes: u64,
}

/// Keys to set in a rule, or in its entry for one column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Fix {
    pub column: Option<String>,
    #[schema(value_type = Object)]
    pub keys: BTreeMap<String, Value>,
}

impl Fix {
    pub fn of_rule(key: &str, value: impl Into<Value>) -> Self {
        Self { column: None, keys: BTreeMap::new() }.and(key, value)
    }

    pub fn of_type(column: &str, kind: impl fmt::Display) -> Self {
        Self { column: Some(column.to_owned()), ..Self::of_rule("type", kind.to_string()) }
    }

    pub fn and(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.insert(key.to_owned(), value.into());
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FileFailure {
    pub file: String,
    pub error: String,
}

former_names!(report);
