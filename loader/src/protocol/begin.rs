//! The start of a load: takes its locks, and compares the revisions that it was planned for with the ledger's.

use std::collections::BTreeMap;

use blobsluice_model::Fault;
use blobsluice_model::load::{Group, Plan, RowAction, TableQuery, WriteMode};
use blobsluice_model::table::Table;

use super::load::{Load, lock_and_check_files};
use super::marks::add_column;
use super::rebuild::{refuse_to_lose_old_versions, refuse_to_lose_user_values};
use super::sessions::Sessions;
use super::{locks, lost_tables};
use crate::error::Result;
use crate::transactional::{Access, LockMode, Locks, Session, TableRecord, TableState};

/// Takes every lock but those of the merges. No part of the load has been read yet, so this can simply try again.
pub async fn begin<'a>(sessions: &Sessions, plan: &'a Plan) -> Result<Load<'a>> {
    let marks = plan.files.iter().any(|planned| planned.change == RowAction::Mark);
    if marks && add_column(sessions, plan.tables.iter().map(|planned| planned.id.clone()).collect()).await? {
        return Err(Fault::moved("a table has changed").into());
    }
    match sessions.retry_while_locked(|| try_begin(sessions, plan)).await? {
        Some(load) => Ok(load),
        None => {
            lost_tables::record_all(sessions).await?;
            Err(Fault::moved("a table was dropped").into())
        }
    }
}

/// Returns `None` if one of the plan's tables is gone.
async fn try_begin<'a>(sessions: &Sessions, plan: &'a Plan) -> Result<Option<Load<'a>>> {
    let pipeline = &sessions.pipeline.name;
    let mut session = sessions.open(if plan.streams { Access::LongWrite } else { Access::Write }).await?;
    session.lock(&dataset_and_table_locks(pipeline, plan)).await?;
    let Some(tables) = check_tables(&mut *session, plan).await? else { return Ok(None) };
    let entries = lock_and_check_files(&mut *session, &plan.files).await?;
    check_guard(&mut *session, plan, &tables).await?;
    Load::start(sessions.pipeline.clone(), plan, session, tables, entries).await.map(Some)
}

fn dataset_and_table_locks(pipeline: &str, plan: &Plan) -> Locks {
    let mut wanted = Locks::new();
    let guarded = plan.guard.as_ref().and_then(|(group, _)| match group {
        Group::Dataset(id) => Some(locks::dataset(pipeline, id)),
        Group::Under(prefix) | Group::Folder(prefix) => Some(locks::folder(pipeline, prefix)),
        Group::Feeding(_) | Group::FeedingUnder { .. } => None,
    });
    wanted.extend(guarded.map(|name| (name, LockMode::Exclusive)));
    for planned in &plan.tables {
        let mode = match planned.treatment {
            WriteMode::Update | WriteMode::Compare => LockMode::Shared,
            WriteMode::Refill | WriteMode::Rebuild(_) => LockMode::Exclusive,
        };
        wanted.insert(locks::table(pipeline, &planned.id), mode);
    }
    wanted
}

/// Returns the plan's tables in order, with the columns that the batches will have, or `None` if one is gone.
async fn check_tables(session: &mut dyn Session, plan: &Plan) -> Result<Option<Vec<TableRecord>>> {
    let ids = plan.tables.iter().map(|planned| planned.id.clone()).collect();
    let stored = session.tables(&TableQuery::Ids(ids)).await?;
    let mut stored: BTreeMap<_, _> =
        stored.into_iter().map(|record| (record.table.key.id(), record)).collect();
    let mut tables = Vec::new();
    for planned in &plan.tables {
        // Rule 7: the batches were typed for this revision, and nothing further on checks their types.
        let record = stored.remove(&planned.id).filter(|record| record.table.revision == planned.revision);
        let mut record = record.ok_or_else(|| Fault::moved("a table has changed"))?;
        let state = session.inspect(&record).await?;
        if !state.is_ours() {
            return Ok(None);
        }
        if let WriteMode::Rebuild(wanted) = &planned.treatment {
            if !plan.force {
                if state == TableState::Ahead {
                    state.require_unchanged(&record.table.name)?;
                }
                // The commit checks users' values again. Checking now spares reading all the files first.
                refuse_to_lose_user_values(session, &record.table).await?;
                refuse_to_lose_old_versions(session, &record.table).await?;
            }
            let Table { name, revision, .. } = record.table;
            record.table = Table { name, revision: revision + 1, ..Table::clone(wanted) };
        } else {
            state.require_unchanged(&record.table.name)?;
        }
        tables.push(record);
    }
    Ok(Some(tables))
}

async fn check_guard(session: &mut dyn Session, plan: &Plan, tables: &[TableRecord]) -> Result<()> {
    let Some((group, sum)) = &plan.guard else { return Ok(()) };
    let mut has_moved = session.sum_of_revisions(group).await? != *sum;
    if let Group::FeedingUnder { table: id, prefix } = group
        && !prefix.is_empty()
    {
        let record = tables.iter().find(|record| record.table.key.id() == *id);
        let record = record.ok_or_else(|| Fault::moved("a table has changed"))?;
        has_moved |= session.has_rows_outside(&record.table, prefix).await?;
    }
    if has_moved { Err(Fault::moved("another file of the table has changed").into()) } else { Ok(()) }
}
