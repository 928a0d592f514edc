//! Tables of this pipeline that a lost or old ledger knows nothing of. Once it has their records, loads refuse them
//! and `resync --rebuild --force` takes them over.

use blobsluice_model::load::TableQuery;

use super::locks;
use super::sessions::Sessions;
use crate::error::Result;
use crate::transactional::TableRecord;

/// Does [`record_all`] if the ledger has no table of the pipeline.
pub async fn record_if_ledger_is_new(sessions: &Sessions) -> Result<()> {
    let Some(mut reader) = sessions.read().await? else { return Ok(()) };
    let is_new = reader.tables(&TableQuery::All).await?.is_empty();
    drop(reader);
    if is_new {
        record_all(sessions).await?;
    }
    Ok(())
}

/// Returns whether there were any.
pub async fn record_all(sessions: &Sessions) -> Result<bool> {
    let found = sessions.destination().await?.unrecorded_tables().await?;
    for record in &found {
        sessions.retry_while_locked(|| try_record(sessions, record.clone())).await?;
    }
    Ok(!found.is_empty())
}

async fn try_record(sessions: &Sessions, mut record: TableRecord) -> Result<()> {
    let id = record.table.key.id();
    let mut session = sessions.write().await?;
    session.lock(&locks::exclusive(locks::table(&record.pipeline, &id))).await?;
    if let Some(stored) = session.tables(&TableQuery::Ids(vec![id])).await?.pop() {
        // Another loader may have made or recorded it since.
        if !stored.is_dropped() {
            return Ok(());
        }
        record.table.revision = record.table.revision.max(stored.table.revision) + 1;
    }
    let name = &record.table.name;
    session.put_table(&record).await?;
    session.add_history(Some(name), &format!("found table {name}, which the ledger knew nothing of")).await?;
    session.commit().await
}
