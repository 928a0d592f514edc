//! The ledger is a SQL database's, so a session passes these calls on.

use std::collections::BTreeMap;

use async_trait::async_trait;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group, TableQuery, Tally};
use blobsluice_model::report::{HistoryEntry, RejectReport};
use blobsluice_model::table::TableName;

use super::open::DeltaSession;
use crate::destinations::delta::outbox;
use crate::error::Result;
use crate::transactional::{
    FileLedger, FileRecord, FileRows, History, LedgerSetup, RejectLedger, RejectRecord, Settings,
    TableLedger, TableRecord,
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
});

pass_on!(FileLedger {
    fn entries(files: &[&FileId]) -> Vec<LedgerEntry>;
    fn lock_entries(files: &[&FileId]) -> Vec<LedgerEntry>;
    fn put_entries(records: Vec<FileRecord<'_>>) -> ();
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
    fn rejects(limit: u32, path: Option<&str>) -> Vec<RejectReport>;
});

pass_on!(History {
    fn add_history(table: Option<&TableName>, text: &str) -> ();
    fn history(limit: u32) -> Vec<HistoryEntry>;
});
