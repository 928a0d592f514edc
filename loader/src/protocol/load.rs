//! A load that holds its locks: it takes out the old rows, writes the new, and commits them with the ledger.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use blobsluice_config::Pipeline;
use blobsluice_model::Fault;
use blobsluice_model::batch::{self, BATCH_BYTES, Batch};
use blobsluice_model::file::member_path;
use blobsluice_model::ledger::{LedgerEntry, Outcome};
use blobsluice_model::load::{LoadPart, Plan, PlannedFile, Rejects, RowAction, Write, WriteMode};

use super::changes::Changes;
use super::claims::completed_writes;
use super::marks::Marks;
use super::newest::NewestPipeline;
use super::news::FileNews;
use super::parts::{self, Parts, written_file};
use super::rebuild::rebuild;
use super::reloaded::{Reloaded, has_same_bytes};
use super::removal::Removal;
use super::{locks, moves, settings};
use crate::error::Result;
use crate::transactional::{FileRecord, LockMode, Locks, RejectRecord, Session, TableRecord};

/// Dropping a load rolls it back.
pub struct Load<'a> {
    pipeline: Arc<Pipeline>,
    plan: &'a Plan,
    session: Box<dyn Session>,
    /// The plan's tables in order, with the columns that the batches have.
    tables: Vec<TableRecord>,
    page: Page<'a>,
    unwritten_rejects: Vec<RejectRecord>,
    unwritten_reject_bytes: usize,
    /// By the table's position, for the keyed tables that the plan updates.
    reloaded: BTreeMap<usize, Reloaded>,
    /// No file of the finished pages has changed since it was last loaded.
    has_same_bytes: bool,
    /// For each of the plan's tables, in order.
    effects: Vec<(Marks, Changes)>,
    news: FileNews,
}

/// The files that parts are coming for. They are the plan's, until a part names the next page.
struct Page<'a> {
    files: Cow<'a, [PlannedFile]>,
    /// The files' entries in order, as they were before this load.
    entries: Vec<LedgerEntry>,
    /// For each file, how many rows and rejects have come.
    received: Vec<u64>,
}

impl<'a> Page<'a> {
    fn new(files: Cow<'a, [PlannedFile]>, entries: Vec<LedgerEntry>) -> Self {
        Self { received: vec![0; files.len()], files, entries }
    }
}

/// Rule 1: whatever a file's outcome will be, its entry must still be the one that was claimed.
pub async fn lock_and_check_files(
    session: &mut dyn Session,
    files: &[PlannedFile],
) -> Result<Vec<LedgerEntry>> {
    let ids: Vec<_> = files.iter().map(|planned| &planned.write.file).collect();
    let entries = session.lock_entries(&ids).await?;
    if files.iter().zip(&entries).any(|(planned, entry)| planned.revision != entry.revision) {
        return Err(Fault::moved("a file's ledger entry has changed").into());
    }
    Ok(entries)
}

impl<'a> Load<'a> {
    /// Readies the tables for the new rows. `session` holds the locks of the plan's tables and files.
    pub async fn start(
        pipeline: Arc<Pipeline>,
        plan: &'a Plan,
        session: Box<dyn Session>,
        tables: Vec<TableRecord>,
        entries: Vec<LedgerEntry>,
    ) -> Result<Self> {
        let mut load = Self {
            effects: tables.iter().map(|_| Default::default()).collect(),
            news: FileNews::new(&pipeline),
            pipeline,
            plan,
            session,
            tables,
            page: Page::new(Cow::Borrowed(&plan.files), entries),
            unwritten_rejects: Vec::new(),
            unwritten_reject_bytes: 0,
            reloaded: BTreeMap::new(),
            has_same_bytes: true,
        };
        load.clear_and_stage().await?;
        load.remove_old_rows().await?;
        Ok(load)
    }

