//! Drops a table or a whole pipeline, with its part of the ledger.

use blobsluice_model::Fault;
use blobsluice_model::ledger::FileStatus;
use blobsluice_model::load::{FileQuery, Group, Outline, TableQuery};

use super::locks;
use super::news::tell_of_table;
use super::sessions::Sessions;
use super::table_change::{LAST_TABLE_REVISION, files_of, lock_page, lock_table, remove_record};
use crate::error::Result;
use crate::transactional::{Access, Session, TableRecord};

pub async fn drop_table(sessions: &Sessions, id: &str) -> Result<Outline> {
    let mut session = sessions.open(Access::LongWrite).await?;
    let Some(record) = lock_table(&mut *session, &sessions.pipeline.name, id).await? else {
        return Ok(Outline::default());
    };
    session.lock(&locks::exclusive(locks::NAMES)).await?;
    let name = &record.table.name;
    let text = if session.lost_tables(vec![record.clone()]).await?.is_empty() {
        session.drop_table(&record).await?;
        format!("dropped table {name}")
    } else {
        format!("forgot table {name}, which someone had dropped or replaced")
    };
    forget_files(&mut *session, &record).await?;
    remove_record(&mut *session, &record).await?;
    tell_of_table(&mut *session, &sessions.pipeline, name, &text).await?;
    session.lock_sequence().await?;
    session.remove_changes(&record).await?;
    session.commit().await?;
    Ok(Outline { changes: vec![text], warnings: Vec::new() })
}

/// A file that has rows in other tables too keeps its entry, and is queued.
async fn forget_files(session: &mut dyn Session, record: &TableRecord) -> Result<()> {
    let (id, dataset) = (record.table.key.id(), &record.table.key.dataset);
    let mut query = if dataset.is_empty() {
        files_of(session, record).await?
    } else {
        FileQuery::of(Group::Dataset(dataset.clone()))
    };
    while let Some(page) = lock_page(session, &mut query).await? {
        let (mut shared, mut own) = (Vec::new(), Vec::new());
        for (file, mut entry) in page {
            let fed_tables = entry.contents.fed.len();
            entry.contents.fed.retain(|fed| fed.table != id);
            if entry.contents.fed.is_empty() {
                own.push(file);
            } else if entry.contents.fed.len() < fed_tables {
                entry.revision += 1;
                if entry.status == FileStatus::Loaded {
                    entry.status = FileStatus::Queued;
                }
                shared.push((file, entry));
            }
        }
        session.remove_entries(&Vec::from_iter(&own)).await?;
        session.update_entries(shared).await?;
    }
    Ok(())
}

/// Removes the rest of the ledger's part, once the pipeline has no table.
pub async fn drop_pipeline(sessions: &Sessions) -> Result<Outline> {
    let mut session = sessions.write().await?;
    session.lock(&locks::exclusive(locks::LEDGER)).await?;
    session.lock(&locks::exclusive(locks::NAMES)).await?;
    if session.tables(&TableQuery::All).await?.iter().any(|record| !record.is_dropped()) {
        return Err(Fault::moved("a load has made a table meanwhile")
            .with_remedy("stop or pause the pipeline first")
            .into());
    }
    let was_known = session.settings().await?.is_some();
    for record in session.tables(&TableQuery::All).await? {
        remove_record(&mut *session, &record).await?;
    }
    session.remove_pipeline(&[LAST_TABLE_REVISION]).await?;
    session.commit().await?;
    let text = format!("removed the pipeline {} from the ledger", sessions.pipeline.name);
    Ok(Outline { changes: Vec::from_iter(was_known.then_some(text)), warnings: Vec::new() })
}
