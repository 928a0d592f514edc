//! Finds what would stop loads, without making any.

use std::collections::BTreeMap;

use blobsluice_config::Pipeline;
use blobsluice_model::load::{FileQuery, Group, TableQuery, Vetting};
use blobsluice_model::report::counted;
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::{Class, Fault};

use super::growth::describe_changes;
use super::reshape::{made_by_another, owned_by};
use super::sessions::Sessions;
use super::settings::taken_over;
use crate::error::{Error, Result};
use crate::transactional::{Access, Session, TableRecord, TableState, TableUse};

pub async fn vet(sessions: &Sessions, all: &[Needs]) -> Result<Vetting> {
    let mut vetting = Vetting::default();
    match vet_into(sessions, all, &mut vetting).await {
        Err(Error::Fault(fault)) if fault.class == Class::NeedsPerson => vetting.faults.push(fault),
        result => result?,
    }
    Ok(vetting)
}

async fn vet_into(sessions: &Sessions, all: &[Needs], vetting: &mut Vetting) -> Result<()> {
    let pipeline = &sessions.pipeline;
    sessions.probe().await?;
    sessions.destination().await?.require_writable().await?;
    // Without the right to read the ledger, the rest would fail with a vaguer message.
    let mut faults = sessions.open(Access::Read).await?.obstacles(&[]).await?;
    let has_ledger = match sessions.read().await {
        Err(error) => return Err(faults.pop().map_or(error, Error::Fault)),
        Ok(reader) => reader.is_some(),
    };
    let mut uses = Vec::new();
    let mut reader = sessions.open(Access::Read).await?;
    if has_ledger && reader.settings().await?.is_some_and(|stored| pipeline.yields_to(&stored.digest)) {
        return Err(taken_over().into());
    }
    for needs in all {
        match plan_table(&mut *reader, pipeline, has_ledger, needs).await? {
            Ok((record, table_use, change)) => {
                vetting.changes.extend(change);
                uses.push((record, table_use));
            }
            Err(fault) => vetting.faults.push(fault),
        }
    }
    if has_ledger {
        vetting.faults.extend(conflicts_with_rules(&mut *reader, pipeline).await?);
    }
    let obstacles = reader.obstacles(&uses).await?;
    drop(reader);
    if !obstacles.is_empty() {
        vetting.faults.extend(obstacles);
        return Ok(());
    }
    for (record, table_use) in &uses {
        // A transaction of its own lets go of each table at once.
        let mut session = sessions.open(Access::Scratch).await?;
        let other = if has_ledger { session.table_named(&record.table.name).await? } else { None };
        let fault = match (session.inspect(record).await?, other) {
            (state, _) if *table_use != TableUse::Create => state.require_unchanged(&record.table.name).err(),
            (TableState::Missing, _) => None,
            // The new table would get a suffix.
            (_, Some(other)) if other.pipeline == pipeline.name && other.table.key != record.table.key => {
                None
            }
            (_, Some(other)) if other.pipeline != pipeline.name => {
                Some(owned_by(&record.table, &other.pipeline))
            }
            _ => Some(made_by_another(&record.table)),
        };
        vetting.faults.extend(fault);
    }
    Ok(())
}

/// What the next file would meet in the tables that exist, since there may be none to sample. A table that is named after
/// its files is found by those on the ledger's first page.
async fn conflicts_with_rules(session: &mut dyn Session, pipeline: &Pipeline) -> Result<Vec<Fault>> {
    let mut targets = pipeline.fixed_targets();
    for (file, entry) in session.files(&FileQuery::of(Group::Under(String::new()))).await? {
        targets.extend(
            entry
                .contents
                .fed
                .first()
                .into_iter()
                .flat_map(|fed| pipeline.targets_feeding(&file, &entry, &fed.table)),
        );
    }
    // A dataset's key comes from its files.
    targets.retain(|target| target.table.dataset.is_empty());
    let targets: BTreeMap<_, _> =
        targets.into_iter().map(|target| ((target.table.id(), target.rule), target)).collect();
    let mut records =
        session.tables(&TableQuery::Ids(targets.keys().map(|(id, _)| id.clone()).collect())).await?;
    let lost = session.lost_tables(records.clone()).await?;
    records.retain(|record| !lost.contains(record));
    let tables: BTreeMap<_, _> =
        records.into_iter().map(|record| (record.table.key.id(), record.table)).collect();
    let conflict = |((id, _), target): (&(String, usize), _)| {
        let table = tables.get(id)?;
        table.grown(&pipeline.declared_needs(target, table)).err()
    };
    Ok(targets.iter().filter_map(conflict).collect())
}

/// The table as it is or as it would be made, and a sentence if it would change. The inner fault is a load's.
async fn plan_table(
    session: &mut dyn Session,
    pipeline: &Pipeline,
    has_ledger: bool,
    needs: &Needs,
) -> Result<Result<(TableRecord, TableUse, Option<String>), Fault>> {
    let mut stored =
        if has_ledger { session.tables(&TableQuery::Ids(vec![needs.key.id()])).await?.pop() } else { None };
    if !session.lost_tables(Vec::from_iter(stored.clone())).await?.is_empty() {
        stored = None;
    }
    Ok(match stored {
        Some(record) => record.table.grown(needs).map(|grown| {
            if grown == record.table {
                return (record, TableUse::Write, None);
            }
            let change = format!(
                "table {} would change: {}",
                grown.name,
                describe_changes(&record.table, &grown).join(", ")
            );
            (record, TableUse::Alter, Some(change))
        }),
        None => Table::new(needs.key.clone(), needs.layout.clone()).grown(needs).map(|table| {
            let table = Table { name: session.allowed_name(&table.name), ..table };
            let change = format!(
                "table {} would be made, with {}",
                table.name,
                counted(table.columns.len() as u64, "column")
            );
            (TableRecord::new(&pipeline.name, table), TableUse::Create, Some(change))
        }),
    })
}