    /// Writes parts until the decoder asks for the commit, and commits. Returns the writes of the last page that are
    /// now complete.
    pub async fn finish(mut self, mut parts: Parts, newest: &NewestPipeline) -> Result<Vec<Write>> {
        let outcomes = loop {
            match parts.next().await? {
                LoadPart::Rows(batch) => self.append(&batch).await?,
                LoadPart::Rejects(rejects) => self.reject(rejects).await?,
                LoadPart::Heartbeat => self.session.heartbeat().await?,
                LoadPart::NextPage { outcomes, files } => self.turn_page(outcomes, files).await?,
                LoadPart::Commit(outcomes) => break outcomes,
            }
        };
        let completed = completed_writes(&self.page.files, &outcomes);
        self.record_page(outcomes).await?;
        self.lock_merges().await?;
        self.finish_tables().await?;
        // Rule 5 comes last, so that a change of settings waits for a commit and not for a whole load.
        settings::require_current(&mut *self.session, self.plan, newest).await?;
        moves::require_same_paths(&mut *self.session, &self.pipeline, self.plan).await?;
        self.news.tell(&mut *self.session, &self.pipeline);
        self.session.commit().await?;
        Ok(completed)
    }

    async fn turn_page(&mut self, outcomes: Vec<Outcome>, files: Vec<PlannedFile>) -> Result<()> {
        self.record_page(outcomes).await?;
        let entries = lock_and_check_files(&mut *self.session, &files).await?;
        self.page = Page::new(Cow::Owned(files), entries);
        self.remove_old_rows().await
    }

    /// Writes the new entries of the page's files, and keeps only what the merges need to know of them.
    async fn record_page(&mut self, outcomes: Vec<Outcome>) -> Result<()> {
        if !outcomes.iter().map(records_sent).eq(self.page.received.iter().copied()) {
            let cause = "the rows that a loader received are not those that the decoder counted";
            return Err(Fault::bug(cause).into());
        }
        self.write_rejects().await?;
        let entries = std::mem::take(&mut self.page.entries);
        let mut records = Vec::new();
        for ((planned, entry), mut outcome) in self.page.files.iter().zip(entries).zip(outcomes) {
            self.has_same_bytes &= has_same_bytes(&entry, &outcome);
            let is_alerted = self.news.add(&planned.write.file.path, &entry, &outcome);
            if let (RowAction::Write(rows), Outcome::Loaded { contents, .. }) =
                (&planned.change, &mut outcome)
                && rows.appends
            {
                *contents = entry.contents.extended(std::mem::take(contents), rows.version.size);
            } else {
                for (position, reloaded) in &mut self.reloaded {
                    reloaded.add(&planned.write.file.path, &entry, &outcome, &self.plan.tables[*position].id);
                }
            }
            let mut next =
                entry.clone().after(outcome, &planned.fingerprint, planned.change == RowAction::Purge);
            next.contents.is_alerted = is_alerted;
            next.contents.is_marked |= planned.change == RowAction::Mark;
            for ((table, record), (marks, changes)) in
                self.plan.tables.iter().zip(&self.tables).zip(&mut self.effects)
            {
                marks.add(&table.id, &record.table, planned, &entry);
                changes.add(&table.id, &record.table, planned, &entry, &next);
            }
            records.push(FileRecord { file: &planned.write.file, dataset: &planned.dataset, entry: next });
        }
        self.session.put_entries(records).await
    }

    async fn clear_and_stage(&mut self) -> Result<()> {
        for (position, (planned, record)) in self.plan.tables.iter().zip(&self.tables).enumerate() {
            let table = &record.table;
            if planned.treatment == WriteMode::Update && table.is_keyed() {
                self.reloaded.insert(position, Reloaded::default());
            }
            if planned.treatment == WriteMode::Refill {
                self.session.clear(table).await?;
            }
            if table.is_keyed() || matches!(planned.treatment, WriteMode::Rebuild(_)) {
                self.session.start_staging(table).await?;
            }
        }
        Ok(())
    }

