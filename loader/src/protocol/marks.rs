//! `deleted_files: mark`: which rows get or lose their `__deleted_at`, and the column itself.

use blobsluice_model::file::member_path;
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::load::{PlannedFile, RowAction, TableQuery};
use blobsluice_model::table::{Layout, Needs, Table};

use super::reshape::reshape;
use super::sessions::Sessions;
use crate::error::Result;
use crate::transactional::{FileRows, Session};

/// For one table.
#[derive(Default)]
pub struct Marks {
    gone: Vec<FileRows>,
    back: Vec<FileRows>,
}

impl Marks {
    /// `entry` is the file's from before the load.
    pub fn add(&mut self, table_id: &str, table: &Table, planned: &PlannedFile, entry: &LedgerEntry) {
        // In any other table, the rows of a file that is back are all new.
        let keeps_old_rows = table.is_keyed() || table.layout.version;
        let list = match planned.change {
            RowAction::Mark => &mut self.gone,
            RowAction::Write(_) if entry.contents.is_marked && keeps_old_rows => &mut self.back,
            _ => return,
        };
        let file = &planned.write.file;
        // A blob's versions and snapshots share its path, and are files of their own.
        let row_version =
            (table.layout.version && !file.version_id.is_empty()).then(|| entry.contents.row_version.clone());
        let mut fed = entry.contents.fed.iter().filter(|fed| fed.table == table_id).peekable();
        if keeps_old_rows {
            let with_members = fed.peek().map(|fed| !fed.member.is_empty());
            list.extend(with_members.map(|with_members| FileRows {
                file: file.path.clone(),
                with_members,
                row_version,
            }));
        } else {
            list.extend(fed.map(|fed| FileRows {
                file: member_path(&file.path, &fed.member),
                with_members: false,
                row_version: None,
            }));
        }
    }

    pub async fn write(self, session: &mut dyn Session, table: &Table) -> Result<()> {
        for (selections, is_deleted) in [(self.gone, true), (self.back, false)] {
            if !selections.is_empty() && table.layout.deleted_at {
                session.mark_rows(table, &selections, is_deleted).await?;
            }
        }
        Ok(())
    }
}

/// Gives `__deleted_at` to those of the tables that lack it. Returns whether any did.
pub async fn add_column(sessions: &Sessions, table_ids: Vec<String>) -> Result<bool> {
    if table_ids.is_empty() {
        return Ok(false);
    }
    let Some(mut reader) = sessions.read().await? else { return Ok(false) };
    let mut records = reader.tables(&TableQuery::Ids(table_ids)).await?;
    drop(reader);
    records.retain(|record| !record.is_dropped() && !record.table.layout.deleted_at);
    for Table { key, layout, .. } in records.iter().map(|record| record.table.clone()) {
        reshape(sessions, &Needs { key, layout: Layout { deleted_at: true, ..layout }, headers: Vec::new() })
            .await?;
    }
    Ok(!records.is_empty())
}
