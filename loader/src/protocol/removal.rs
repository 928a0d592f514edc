//! Decides which of the rows and rejects that are already there a load takes out. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use blobsluice_model::file::member_path;
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::load::{PlannedFile, RowAction};
use blobsluice_model::table::Table;

use crate::transactional::FileRows;

#[derive(Default)]
pub struct Removal {
    /// The rows to take out of each table, by the table's id.
    pub rows: BTreeMap<String, BTreeSet<FileRows>>,
    pub rejects: Vec<FileRows>,
}

impl Removal {
    /// Adds what the plan takes out for one file. `tables` are those of the plan whose other rows stay, by their ids.
    /// Keyed tables lose nothing here, since replacing or deleting a file deletes no key.
    pub fn add(&mut self, planned: &PlannedFile, entry: &LedgerEntry, tables: &BTreeMap<String, &Table>) {
        let file = &planned.write.file;
        let versions = versions_to_remove(planned, entry);
        if versions.is_empty() {
            return;
        }
        // Where a table keeps versions, the entry knows only the latest, so rows are found by the file's path.
        for row_version in versions {
            for (id, table) in tables {
                if table.layout.version && !table.is_keyed() {
                    let rows = FileRows {
                        file: file.path.clone(),
                        with_members: true,
                        row_version: row_version.clone(),
                    };
                    self.rows.entry(id.clone()).or_default().insert(rows);
                }
            }
            self.rejects.push(FileRows { file: file.key(), with_members: false, row_version });
        }
        // In any other table, the entry names every member that has rows.
        for old in &entry.contents.fed {
            if tables.get(&old.table).is_some_and(|table| !table.layout.version && !table.is_keyed()) {
                let file = member_path(&file.path, &old.member);
                let rows = FileRows { file, with_members: false, row_version: None };
                self.rows.entry(old.table.clone()).or_default().insert(rows);
            }
        }
    }
}

/// The values of `__version` whose rows go, where `None` stands for every version (rule 6).
fn versions_to_remove(planned: &PlannedFile, entry: &LedgerEntry) -> BTreeSet<Option<String>> {
    if entry.revision == 0 {
        return BTreeSet::new();
    }
    let old_version = &entry.contents.row_version;
    // A blob's versions and snapshots share its path and are files of their own, so each removes only its own rows.
    let owns_every_version = planned.write.file.version_id.is_empty() && !old_version.is_empty();
    match &planned.change {
        RowAction::Keep | RowAction::Mark => BTreeSet::new(),
        RowAction::Purge if owns_every_version => [None].into(),
        RowAction::Purge => [Some(old_version.clone())].into(),
        RowAction::Write(new) if new.appends => BTreeSet::new(),
        RowAction::Write(new) if new.replace => {
            [Some(new.row_version.clone()), Some(old_version.clone())].into()
        }
        // An ETag can come back, so an earlier load may have left rows of the new version (rule 4).
        RowAction::Write(new) => [Some(new.row_version.clone())].into(),
    }
}
