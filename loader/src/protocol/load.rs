//! One load: lock, compare revisions, take out the old rows, write the new, and commit with the ledger.

use std::collections::BTreeMap;

use blobsluice_model::batch::{self, BATCH_BYTES, Batch};
use blobsluice_model::file::member_path;
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{
    Group, LoadPart, NewRows, Plan, PlannedFile, Rejects, RowAction, TableQuery, Tally, WriteMode,
};
use blobsluice_model::table::Table;
use blobsluice_model::{Fault, Result};
use futures::StreamExt;
use futures::stream::BoxStream;

use super::PipelineLoader;
use super::prepare::{older_settings, shape_lock};
use super::removal::Removal;
use super::reshape::tampered;
use crate::store::{FileRecord, Found, Lock, RejectRecord, Session, Store, TableRecord};

struct Load<'a> {
    plan: &'a Plan,
    session: Box<dyn Session>,
    /// In the plan's order, with the columns that the batches have.
    tables: Vec<TableRecord>,
    entries: Vec<LedgerEntry>,
    rejects: Vec<RejectRecord>,
    reject_bytes: usize,
    /// For each file, the rows and rejects that have come.
    received: Vec<u64>,
}

impl PipelineLoader {
    pub(super) async fn run_load(
        &self,
        plan: Plan,
        mut parts: BoxStream<'static, LoadPart>,
    ) -> Result<Vec<Tally>> {
        let mut load = match self.patiently(|| self.begin(&plan)).await? {
            Some(load) => load,
            None => {
                self.patiently(|| self.forget_lost_tables()).await?;
                return Err(Fault::moved("a table was dropped"));
            }
        };
        let deadline = self.pipeline.destination.stall_timeout;
        let outcomes = loop {
            match tokio::time::timeout(deadline, parts.next()).await {
                Ok(Some(LoadPart::Rows(batch))) => load.append(&batch).await?,
                Ok(Some(LoadPart::Rejects(rejects))) => load.reject(rejects).await?,
                Ok(Some(LoadPart::Heartbeat)) => load.session.pulse().await?,
                Ok(Some(LoadPart::Commit(outcomes))) => break outcomes,
                Ok(None) => return Err(Fault::passing("the decoder gave the load up")),
                Err(_) => return Err(Fault::passing("the decoder fell silent")),
            }
        };
        if load.compares() {
            return load.mismatches().await;
        }
        // Work that was held back or failed must be tried again when its event comes again.
        let done = plan.files.iter().zip(&outcomes).filter(|(planned, outcome)| {
            !planned.write.id.is_empty()
                && matches!(outcome, Outcome::Loaded { .. } | Outcome::Unchanged { .. } | Outcome::Absent)
        });
        let done: Vec<_> =
            done.map(|(planned, _)| self.key(&planned.write.file, &planned.write.id)).collect();
        load.commit(outcomes).await?;
        self.keys.finish(&done).await;
        Ok(Vec::new())
    }

