//! The [`Loader`] of one pipeline, which hands each call to its part of the protocol.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{Pipeline, Resolver};
use blobsluice_model::Result;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{
    Claimed, FileQuery, Lease, LeaseAction, LoadPart, Loader, MatchedFile, PendingFile, Plan, REJECTS,
    Reshaped, TableQuery, Tally, WriteMode,
};
use blobsluice_model::report::{Audit, Journal};
use blobsluice_model::table::{Needs, Table};
use futures::stream::BoxStream;
use tokio::sync::OnceCell;

use super::audit::audit;
use super::begin::begin;
use super::claims::Claims;
use super::compare::compare;
use super::newest::NewestPipeline;
use super::parts::Parts;
use super::reshape::reshape;
use super::sessions::Sessions;
use super::settings::{SettingsRecorder, outdated};
use super::turns::Turns;
use super::{lost_tables, unrecorded};
use crate::keys::IdempotencyKeys;

pub struct PipelineLoader {
    sessions: Sessions,
    claims: Claims,
    settings: SettingsRecorder,
    newest: NewestPipeline,
    reshaping: Turns,
    searched_for_tables: OnceCell<()>,
}

impl PipelineLoader {
    /// Does no I/O. The Destination's references are resolved on first use, and again if that failed.
    ///
    /// `generation` is the one that the coordinator gave the pipeline's settings. It is `None` in a single process,
    /// whose settings count as the newest when it starts.
    pub fn new(
        pipeline: Arc<Pipeline>,
        resolver: Resolver,
        keys: Arc<dyn IdempotencyKeys>,
        generation: Option<u64>,
    ) -> Self {
        Self {
            claims: Claims::new(&pipeline.name, keys),
            reshaping: Turns::default(),
            searched_for_tables: OnceCell::new(),
            newest: NewestPipeline::new(pipeline.clone()),
            sessions: Sessions::new(pipeline, resolver),
            settings: SettingsRecorder::new(generation),
        }
    }

    /// Once `newest` has other settings, this loader only finishes the loads that those agree with.
    pub fn following(self, newest: NewestPipeline) -> Self {
        Self { newest, ..self }
    }

    fn require_newest(&self) -> Result<()> {
        if self.newest.get().settings() == self.sessions.pipeline.settings() {
            Ok(())
        } else {
            Err(outdated())
        }
    }
}

#[async_trait]
impl Loader for PipelineLoader {
    async fn prepare(&self) -> Result<()> {
        self.require_newest()?;
        self.settings.record(&self.sessions).await?;
        lost_tables::record_all(&self.sessions).await?;
        self.searched_for_tables
            .get_or_try_init(|| unrecorded::record_if_ledger_is_new(&self.sessions))
            .await?;
        Ok(self.sessions.destination().await?.keep_up().await?)
    }

    async fn probe(&self) -> Result<()> {
        Ok(self.sessions.probe().await?)
    }

    async fn changed(&self, page: Vec<MatchedFile>, retry_failed: bool) -> Result<Vec<PendingFile>> {
        Ok(self.claims.pending_files(&self.sessions, &page, retry_failed).await?)
    }

    async fn claim(&self, lease: &Lease) -> Result<Vec<Claimed>> {
        Ok(self.claims.claim(&self.sessions, lease).await?)
    }

    async fn hold(&self, lease: &Lease, action: LeaseAction) {
        match action {
            LeaseAction::Renew => self.claims.renew(lease).await,
            LeaseAction::Release => self.claims.release(lease).await,
        }
    }

    async fn tables(&self, query: TableQuery) -> Result<Vec<Table>> {
        let Some(mut session) = self.sessions.read().await? else { return Ok(Vec::new()) };
        let records = session.tables(&query).await?.into_iter();
        Ok(records.filter(|record| !record.is_dropped()).map(|record| record.table).collect())
    }

    async fn reshape(&self, needs: Needs) -> Result<Reshaped> {
        self.require_newest()?;
        // However many changes wait for one table's long load, only one of them uses a connection.
        let _turn = self.reshaping.take(needs.key.id()).await;
        Ok(reshape(&self.sessions, &needs).await?)
    }

    async fn load(&self, plan: Plan, stream: BoxStream<'static, LoadPart>) -> Result<Vec<Tally>> {
        let parts = Parts { stream, stall_timeout: self.sessions.pipeline.destination.stall_timeout };
        if plan.tables.iter().any(|planned| planned.treatment == WriteMode::Compare) {
            return Ok(compare(&self.sessions, &plan, parts).await?);
        }
        let completed = begin(&self.sessions, &plan).await?.finish(parts, &self.newest).await?;
        self.claims.finish(&completed).await;
        Ok(Vec::new())
    }

    async fn files(&self, query: FileQuery) -> Result<Vec<(FileId, LedgerEntry)>> {
        let Some(mut session) = self.sessions.read().await? else { return Ok(Vec::new()) };
        Ok(session.files(&query).await?)
    }

    async fn census(&self) -> Result<BTreeMap<FileStatus, u64>> {
        let Some(mut session) = self.sessions.read().await? else { return Ok(BTreeMap::new()) };
        Ok(session.count_by_status().await?)
    }

    async fn tally(&self, table: &str) -> Result<Vec<Tally>> {
        let Some(mut session) = self.sessions.read().await? else { return Ok(Vec::new()) };
        if table == REJECTS {
            return Ok(session.count_rejects().await?);
        }
        let Some(record) = session.tables(&TableQuery::Ids(vec![table.to_owned()])).await?.pop() else {
            return Ok(Vec::new());
        };
        let is_lost = !session.lost_tables(vec![record.clone()]).await?.is_empty();
        if is_lost {
            return Ok(Vec::new());
        }
        Ok(session.tally(&record.table).await?)
    }

    async fn holdings(&self, table: &str) -> Result<Vec<Tally>> {
        let Some(mut session) = self.sessions.read().await? else { return Ok(Vec::new()) };
        Ok(session.holdings(table).await?)
    }

    async fn audit(&self) -> Result<Audit> {
        Ok(audit(&self.sessions).await?)
    }

    async fn journal(&self, limit: u32, file: Option<String>) -> Result<Journal> {
        let Some(mut session) = self.sessions.read().await? else { return Ok(Journal::default()) };
        let history = session.history(limit).await?;
        let rejects = session.rejects(limit, file.as_deref()).await?;
        Ok(Journal { history, rejects })
    }

    async fn note(&self, text: &str) -> Result<()> {
        let add = || async {
            let mut session = self.sessions.write().await?;
            session.add_history(None, text).await?;
            session.commit().await
        };
        Ok(self.sessions.retry_while_locked(add).await?)
    }
}