    async fn remove_old_rows(&mut self) -> Result<()> {
        let mut updated_tables = BTreeMap::new();
        for (planned, record) in self.plan.tables.iter().zip(&self.tables) {
            if planned.treatment == WriteMode::Update {
                updated_tables.insert(planned.id.clone(), &record.table);
            }
        }
        let mut removal = Removal::default();
        for (planned, entry) in self.page.files.iter().zip(&self.page.entries) {
            removal.add(planned, entry, &updated_tables);
        }
        for (id, selections) in removal.rows {
            self.session.remove_rows(updated_tables[&id], &Vec::from_iter(selections)).await?;
        }
        self.session.remove_rejects(&removal.rejects).await
    }

    async fn append(&mut self, batch: &Batch) -> Result<()> {
        parts::append(&mut *self.session, &self.tables, &self.page.files, batch).await?;
        self.page.received[batch.file as usize] += batch::row_count(batch) as u64;
        Ok(())
    }

    async fn reject(&mut self, rejects: Rejects) -> Result<()> {
        let (planned, new_rows) = written_file(&self.page.files, rejects.file)?;
        let file = &planned.write.file;
        self.page.received[rejects.file as usize] += rejects.rows.len() as u64;
        for row in rejects.rows {
            self.unwritten_reject_bytes += size_of::<RejectRecord>() + row.raw.len();
            self.unwritten_rejects.push(RejectRecord {
                file_key: file.key(),
                file: member_path(&file.path, &rejects.member),
                row_version: new_rows.row_version.clone(),
                row,
            });
        }
        if self.unwritten_reject_bytes >= BATCH_BYTES {
            self.write_rejects().await?;
        }
        Ok(())
    }

    async fn write_rejects(&mut self) -> Result<()> {
        self.unwritten_reject_bytes = 0;
        self.session.add_rejects(std::mem::take(&mut self.unwritten_rejects)).await
    }

    /// Rule 8: these locks come last, so loads into a keyed table stage their rows side by side. Nothing that was
    /// read before them is used by a merge.
    async fn lock_merges(&mut self) -> Result<()> {
        let keyed = self.tables.iter().filter(|record| record.table.is_keyed());
        let merges = keyed.map(|record| locks::merge(&record.pipeline, &record.table.key.id()));
        let wanted: Locks = merges.map(|name| (name, LockMode::Exclusive)).collect();
        // Each attempt waits in the Destination, and the holder either merges or is ended as stalled (rule 10).
        while !self.session.try_lock(&wanted).await? {
            tracing::debug!("waiting for another load's merge");
        }
        Ok(())
    }

    /// Marks and merges rows, and notes whose have changed.
    async fn finish_tables(&mut self) -> Result<()> {
        for (position, (marks, changes)) in std::mem::take(&mut self.effects).into_iter().enumerate() {
            let (mode, record, session) =
                (&self.plan.tables[position].treatment, &self.tables[position], &mut *self.session);
            let table = &record.table;
            if *mode == WriteMode::Update {
                marks.write(session, table).await?;
            }
            let mut merged = Vec::new();
            match mode {
                WriteMode::Rebuild(_) => {
                    rebuild(session, &self.pipeline, record, self.plan.force, self.has_same_bytes).await?
                }
                WriteMode::Refill if table.is_keyed() => merged = session.merge(table).await?,
                WriteMode::Update if table.is_keyed() => {
                    let reloaded = self.reloaded.remove(&position).unwrap_or_default();
                    // A dataset's files delete keys by their own means, and are replayed when they read differently.
                    if !reloaded.unchanged.is_empty() && table.key.dataset.is_empty() {
                        session.remove_misread_keys(table, &reloaded.unchanged).await?;
                    }
                    merged = session.merge(table).await?;
                    if !reloaded.all.is_empty() {
                        session.recount_holdings(table, &reloaded.all).await?;
                    }
                }
                WriteMode::Refill | WriteMode::Update | WriteMode::Compare => {}
            }
            changes.note(session, record, mode, merged).await?;
        }
        Ok(())
    }
}

/// How many rows and rejects the decoder says that it sent for a file.
fn records_sent(outcome: &Outcome) -> u64 {
    match outcome {
        Outcome::Loaded { contents, .. } => contents.rows_loaded() + contents.rows_rejected,
        _ => 0,
    }
}
