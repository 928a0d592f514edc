//! Tables that someone has dropped or replaced. Their files are queued, and so make and fill them again.

use blobsluice_model::load::TableQuery;

use super::changes::note_emptied;
use super::locks;
use super::sessions::Sessions;
use crate::error::Result;
use crate::transactional::{Session, TableRecord};

/// Finds the pipeline's lost tables, and records each as dropped in a transaction of its own.
pub async fn record_all(sessions: &Sessions) -> Result<()> {
    sessions.retry_while_locked(|| try_record_all(sessions)).await
}

async fn try_record_all(sessions: &Sessions) -> Result<()> {
    for record in find(sessions).await? {
        let id = record.table.key.id();
        let mut session = sessions.write().await?;
        session.lock(&locks::exclusive(locks::table(&record.pipeline, &id))).await?;
        // Another loader may have got here first.
        let is_unchanged = session.tables(&TableQuery::Ids(vec![id])).await?.first() == Some(&record);
        if is_unchanged && !session.inspect(&record).await?.is_ours() {
            record_as_dropped(&mut *session, record).await?;
            session.commit().await?;
        }
    }
    Ok(())
}

async fn find(sessions: &Sessions) -> Result<Vec<TableRecord>> {
    let Some(mut reader) = sessions.read().await? else { return Ok(Vec::new()) };
    let mut records = reader.tables(&TableQuery::All).await?;
    records.retain(|record| !record.is_dropped());
    reader.lost_tables(records).await
}

/// Records that a table is gone, and queues its files. The caller commits.
pub async fn record_as_dropped(session: &mut dyn Session, mut record: TableRecord) -> Result<()> {
    let text = format!("table {} was dropped, so its files are loaded again", record.table.name);
    tracing::warn!(pipeline = record.pipeline, "{text}");
    note_emptied(session, &record).await?;
    record.marker = None;
    record.table.revision += 1;
    session.put_table(&record).await?;
    session.requeue_files_of(&record).await?;
    session.add_history(Some(&record.table.name), &text).await
}
