//! What the commands that change a whole table share.

use blobsluice_model::Fault;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::load::{FileQuery, Group, TableQuery};

use super::locks;
use crate::error::Result;
use crate::transactional::{Session, TableRecord, UNLISTED_FILES};

/// The highest revision of a table whose record is gone. A table that gets its id starts above it (rule 7).
pub const LAST_TABLE_REVISION: &str = "last_table_revision";

/// Waits for the table's loads, and reads its record, which may be of a dropped table.
pub async fn lock_table(session: &mut dyn Session, pipeline: &str, id: &str) -> Result<Option<TableRecord>> {
    session.lock(&locks::exclusive(locks::table(pipeline, id))).await?;
    Ok(session.tables(&TableQuery::Ids(vec![id.to_owned()])).await?.pop())
}

/// Like [`lock_table`], and fails unless the table is there and as recorded.
pub async fn lock_intact_table(session: &mut dyn Session, pipeline: &str, id: &str) -> Result<TableRecord> {
    let gone = || Fault::moved("the table was dropped or renamed").with_remedy("`status` lists the tables");
    let record = lock_table(session, pipeline, id).await?.ok_or_else(gone)?;
    let state = session.inspect(&record).await?;
    state.require_unchanged(&record.table.name)?;
    if state.is_ours() { Ok(record) } else { Err(gone().into()) }
}

pub async fn last_table_revision(session: &mut dyn Session) -> Result<u64> {
    Ok(session.property(LAST_TABLE_REVISION).await?.and_then(|text| text.parse().ok()).unwrap_or(0))
}

/// The caller holds the lock on names.
pub async fn remove_record(session: &mut dyn Session, record: &TableRecord) -> Result<()> {
    let revision = last_table_revision(session).await?.max(record.table.revision);
    session.put_property(LAST_TABLE_REVISION, Some(&revision.to_string())).await?;
    session.remove_table(&record.table.key.id()).await
}

/// The query for a table's files. It reads only that part of the ledger where `changes` has them.
pub async fn files_of(session: &mut dyn Session, record: &TableRecord) -> Result<FileQuery> {
    let mut prefix = String::new();
    if session.property(UNLISTED_FILES).await?.is_none() {
        let files = session.changes_under(record, "").await?;
        if let Some((first, last)) = files.keys().next().zip(files.keys().next_back()) {
            // A member's path goes on past that of its archive.
            let shared = first.chars().zip(last.chars()).take_while(|(a, b)| a == b && *a != '!');
            prefix = shared.map(|(letter, _)| letter).collect();
        }
    }
    Ok(FileQuery::of(Group::FeedingUnder { table: record.table.key.id(), prefix }))
}

/// Reads and locks the query's page, and moves the query on. `None` after the last.
pub async fn lock_page(
    session: &mut dyn Session,
    query: &mut FileQuery,
) -> Result<Option<Vec<(FileId, LedgerEntry)>>> {
    let files: Vec<_> = session.files(query).await?.into_iter().map(|(file, _)| file).collect();
    let Some(last) = files.last() else { return Ok(None) };
    query.after = last.key();
    let entries = session.lock_entries(&Vec::from_iter(&files)).await?;
    Ok(Some(files.into_iter().zip(entries).collect()))
}
