//! The commit protocol. `docs/architecture.md` numbers the rules that the comments cite.

mod load;
mod prepare;
mod removal;
mod reshape;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use blobsluice_config::{Pipeline, Resolver};
use blobsluice_model::digest::digest;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{
    Claimed, FileQuery, Lease, LeaseAction, LoadPart, Loader, MatchedFile, PendingFile, Plan, REJECTS,
    Reshaped, TableQuery, Tally,
};
use blobsluice_model::report::Journal;
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::{Fault, Result};
use futures::stream::BoxStream;
use tokio::sync::OnceCell;

use crate::keys::{KeyState, Keys};
use crate::sql::SqlStore;
use crate::store::{FORMAT, Session, Store, locked};

/// A wait for a lock is mentioned once it has lasted this long.
const LONG_WAIT: Duration = Duration::from_secs(30);

pub struct PipelineLoader {
    pipeline: Arc<Pipeline>,
    resolver: Resolver,
    keys: Arc<dyn Keys>,
    /// `None` in a single process, whose settings count as the newest when it starts.
    generation: Option<u64>,
    has_recorded_settings: AtomicBool,
    store: OnceCell<SqlStore>,
}

impl PipelineLoader {
    /// Does no I/O. The Destination's references are resolved on first use, and again if that failed.
    pub fn new(
        pipeline: Arc<Pipeline>,
        resolver: Resolver,
        keys: Arc<dyn Keys>,
        generation: Option<u64>,
    ) -> Self {
        Self {
            pipeline,
            resolver,
            keys,
            generation,
            has_recorded_settings: AtomicBool::new(false),
            store: OnceCell::new(),
        }
    }

    async fn store(&self) -> Result<&impl Store> {
        let connect = || async {
            Ok(SqlStore::new(crate::engine(&self.pipeline, &self.resolver)?, &self.pipeline.name))
        };
        self.store.get_or_try_init(connect).await
    }

    /// `None` while there is no ledger.
    async fn reader(&self) -> Result<Option<Box<dyn Session>>> {
        let mut session = self.store().await?.read().await?;
        match session.format().await? {
            Some(format) if format > FORMAT => Err(Fault::needs_person(
                format!("the ledger has format {format}, and this release knows formats up to {FORMAT}"),
                "upgrade blobsluice",
            )),
            format => Ok(format.map(|_| session)),
        }
    }

    /// Repeats `attempt` for as long as it finds a lock taken. The holder is either making progress, or is ended
    /// once it has stalled (rule 10).
    async fn patiently<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let mut since = Instant::now();
        loop {
            match attempt().await {
                Err(fault) if fault == locked() => {
                    if since.elapsed() > LONG_WAIT {
                        tracing::info!(
                            pipeline = self.pipeline.name,
                            "waiting for another transaction in the Destination"
                        );
                        since = Instant::now();
                    }
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                other => return other,
            }
        }
    }

    fn keys_of(&self, lease: &Lease) -> Vec<String> {
        let keyed = lease.writes.iter().filter(|write| !write.id.is_empty());
        keyed.map(|write| self.key(&write.file, &write.id)).collect()
    }

    fn key(&self, file: &FileId, write: &str) -> String {
        format!("blobsluice:{}:{}", self.pipeline.name, digest([&file.path, &file.version_id, write]))
    }

    async fn entries(&self, files: &[&FileId]) -> Result<Vec<LedgerEntry>> {
        match self.reader().await? {
            Some(mut ledger) => ledger.entries(files).await,
            None => Ok(vec![LedgerEntry::default(); files.len()]),
        }
    }
}

#[async_trait]
impl Loader for PipelineLoader {
    async fn prepare(&self) -> Result<()> {
        self.patiently(|| self.record_settings()).await?;
        self.has_recorded_settings.store(true, Ordering::Relaxed);
        self.patiently(|| self.forget_lost_tables()).await
    }

