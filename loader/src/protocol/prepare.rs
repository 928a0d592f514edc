//! Before a scan: the ledger, the pipeline's settings, and tables that someone dropped.

use std::sync::atomic::Ordering;

use blobsluice_model::load::TableQuery;
use blobsluice_model::{Fault, Result};

use super::PipelineLoader;
use crate::store::{Found, Lock, Session, Settings, Store, TableRecord};

pub fn older_settings() -> Fault {
    Fault::needs_person(
        "the Destination has newer settings for this pipeline than these",
        "stop or restart whatever runs the older ones; in a cluster, `apply` the pipeline again",
    )
}

/// The name of the lock that guards a table's shape.
pub fn shape_lock(pipeline: &str, table: &str) -> String {
    format!("table {pipeline} {table}")
}

impl PipelineLoader {
    /// Rule 5.
    pub(super) async fn record_settings(&self) -> Result<()> {
        let digest = self.pipeline.settings();
        let is_recorded =
            |stored: &Settings| stored.digest == digest && Some(stored.generation) >= self.generation;
        if let Some(mut ledger) = self.reader().await?
            && ledger.settings().await?.as_ref().is_some_and(is_recorded)
        {
            return Ok(());
        }
        let mut session = self.store().await?.write().await?;
        session.lock(&[("ledger".to_owned(), Lock::Exclusive)]).await?;
        if session.format().await?.is_none() {
            session.create_ledger().await?;
        }
        let generation = match (session.settings().await?, self.generation) {
            (Some(stored), _) if is_recorded(&stored) => return Ok(()),
            (None, given) => given.unwrap_or(1),
            (Some(stored), Some(given)) if given > stored.generation => given,
            (Some(stored), None) if !self.has_recorded_settings.load(Ordering::Relaxed) => {
                stored.generation + 1
            }
            (Some(_), _) => return Err(older_settings()),
        };
        session.put_settings(&Settings { generation, digest }).await?;
        session.commit().await
    }

    pub(super) async fn forget_lost_tables(&self) -> Result<()> {
        let Some(mut reader) = self.reader().await? else { return Ok(()) };
        let mut records = reader.tables(&TableQuery::All).await?;
        records.retain(|record| !record.mark.is_empty());
        let lost = reader.lost(records).await?;
        drop(reader);
        for record in lost {
            let id = record.table.key.id();
            let mut session = self.store().await?.write().await?;
            session.lock(&[(shape_lock(&record.pipeline, &id), Lock::Exclusive)]).await?;
            if session.tables(&TableQuery::Ids(vec![id])).await? == [record.clone()]
                && !matches!(session.find(&record).await?, Found::Ours(_))
            {
                forget(&mut *session, record).await?;
                session.commit().await?;
            }
        }
        Ok(())
    }
}

/// Notes that a table is gone, so that its files make and fill it again.
pub async fn forget(session: &mut dyn Session, mut record: TableRecord) -> Result<TableRecord> {
    let text = format!("table {} was dropped, so its files are loaded again", record.table.name);
    tracing::warn!(pipeline = record.pipeline, "{text}");
    record.mark.clear();
    record.table.revision += 1;
    session.put_table(&record).await?;
    session.requeue_files_of(&record).await?;
    session.note(Some(&record.table.name), &text).await?;
    Ok(record)
}
