//! A load that only compares. Its rows are staged with no lock on any table or on the ledger, and it reads the tables
//! only once the last row has come.

use std::collections::BTreeMap;

use blobsluice_model::Fault;
use blobsluice_model::load::{LoadPart, Plan, TableQuery, Tally};
use blobsluice_model::table::Table;

use super::parts::{self, Parts};
use super::sessions::Sessions;
use crate::error::Result;
use crate::transactional::{Access, Session, TableRecord};

/// Counts the rows that the tables do not hold as they were sent.
pub async fn compare(sessions: &Sessions, plan: &Plan, mut parts: Parts) -> Result<Vec<Tally>> {
    let tables = planned_tables(sessions, plan).await?;
    let mut session = sessions.open(Access::Scratch).await?;
    for record in &tables {
        session.start_staging(&record.table).await?;
    }
    loop {
        match parts.next().await? {
            LoadPart::Rows(batch) => parts::append(&mut *session, &tables, &plan.files, &batch).await?,
            // The decoder compares the number of rejects with the ledger's itself.
            LoadPart::Rejects(_) | LoadPart::Heartbeat => session.heartbeat().await?,
            LoadPart::NextPage { .. } => return Err(Fault::bug("a comparison came in pages").into()),
            LoadPart::Commit(_) => break,
        }
    }
    let mut mismatches = Vec::new();
    for record in &tables {
        mismatches.extend(mismatches_in(&mut *session, record).await?);
    }
    Ok(mismatches)
}

/// The plan's tables in order. They are read in a session of their own, since a transaction keeps what it has read
/// from being altered.
async fn planned_tables(sessions: &Sessions, plan: &Plan) -> Result<Vec<TableRecord>> {
    let mut reader = sessions.read().await?.ok_or_else(moved)?;
    let ids = plan.tables.iter().map(|planned| planned.id.clone()).collect();
    let stored = reader.tables(&TableQuery::Ids(ids)).await?.into_iter();
    let mut stored: BTreeMap<_, _> = stored.map(|record| (record.table.key.id(), record)).collect();
    let mut tables = Vec::new();
    for planned in &plan.tables {
        // Rule 7: the batches were typed for this revision.
        let record = stored.remove(&planned.id).filter(|record| record.table.revision == planned.revision);
        tables.push(record.ok_or_else(moved)?);
    }
    Ok(tables)
}

async fn mismatches_in(session: &mut dyn Session, staged: &TableRecord) -> Result<Vec<Tally>> {
    // From here on the columns stay as they are, so the record that is read next is true of them.
    let state = session.inspect(staged).await?;
    let now = session.tables(&TableQuery::Ids(vec![staged.table.key.id()])).await?.pop();
    if !now.is_some_and(|now| now.marker == staged.marker && only_gained_columns(&staged.table, &now.table)) {
        return Err(moved().into());
    }
    state.require_unchanged(&staged.table.name)?;
    // An audit tells of every file that had rows in a table that is gone.
    if state.is_ours() { session.mismatches(&staged.table).await } else { Ok(Vec::new()) }
}

/// Whether rows that were typed for `before` can still be compared with those of `now`.
fn only_gained_columns(before: &Table, now: &Table) -> bool {
    now.layout == before.layout && now.columns.starts_with(&before.columns)
}

fn moved() -> Fault {
    Fault::moved("a table has changed")
}