    async fn changed(&self, page: Vec<MatchedFile>, retry_failed: bool) -> Result<Vec<PendingFile>> {
        let entries = self.entries(&page.iter().map(|seen| &seen.file).collect::<Vec<_>>()).await?;
        let behind = page.iter().zip(&entries).enumerate();
        let behind = behind
            .filter(|(_, (seen, entry))| entry.is_behind(&seen.version, &seen.fingerprint, retry_failed));
        let mut changed: Vec<_> = behind
            .map(|(position, (seen, entry))| {
                // The revision tells a return to an earlier ETag from a repeat of its event (rule 4).
                let write = digest([
                    &seen.fingerprint,
                    &seen.version.etag,
                    &seen.version.labels,
                    &entry.revision.to_string(),
                ]);
                // A file that could not even be opened has no version in the ledger.
                let is_known = entry.failure.is_some()
                    && (entry.version.etag.is_empty() || entry.version.same_as(&seen.version));
                PendingFile {
                    position,
                    write,
                    status: if is_known { entry.status } else { FileStatus::Queued },
                }
            })
            .collect();
        // The ledger says that these writes are still to do, whatever a key says.
        let keys: Vec<_> = changed.iter().map(|it| self.key(&page[it.position].file, &it.write)).collect();
        for (change, state) in changed.iter_mut().zip(self.keys.undo(&keys).await) {
            if state == KeyState::Claimed {
                change.status = FileStatus::Loading;
            }
        }
        Ok(changed)
    }

    async fn claim(&self, lease: &Lease) -> Result<Vec<Claimed>> {
        let mut states = self.keys.claim(&self.keys_of(lease), &lease.holder).await.into_iter();
        let state = |id: &str| if id.is_empty() { None } else { states.next() };
        let states: Vec<_> =
            lease.writes.iter().map(|write| &*write.id).map(state).map(Option::unwrap_or_default).collect();
        let free = lease.writes.iter().zip(&states).filter(|(_, state)| **state == KeyState::Free);
        let free: Vec<_> = free.map(|(write, _)| &write.file).collect();
        let mut entries = if free.is_empty() { Vec::new() } else { self.entries(&free).await? }.into_iter();
        let answer = |state| match state {
            KeyState::Free => Claimed::Granted(entries.next().unwrap_or_default().into()),
            KeyState::Claimed => Claimed::Busy,
            KeyState::Done => Claimed::Done,
        };
        Ok(states.into_iter().map(answer).collect())
    }

    async fn hold(&self, lease: &Lease, hold: LeaseAction) {
        match hold {
            LeaseAction::Renew => drop(self.keys.claim(&self.keys_of(lease), &lease.holder).await),
            LeaseAction::Release => self.keys.release(&self.keys_of(lease), &lease.holder).await,
        }
    }

    async fn tables(&self, query: TableQuery) -> Result<Vec<Table>> {
        let Some(mut ledger) = self.reader().await? else { return Ok(Vec::new()) };
        let records = ledger.tables(&query).await?.into_iter();
        Ok(records.filter(|record| !record.mark.is_empty()).map(|record| record.table).collect())
    }

    async fn reshape(&self, needs: Needs) -> Result<Reshaped> {
        self.patiently(|| self.try_reshape(&needs)).await
    }

    async fn load(&self, plan: Plan, parts: BoxStream<'static, LoadPart>) -> Result<Vec<Tally>> {
        self.run_load(plan, parts).await
    }

    async fn files(&self, query: FileQuery) -> Result<Vec<(FileId, LedgerEntry)>> {
        let Some(mut ledger) = self.reader().await? else { return Ok(Vec::new()) };
        ledger.files(&query).await
    }

    async fn census(&self) -> Result<BTreeMap<FileStatus, u64>> {
        let Some(mut ledger) = self.reader().await? else { return Ok(BTreeMap::new()) };
        ledger.census().await
    }

    async fn tally(&self, table: &str) -> Result<Vec<Tally>> {
        let Some(mut session) = self.reader().await? else { return Ok(Vec::new()) };
        if table == REJECTS {
            return session.count_rejects().await;
        }
        let records = session.tables(&TableQuery::Ids(vec![table.to_owned()])).await?;
        match records.first() {
            Some(record) if session.lost(records.clone()).await?.is_empty() => {
                session.tally(&record.table).await
            }
            _ => Ok(Vec::new()),
        }
    }

    async fn holdings(&self, table: &str) -> Result<Vec<Tally>> {
        let Some(mut ledger) = self.reader().await? else { return Ok(Vec::new()) };
        ledger.holdings(table).await
    }

    async fn journal(&self, limit: u32, file: Option<String>) -> Result<Journal> {
        let Some(mut ledger) = self.reader().await? else { return Ok(Journal::default()) };
        ledger.journal(limit, file.as_deref()).await
    }

    async fn note(&self, text: &str) -> Result<()> {
        self.patiently(|| async {
            let mut session = self.store().await?.write().await?;
            session.note(None, text).await?;
            session.commit().await
        })
        .await
    }
}
