//! Makes and grows tables, one in each transaction and never inside a load (rule 9).

use blobsluice_config::{Pipeline, is_implied_name};
use blobsluice_model::Fault;
use blobsluice_model::load::{Reshaped, TableQuery};
use blobsluice_model::names::tagged;
use blobsluice_model::table::{Needs, Table};

use super::growth::grow;
use super::lost_tables::record_as_dropped;
use super::news::tell_of_table;
use super::sessions::Sessions;
use super::table_change::last_table_revision;
use super::{locks, unrecorded};
use crate::error::Result;
use crate::transactional::{Session, TableRecord, TableState};

const MAX_TABLES: u64 = 50_000;

pub async fn reshape(sessions: &Sessions, needs: &Needs) -> Result<Reshaped> {
    let attempt = || sessions.retry_while_locked(|| try_reshape(sessions, needs));
    let mut outcome = attempt().await?;
    // The name may be taken by a table of this pipeline that the ledger has forgotten.
    if matches!(outcome, Outcome::NameTaken(_)) && unrecorded::record_all(sessions).await? {
        outcome = attempt().await?;
    }
    match outcome {
        Outcome::Done(reshaped) => Ok(reshaped),
        Outcome::NameTaken(table) => Err(made_by_another(&table).into()),
    }
}

enum Outcome {
    Done(Reshaped),
    /// Something that the ledger has no record of has the name of this new table.
    NameTaken(Table),
}

async fn try_reshape(sessions: &Sessions, needs: &Needs) -> Result<Outcome> {
    let pipeline = &*sessions.pipeline;
    let id = needs.key.id();
    let query = TableQuery::Ids(vec![id.clone()]);
    // Several decoders often find the same need, and all but the first can be answered without a lock.
    if let Some(mut reader) = sessions.read().await?
        && let Some(record) = reader.tables(&query).await?.pop()
        && !record.is_dropped()
        && record.table.grown(needs)? == record.table
    {
        return Ok(Outcome::Done(Reshaped { table: record.table, warnings: Vec::new() }));
    }
    let mut session = sessions.write().await?;
    session.lock(&locks::exclusive(locks::table(&pipeline.name, &id))).await?;
    let outcome = match session.tables(&query).await?.pop() {
        None => create(&mut *session, pipeline, needs, None).await?,
        Some(record) if record.is_dropped() => {
            create(&mut *session, pipeline, needs, Some(record.table.revision)).await?
        }
        Some(record) => {
            let state = session.inspect(&record).await?;
            if !state.is_ours() {
                record_as_dropped(&mut *session, record).await?;
                session.commit().await?;
                return Err(Fault::moved("the table was dropped").into());
            }
            state.require_unchanged(&record.table.name)?;
            Outcome::Done(grow(&mut *session, pipeline, record, needs).await?)
        }
    };
    if matches!(outcome, Outcome::Done(_)) {
        session.commit().await?;
    }
    Ok(outcome)
}

/// `last_revision` is that of the dropped table that this one replaces, if there was one.
async fn create(
    session: &mut dyn Session,
    pipeline: &Pipeline,
    needs: &Needs,
    last_revision: Option<u64>,
) -> Result<Outcome> {
    let mut empty = Table::new(needs.key.clone(), needs.layout.clone());
    empty.revision = last_revision.unwrap_or(0).max(last_table_revision(session).await?) + 1;
    let mut table = empty.grown(needs)?;
    table.name = session.allowed_name(&table.name);
    table.capacity = session.capacity();

    session.lock(&locks::exclusive(locks::NAMES)).await?;
    if last_revision.is_none() && session.increment_table_count().await? > MAX_TABLES {
        let cause = format!("the pipeline has {MAX_TABLES} tables, which is the most that it may have");
        return Err(Fault::needs_person(cause, "let files share tables, with another `mapping`").into());
    }
    match session.table_named(&table.name).await? {
        None => {}
        Some(other) if other.pipeline == pipeline.name => {
            table.name.name = tagged(&table.name.name, &table.key.id())
        }
        Some(other) => {
            if session.inspect(&other).await?.is_ours() {
                return Err(owned_by(&table, &other.pipeline).into());
            }
            record_as_dropped(session, other).await?;
        }
    }
    let record = TableRecord::new(&pipeline.name, table);
    if session.inspect(&record).await? != TableState::Missing {
        return Ok(Outcome::NameTaken(record.table));
    }
    session.create_table(&record).await?;
    session.put_table(&record).await?;
    tell_of_table(session, pipeline, &record.table.name, &format!("made table {}", record.table.name))
        .await?;
    Ok(Outcome::Done(Reshaped { table: record.table, warnings: Vec::new() }))
}

pub fn made_by_another(table: &Table) -> Fault {
    name_taken(table, "was not made by this pipeline")
}

pub fn owned_by(table: &Table, pipeline: &str) -> Fault {
    let fault = name_taken(table, &format!("belongs to the pipeline `{pipeline}`"));
    if !is_implied_name(pipeline) {
        return fault;
    }
    fault.with_remedy(format!(
        "to take over from `sync --from`, keep its source and set `name: {pipeline}`, as `init` does; or give the rule \
         another `table` or `schema`"
    ))
}

fn name_taken(table: &Table, reason: &str) -> Fault {
    Fault::needs_person(
        format!("table {} {reason}, and is left alone", table.name),
        "give the rule another `table` or `schema`, or drop or rename that table",
    )
}
