//! Works out which files a load changes in each of its tables, and how many rows they then have.

use std::collections::BTreeSet;

use blobsluice_model::file::{MEMBER_SEPARATOR, member_path};
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::load::{PlannedFile, RowAction, WriteMode};
use blobsluice_model::table::Table;

use crate::error::Result;
use crate::transactional::{FileCounts, Session, TableRecord, file_counts};

/// For one table.
#[derive(Default)]
pub struct Changes {
    /// As the files' entries say. That is not all where a table has a key or keeps versions.
    counts: FileCounts,
    /// The files that may have rows of other versions than their latest.
    with_history: BTreeSet<String>,
    /// How the paths start of the members of archives whose rows of every version change.
    archives: Vec<String>,
}

impl Changes {
    pub fn add(
        &mut self,
        table_id: &str,
        table: &Table,
        planned: &PlannedFile,
        before: &LedgerEntry,
        after: &LedgerEntry,
    ) {
        // A deleted file's keys stay.
        if planned.change == RowAction::Keep || (planned.change == RowAction::Purge && table.is_keyed()) {
            return;
        }
        let file = &planned.write.file;
        for (entry, is_now) in [(before, false), (after, true)] {
            for fed in entry.contents.fed.iter().filter(|fed| fed.table == table_id) {
                let path = member_path(&file.path, &fed.member);
                if table.layout.version {
                    self.with_history.insert(path.clone());
                }
                self.counts.insert(path, if is_now { fed.rows } else { 0 });
            }
        }
        let has_members = before.contents.fed.iter().any(|fed| !fed.member.is_empty());
        let changes_old_versions =
            before.contents.is_marked || !matches!(planned.change, RowAction::Write(_));
        if table.layout.version && has_members && changes_old_versions {
            self.archives.push(format!("{}{MEMBER_SEPARATOR}", file.path));
        }
    }

    /// `merged` are the files that gained or lost keys. All the load's writes to the table are behind it.
    pub async fn note(
        mut self,
        session: &mut dyn Session,
        record: &TableRecord,
        mode: &WriteMode,
        merged: Vec<String>,
    ) -> Result<()> {
        let table = &record.table;
        if *mode != WriteMode::Update {
            note_emptied(session, record).await?;
        }
        for prefix in &self.archives {
            self.with_history.extend(session.changes_under(record, prefix).await?.into_keys());
        }
        let mut files = self.with_history;
        if table.is_keyed() {
            files.extend(self.counts.keys().cloned().chain(merged));
        }
        if !files.is_empty() {
            let files = Vec::from_iter(files);
            let tallies = if table.is_keyed() {
                session.holdings_of(&table.key.id(), &files).await?
            } else {
                session.count_written(table, &files).await?
            };
            self.counts.extend(files.into_iter().map(|file| (file, 0)));
            self.counts.extend(file_counts(tallies));
        }
        session.note_changes(record, self.counts);
        Ok(())
    }
}

/// Notes that no file has rows in the table any more.
pub async fn note_emptied(session: &mut dyn Session, record: &TableRecord) -> Result<()> {
    let counts = session.changes_under(record, "").await?.into_iter();
    session.note_changes(record, counts.filter(|(_, rows)| *rows > 0).map(|(file, _)| (file, 0)).collect());
    Ok(())
}
