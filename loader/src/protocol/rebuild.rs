//! Rebuilds a table at the end of a load, and refuses to lose what no file could bring back.

use blobsluice_config::Pipeline;
use blobsluice_model::Fault;
use blobsluice_model::load::TableQuery;
use blobsluice_model::table::Table;

use super::expected::{Expected, possible_owners};
use super::news::tell_of_table;
use crate::error::Result;
use crate::transactional::{Session, TableRecord};

/// Gives the table the columns of `rebuilt`, and the staged rows in place of its own. Without `force`, it fails if
/// that would lose users' values, or keys that no file has any more.
/// `has_same_bytes` says that no file has changed since it was last loaded.
pub async fn rebuild(
    session: &mut dyn Session,
    pipeline: &Pipeline,
    rebuilt: &TableRecord,
    force: bool,
    has_same_bytes: bool,
) -> Result<()> {
    let table = &rebuilt.table;
    let stored = session.tables(&TableQuery::Ids(vec![table.key.id()])).await?.pop();
    let stored = stored.ok_or_else(|| Fault::bug("a locked table has left the ledger"))?;
    let mut keys_to_keep = 0;
    if !force {
        refuse_to_lose_user_values(session, &stored.table).await?;
        // If every row came from a version that was just read, a key that goes was only misread.
        if stored.table.is_keyed()
            && (!has_same_bytes || session.has_unstaged_versions(&stored.table).await?)
        {
            keys_to_keep = count_lasting_keys(session, table).await?;
        }
    }
    session.rebuild_table(&stored.table, rebuilt).await?;
    session.put_table(rebuilt).await?;
    tell_of_table(session, pipeline, &table.name, &format!("rebuilt table {}", table.name)).await?;
    session.merge(table).await?;
    if keys_to_keep > 0 && count_lasting_keys(session, table).await? < keys_to_keep {
        let cause =
            format!("rebuilding {} would drop keys that only earlier versions of its files held", table.name);
        return Err(Fault::needs_person(cause, "add `--force` to drop them").into());
    }
    Ok(())
}

pub async fn refuse_to_lose_user_values(session: &mut dyn Session, table: &Table) -> Result<()> {
    let filled = session.filled_user_columns(table).await?;
    if filled.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "rebuilding {} would lose the values in columns that no file has: {}",
        table.name,
        filled.join(", ")
    );
    let remedy = "copy the values elsewhere, and add `--force`, which keeps those columns and empties them";
    Err(Fault::needs_person(cause, remedy).into())
}

/// Fails if the table has rows of earlier versions of its files. The caller holds the table's lock exclusively.
pub async fn refuse_to_lose_old_versions(session: &mut dyn Session, table: &Table) -> Result<()> {
    let mut next = table.layout.version.then(String::new);
    while let Some(start) = next {
        let page = session.tally_page(table, &start).await?;
        let owners = possible_owners(page.tallies.iter().map(|it| (&*it.file, &*it.row_version)));
        let entries = session.entries(&Vec::from_iter(&owners)).await?;
        let expected = Expected::new(table, &owners, &entries);
        if page.tallies.iter().any(|it| !expected.is_current(&it.file, &it.row_version)) {
            let cause =
                format!("rebuilding {} would drop the rows of earlier versions of its files", table.name);
            return Err(Fault::needs_person(cause, "put back what is missing, or add `--force`").into());
        }
        next = page.next;
    }
    Ok(())
}

/// Counts the stored table's keys, which stay when their files change or go. The count is 0 for a dataset, whose files
/// do delete keys, and where `table` has another key than the stored one, since the counts could not be compared.
async fn count_lasting_keys(session: &mut dyn Session, table: &Table) -> Result<u64> {
    let id = table.key.id();
    let stored = session.tables(&TableQuery::Ids(vec![id.clone()])).await?;
    let has_same_key = stored.iter().all(|record| record.table.layout.key == table.layout.key);
    if !table.key.dataset.is_empty() || !has_same_key {
        return Ok(0);
    }
    session.held_rows(&id).await
}