    /// Does all that can wait for a lock before the first part is taken. `None` if a table is gone.
    async fn begin<'a>(&self, plan: &'a Plan) -> Result<Option<Load<'a>>> {
        let mut session = self.store().await?.write().await?;
        let pipeline = &self.pipeline.name;
        // Rule 8: everyone locks a dataset, then tables in the order of their ids, then files in that of their keys.
        let mut locks = BTreeMap::new();
        if let Some((Group::Dataset(id), _)) = &plan.guard {
            locks.insert(format!("dataset {pipeline} {id}"), Lock::Exclusive);
        }
        for planned in &plan.tables {
            let is_shared = matches!(planned.treatment, WriteMode::Update | WriteMode::Compare);
            locks.insert(
                shape_lock(pipeline, &planned.id),
                if is_shared { Lock::Shared } else { Lock::Exclusive },
            );
        }
        session.lock(&Vec::from_iter(locks)).await?;

        let stored =
            session.tables(&TableQuery::Ids(plan.tables.iter().map(|it| it.id.clone()).collect())).await?;
        let mut stored: BTreeMap<_, _> =
            stored.into_iter().map(|record| (record.table.key.id(), record)).collect();
        let mut tables = Vec::new();
        for planned in &plan.tables {
            // Rule 7: the batches were typed for this revision, and nothing further on checks their types.
            let record =
                stored.remove(&planned.id).filter(|record| record.table.revision == planned.revision);
            let record = record.ok_or_else(|| Fault::moved("a table has changed"))?;
            tables.push(match (session.find(&record).await?, &planned.treatment) {
                (Found::Nothing | Found::Foreign, _) => return Ok(None),
                (Found::Ours(_), WriteMode::Rebuild(table)) => {
                    // The commit asks again. Asking now spares reading all the files first.
                    if !plan.force {
                        refuse_if_users_would_lose_values(&mut *session, &record).await?;
                    }
                    let mut rebuilt = TableRecord { table: (**table).clone(), ..record.clone() };
                    (rebuilt.table.name, rebuilt.table.revision) =
                        (record.table.name, record.table.revision + 1);
                    rebuilt
                }
                (Found::Ours(Some(change)), _) => return Err(tampered(&record.table, &change)),
                (Found::Ours(None), _) => record,
            });
        }
        let keyed = tables.iter().filter(|record| record.table.is_keyed());
        let turns =
            keyed.map(|record| (format!("turn {pipeline} {}", record.table.key.id()), Lock::Exclusive));
        session.lock(&Vec::from_iter(turns.collect::<BTreeMap<_, _>>())).await?;

        // Rule 1: every outcome compares and sets.
        let entries =
            session.lock_entries(&plan.files.iter().map(|it| &it.write.file).collect::<Vec<_>>()).await?;
        if plan.files.iter().zip(&entries).any(|(planned, entry)| planned.revision != entry.revision) {
            return Err(Fault::moved("a file's ledger entry has changed"));
        }
        if let Some((group, sum)) = &plan.guard
            && session.sum_of_revisions(group).await? != *sum
        {
            return Err(Fault::moved("another file of the table has changed"));
        }
        let received = vec![0; plan.files.len()];
        let mut load =
            Load { plan, session, tables, entries, rejects: Vec::new(), reject_bytes: 0, received };
        load.make_room().await?;
        Ok(Some(load))
    }
}

impl Load<'_> {
    fn compares(&self) -> bool {
        self.plan.tables.iter().any(|planned| planned.treatment == WriteMode::Compare)
    }

    async fn make_room(&mut self) -> Result<()> {
        let mut staying = BTreeMap::new();
        for (planned, TableRecord { table, .. }) in self.plan.tables.iter().zip(&self.tables) {
            match planned.treatment {
                WriteMode::Update => drop(staying.insert(planned.id.clone(), table)),
                WriteMode::Refill => self.session.clear(table).await?,
                WriteMode::Rebuild(_) | WriteMode::Compare => {}
            }
            if table.is_keyed() || matches!(planned.treatment, WriteMode::Rebuild(_) | WriteMode::Compare) {
                self.session.stage(table).await?;
            }
        }
        if self.compares() {
            return Ok(());
        }
        let mut removal = Removal::default();
        self.plan
            .files
            .iter()
            .zip(&self.entries)
            .for_each(|(planned, entry)| removal.add(planned, entry, &staying));
        for (id, rows) in removal.rows {
            self.session.remove_rows(staying[&id], &Vec::from_iter(rows)).await?;
        }
        self.session.remove_rejects(&removal.rejects).await
    }

    async fn append(&mut self, batch: &Batch) -> Result<()> {
        let (planned, rows) = writing(self.plan, batch.file)?;
        let record = self
            .tables
            .get(batch.table as usize)
            .ok_or_else(|| Fault::bug("a batch names no planned table"))?;
        self.received[batch.file as usize] += batch::row_count(batch) as u64;
        self.session
            .append(&record.table, &member_path(&planned.write.file.path, &batch.member), rows, batch)
            .await
    }

    async fn reject(&mut self, rejects: Rejects) -> Result<()> {
        let (PlannedFile { write, .. }, new) = writing(self.plan, rejects.file)?;
        self.received[rejects.file as usize] += rejects.rows.len() as u64;
        for row in rejects.rows {
            self.reject_bytes += size_of::<RejectRecord>() + row.raw.len();
            let file = member_path(&write.file.path, &rejects.member);
            self.rejects.push(RejectRecord {
                key: write.file.key(),
                file,
                row_version: new.row_version.clone(),
                row,
            });
        }
        if self.reject_bytes >= BATCH_BYTES {
            self.reject_bytes = 0;
            self.session.add_rejects(std::mem::take(&mut self.rejects)).await?;
        }
        Ok(())
    }

    async fn mismatches(mut self) -> Result<Vec<Tally>> {
        let mut found = Vec::new();
        for record in &self.tables {
            found.extend(self.session.mismatches(&record.table).await?);
        }
        Ok(found)
    }

    async fn commit(mut self, outcomes: Vec<Outcome>) -> Result<()> {
        let sent = outcomes.iter().map(|outcome| match outcome {
            Outcome::Loaded { contents, .. } => contents.rows_loaded() + contents.rows_rejected,
            _ => 0,
        });
        if !sent.eq(self.received) {
            return Err(Fault::bug("the rows that a loader received are not those that the decoder counted"));
        }
        self.session.add_rejects(self.rejects).await?;
        for (planned, record) in self.plan.tables.iter().zip(&self.tables) {
            let rebuilds = matches!(planned.treatment, WriteMode::Rebuild(_));
            let mut keys_to_keep = 0;
            if rebuilds {
                let stored = self.session.tables(&TableQuery::Ids(vec![planned.id.clone()])).await?.pop();
                let stored = stored.ok_or_else(|| Fault::bug("a locked table has left the ledger"))?;
                if !self.plan.force {
                    refuse_if_users_would_lose_values(&mut *self.session, &stored).await?;
                    keys_to_keep = lasting_keys(&mut *self.session, &record.table).await?;
                }
                self.session.recast(&stored.table, record).await?;
                self.session.put_table(record).await?;
                self.session
                    .note(Some(&record.table.name), &format!("rebuilt table {}", record.table.name))
                    .await?;
            }
            if rebuilds || record.table.is_keyed() {
                self.session.merge(&record.table).await?;
            }
            if record.table.is_keyed() && planned.treatment == WriteMode::Update {
                let files = reloaded(self.plan, &self.entries, &outcomes, &planned.id);
                if !files.is_empty() {
                    self.session.recount(&record.table, &files).await?;
                }
            }
            if keys_to_keep > 0 && lasting_keys(&mut *self.session, &record.table).await? < keys_to_keep {
                return Err(Fault::needs_person(
                    format!(
                        "rebuilding {} would drop keys that only earlier versions of its files held",
                        record.table.name
                    ),
                    "add `--force` to drop them",
                ));
            }
        }
        let records =
            self.plan.files.iter().zip(self.entries).zip(outcomes).map(|((planned, entry), outcome)| {
                let entry = entry.after(outcome, &planned.fingerprint, planned.change == RowAction::Purge);
                FileRecord { file: &planned.write.file, dataset: &planned.dataset, entry }
            });
        self.session.put_entries(records.collect()).await?;
        // Rule 5 comes last, so that a change of settings waits for a commit and not for a whole load.
        match self.session.settings().await? {
            Some(stored) if stored.digest == self.plan.settings => self.session.commit().await,
            _ => Err(older_settings()),
        }
    }
}

