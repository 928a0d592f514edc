//! Which of the rows and rejects that are already there a load takes out. Pure.

use std::collections::{BTreeMap, BTreeSet};

use blobsluice_model::file::member_path;
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::load::{PlannedFile, RowAction};
use blobsluice_model::table::Table;

use crate::store::Rows;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Removal {
    /// By the table's id.
    pub rows: BTreeMap<String, BTreeSet<Rows>>,
    pub rejects: Vec<Rows>,
}

impl Removal {
    /// `tables` are those of the plan whose other rows stay.
    pub fn add(&mut self, planned: &PlannedFile, entry: &LedgerEntry, tables: &BTreeMap<String, &Table>) {
        let (file, old) = (&planned.write.file, &entry.contents);
        // `None` stands for every version (rule 6).
        let versions: BTreeSet<Option<&String>> = match &planned.change {
            RowAction::Keep => return,
            _ if entry.revision == 0 => return,
            // A blob's versions and snapshots share its path, and are files of their own.
            RowAction::Purge if file.version_id.is_empty() && !old.row_version.is_empty() => [None].into(),
            RowAction::Purge => [Some(&old.row_version)].into(),
            // An ETag can come back, with rows that an earlier load left (rule 4).
            RowAction::Write(new) => [Some(&new.row_version)]
                .into_iter()
                .chain(new.replace.then_some(Some(&old.row_version)))
                .collect(),
        };
        let of = |file: String, with_members, row_version: Option<&String>| Rows {
            file,
            with_members,
            row_version: row_version.cloned(),
        };
        for &version in &versions {
            self.rejects.push(of(file.key(), false, version));
            for (id, _) in tables.iter().filter(|(_, table)| table.layout.version && !table.is_keyed()) {
                self.rows.entry(id.clone()).or_default().insert(of(file.path.clone(), true, version));
            }
        }
        for fed in &old.fed {
            // Replacing or deleting a file deletes no key.
            if tables.get(&fed.table).is_some_and(|table| !table.layout.version && !table.is_keyed()) {
                self.rows.entry(fed.table.clone()).or_default().insert(of(
                    member_path(&file.path, &fed.member),
                    false,
                    None,
                ));
            }
        }
    }
}
