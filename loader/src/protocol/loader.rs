//! The [`Loader`] of one pipeline, which hands each call to its part of the protocol.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{Pipeline, Resolver};
use blobsluice_model::alert::Alert;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{
    Claimed, FileQuery, Lease, LeaseAction, LoadPart, Loader, MatchedFile, Outline, PendingFile, Plan,
    PropertySwap, REJECTS, Reshaped, TableQuery, Tally, Vetting, WriteMode,
};
use blobsluice_model::report::{Audit, Journal, RejectQuery, RejectReport};
use blobsluice_model::sources::FileMove;
use blobsluice_model::table::{Needs, Table, TableName};
use blobsluice_model::{Fault, Result};
use futures::stream::BoxStream;
use tokio::sync::OnceCell;

use super::audit::audit;
use super::backfill::backfill;
use super::begin::begin;
use super::claims::Claims;
use super::compare::compare;
use super::drop::{drop_pipeline, drop_table};
use super::moves::move_files;
use super::newest::NewestPipeline;
use super::parts::Parts;
use super::rename::rename;
use super::reshape::reshape;
use super::retype::{NewConverter, retype};
use super::sessions::Sessions;
use super::settings::{SettingsRecorder, outdated};
use super::turns::Turns;
use super::vet::vet;
use super::{lost_tables, marks, properties, unrecorded};
use crate::keys::IdempotencyKeys;

pub struct PipelineLoader {
    sessions: Sessions,
    claims: Claims,
    settings: SettingsRecorder,
    newest: NewestPipeline,
    reshaping: Turns,
    searched_for_tables: OnceCell<()>,
    new_converter: Option<NewConverter>,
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
            new_converter: None,
            newest: NewestPipeline::new(pipeline.clone()),
            sessions: Sessions::new(pipeline, resolver),
            settings: SettingsRecorder::new(generation),
        }
    }

    /// Once `newest` has other settings, this loader only finishes the loads that those agree with.
    pub fn following(self, newest: NewestPipeline) -> Self {
        Self { newest, ..self }
    }

    /// Lets it retype tables, which needs a decoder's knowledge of spellings.
    pub fn converting_with(self, new_converter: NewConverter) -> Self {
        Self { new_converter: Some(new_converter), ..self }
    }

    async fn delete_leftovers(&self) -> Result<()> {
        let destination = self.sessions.destination().await?;
        Ok(self.sessions.retry_while_locked(|| destination.delete_leftovers()).await?)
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
        self.delete_leftovers().await?;
        lost_tables::record_all(&self.sessions).await?;
        backfill(&self.sessions).await?;
        let pipeline = &self.sessions.pipeline;
        let marked = pipeline.rules_by_table().into_iter().filter(|(_, rule)| pipeline.marks_rows(*rule));
        marks::add_column(&self.sessions, marked.map(|(id, _)| id).collect()).await?;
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
        let rejects = session.rejects(&RejectQuery { file, limit, ..RejectQuery::default() }).await?;
        Ok(Journal { history, rejects })
    }

    async fn rejects(&self, query: RejectQuery) -> Result<Vec<RejectReport>> {
        let Some(mut session) = self.sessions.read().await? else { return Ok(Vec::new()) };
        Ok(session.rejects(&query).await?)
    }

    async fn note(&self, text: &str) -> Result<()> {
        let add = || async {
            let mut session = self.sessions.write().await?;
            session.add_history(None, text).await?;
            session.commit().await
        };
        Ok(self.sessions.retry_while_locked(add).await?)
    }

    async fn vet(&self, needs: Vec<Needs>) -> Result<Vetting> {
        Ok(vet(&self.sessions, &needs).await?)
    }

    async fn retype(&self, table: &str) -> Result<Outline> {
        self.require_newest()?;
        let new_converter =
            self.new_converter.ok_or_else(|| Fault::bug("this loader was given no converter"))?;
        Ok(self.sessions.retry_while_locked(|| retype(&self.sessions, table, new_converter)).await?)
    }

    async fn rename_table(&self, table: &str, to: TableName) -> Result<Outline> {
        self.require_newest()?;
        let outline = self.sessions.retry_while_locked(|| rename(&self.sessions, table, &to)).await?;
        self.delete_leftovers().await.map(|()| outline)
    }

    async fn move_files(&self, file_move: FileMove, swap: PropertySwap) -> Result<Outline> {
        self.require_newest()?;
        Ok(self
            .sessions
            .retry_while_locked(|| move_files(&self.sessions, &self.settings, &file_move, &swap))
            .await?)
    }

    async fn drop_table(&self, table: Option<String>) -> Result<Outline> {
        if self.sessions.read().await?.is_none() {
            return Ok(Outline::default());
        }
        let Some(table) = table else {
            self.delete_leftovers().await?;
            return Ok(self.sessions.retry_while_locked(|| drop_pipeline(&self.sessions)).await?);
        };
        let outline = self.sessions.retry_while_locked(|| drop_table(&self.sessions, &table)).await?;
        self.delete_leftovers().await.map(|()| outline)
    }

    async fn property(&self, name: &str) -> Result<Option<String>> {
        let Some(mut session) = self.sessions.read_migrated().await? else { return Ok(None) };
        Ok(session.property(name).await?)
    }

    async fn swap_property(&self, swap: PropertySwap) -> Result<bool> {
        let attempt = || async {
            let mut session = self.sessions.write().await?;
            let is_swapped = properties::swap(&mut *session, &self.sessions.pipeline.name, &swap).await?;
            session.commit().await.map(|()| is_swapped)
        };
        Ok(self.sessions.retry_while_locked(attempt).await?)
    }

    async fn alerts(&self, after: u64) -> Result<Vec<(u64, Alert)>> {
        let Some(mut session) = self.sessions.read_migrated().await? else { return Ok(Vec::new()) };
        Ok(session.alerts(after).await?)
    }

    async fn remove_alerts(&self, last: u64) -> Result<()> {
        let remove = || async {
            let mut session = self.sessions.write().await?;
            session.remove_alerts(last).await?;
            session.commit().await
        };
        Ok(self.sessions.retry_while_locked(remove).await?)
    }
}