/// The values of `__file` whose rows this load writes to a table once more: for a resync, or from the same bytes.
fn reloaded(plan: &Plan, entries: &[LedgerEntry], outcomes: &[Outcome], table: &str) -> Vec<String> {
    let mut files = Vec::new();
    for ((planned, entry), outcome) in plan.files.iter().zip(entries).zip(outcomes) {
        if let Outcome::Loaded { contents, .. } = outcome
            && (entry.status == FileStatus::Queued || entry.contents.hash == contents.hash)
        {
            let fed = entry.contents.fed.iter().filter(|fed| fed.table == table);
            files.extend(fed.map(|fed| member_path(&planned.write.file.path, &fed.member)));
        }
    }
    files
}

async fn refuse_if_users_would_lose_values(session: &mut dyn Session, record: &TableRecord) -> Result<()> {
    let filled = session.filled_user_columns(record).await?;
    if filled.is_empty() {
        return Ok(());
    }
    Err(Fault::needs_person(
        format!(
            "rebuilding {} would lose the values in columns that no file has: {}",
            record.table.name,
            filled.join(", ")
        ),
        "copy the values elsewhere, and add `--force`, which keeps those columns and empties them",
    ))
}

/// How many keys the stored table holds, if they outlive their files and its key is that of `table`.
async fn lasting_keys(session: &mut dyn Session, table: &Table) -> Result<u64> {
    let stored = session.tables(&TableQuery::Ids(vec![table.key.id()])).await?;
    if table.key.dataset.is_empty() && stored.iter().all(|it| it.table.layout.key == table.layout.key) {
        return Ok(session.holdings(&table.key.id()).await?.iter().map(|it| it.rows).sum());
    }
    Ok(0)
}

fn writing(plan: &Plan, place: u32) -> Result<(&PlannedFile, &NewRows)> {
    match plan.files.get(place as usize) {
        Some(planned @ PlannedFile { change: RowAction::Write(rows), .. }) => Ok((planned, rows)),
        _ => Err(Fault::bug("rows came for a file that the plan does not write")),
    }
}
