//! The ledger is a SQL database's, so a session passes these calls on.

use std::collections::BTreeMap;

use async_trait::async_trait;
use blobsluice_model::alert::Alert;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group, TableQuery, Tally};
use blobsluice_model::report::{HistoryEntry, RejectQuery, RejectReport};
use blobsluice_model::sources::FileMove;
use blobsluice_model::table::TableName;

use super::open::DeltaSession;
use crate::destinations::delta::{outbox, pending};
use crate::error::Result;
use crate::transactional::{
    FileCounts, FileLedger, FileRecord, FileRows, History, LedgerSetup, Properties, RejectLedger,
    RejectRecord, Sequenced, Settings, TableLedger, TableRecord,
};

macro_rules! pass_on {
    ($trait:ident { $(fn $method:ident($($name:ident: $type:ty),*) -> $result:ty;)* } $($own:tt)*) => {
        #[async_trait]
        impl $trait for DeltaSession {
            $(async fn $method(&mut self, $($name: $type),*) -> Result<$result> {
                self.ledger.$method($($name),*).await
            })*
            $($own)*
        }
    };
}

pass_on!(LedgerSetup {
    fn format() -> Option<u64>;
    fn is_read_only() -> bool;
    fn create_ledger() -> ();
    fn needs_repair() -> bool;
    fn repair_ledger() -> ();
    fn settings() -> Option<Settings>;
    fn put_settings(settings: &Settings) -> ();
    fn remove_pipeline(kept: &[&str]) -> ();
} async fn migrate_ledger(&mut self) -> Result<()> {
    self.ledger.migrate_ledger().await?;
    outbox::create_if_missing(&mut self.ledger).await
});

pass_on!(Properties {
    fn property(name: &str) -> Option<String>;
    fn put_property(name: &str, value: Option<&str>) -> ();
});

pass_on!(Sequenced {
    fn lock_sequence() -> ();
    fn changes_of(record: &TableRecord, files: &[&str]) -> FileCounts;
    fn alerts(after: u64) -> Vec<(u64, Alert)>;
    fn remove_alerts(last: u64) -> ();
} async fn changes_under(&mut self, record: &TableRecord, prefix: &str) -> Result<FileCounts> {
    // Those that wait are read first, since they may move on meanwhile.
    let mut waiting = pending::all(&mut self.ledger, record.marker.as_deref().unwrap_or_default()).await?;
    waiting.retain(|file, _| file.starts_with(prefix));
    let mut counts = self.ledger.changes_under(record, prefix).await?;
    counts.append(&mut waiting);
    Ok(counts)
}

async fn remove_changes(&mut self, record: &TableRecord) -> Result<()> {
    outbox::forget_dropped_tables(&mut self.ledger).await?;
    self.ledger.remove_changes(record).await
}

fn note_changes(&mut self, record: &TableRecord, counts: FileCounts) {
    self.ledger.note_changes(record, counts);
}

fn raise(&mut self, alert: Alert) {
    self.ledger.raise(alert);
}

fn tell(&mut self, text: String) {
    self.ledger.tell(text);
});

pass_on!(FileLedger {
    fn entries(files: &[&FileId]) -> Vec<LedgerEntry>;
    fn lock_entries(files: &[&FileId]) -> Vec<LedgerEntry>;
    fn put_entries(records: Vec<FileRecord<'_>>) -> ();
    fn update_entries(entries: Vec<(FileId, LedgerEntry)>) -> ();
    fn remove_entries(files: &[&FileId]) -> ();
    fn move_entries(files: &[&FileId], file_move: &FileMove) -> ();
    fn rename_dataset(from: &str, to: &str) -> ();
    fn requeue_files_of(record: &TableRecord) -> ();
    fn files(query: &FileQuery) -> Vec<(FileId, LedgerEntry)>;
    fn count_by_status() -> BTreeMap<FileStatus, u64>;
    fn sum_of_revisions(group: &Group) -> u64;
});

pass_on!(TableLedger {
    fn tables(query: &TableQuery) -> Vec<TableRecord>;
    fn table_named(name: &TableName) -> Option<TableRecord>;
    fn increment_table_count() -> u64;
    fn holdings(table_id: &str) -> Vec<Tally>;
    fn holdings_of(table_id: &str, files: &[String]) -> Vec<Tally>;
    fn put_holdings(table_id: &str, holdings: Vec<Tally>) -> ();
    fn remove_table(table_id: &str) -> ();
    fn held_rows(table_id: &str) -> u64;
} async fn put_table(&mut self, record: &TableRecord) -> Result<()> {
    self.ledger.put_table(record).await?;
    if record.is_dropped() { outbox::forget_dropped_tables(&mut self.ledger).await } else { Ok(()) }
});

pass_on!(RejectLedger {
    fn add_rejects(records: Vec<RejectRecord>) -> ();
    fn remove_rejects(selections: &[FileRows]) -> ();
    fn count_rejects() -> Vec<Tally>;
    fn count_rejects_between(first: &str, last: &str) -> Vec<Tally>;
    fn rejects(query: &RejectQuery) -> Vec<RejectReport>;
});

pass_on!(History {
    fn add_history(table: Option<&TableName>, text: &str) -> ();
    fn history(limit: u32) -> Vec<HistoryEntry>;
});
