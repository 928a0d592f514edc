//! Has the ledger know a table by another key, and so by another id.

use std::collections::HashMap;

use blobsluice_config::{Pipeline, Target};
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::LedgerEntry;
use blobsluice_model::load::FileQuery;
use blobsluice_model::table::TableKey;

use super::table_change::{last_table_revision, lock_page, lock_table, remove_record};
use crate::error::Result;
use crate::transactional::{Session, TableRecord};

/// The old key and the new one, by the old one's id.
pub type NewKeys = HashMap<String, (TableKey, TableKey)>;

/// A revision that no table with either id has had. `None` if a table has the new one now.
pub async fn next_revision(
    session: &mut dyn Session,
    old: &TableRecord,
    key: &TableKey,
) -> Result<Option<u64>> {
    let other = lock_table(session, &old.pipeline, &key.id()).await?.filter(|_| *key != old.table.key);
    if other.as_ref().is_some_and(|other| !other.is_dropped()) {
        return Ok(None);
    }
    let earlier = other.map_or(0, |other| other.table.revision).max(last_table_revision(session).await?);
    Ok(Some(earlier.max(old.table.revision) + 1))
}

/// Puts `new` in the place of `old`, with the holdings under the paths that `moved` gives.
pub async fn replace_record(
    session: &mut dyn Session,
    old: &TableRecord,
    new: &TableRecord,
    moved: impl Fn(&str) -> Option<String>,
) -> Result<()> {
    let mut holdings = session.holdings(&old.table.key.id()).await?;
    for holding in &mut holdings {
        holding.file = moved(&holding.file).unwrap_or_else(|| std::mem::take(&mut holding.file));
    }
    remove_record(session, old).await?;
    // A lost table with the new id may have left holdings.
    session.remove_table(&new.table.key.id()).await?;
    session.put_table(new).await?;
    session.put_holdings(&new.table.key.id(), holdings).await
}

pub async fn rekey_entries(
    session: &mut dyn Session,
    pipeline: &Pipeline,
    mut query: FileQuery,
    keys: &NewKeys,
) -> Result<()> {
    while let Some(mut page) = lock_page(session, &mut query).await? {
        page.retain(|(_, entry)| entry.contents.fed.iter().any(|fed| keys.contains_key(&fed.table)));
        page.iter_mut().for_each(|(file, entry)| rekey(pipeline, file, entry, keys));
        session.update_entries(page).await?;
    }
    Ok(())
}

fn rekey(pipeline: &Pipeline, file: &FileId, entry: &mut LedgerEntry, keys: &NewKeys) {
    let route = pipeline.locate(file).map(|(.., route)| route);
    for fed in &mut entry.contents.fed {
        let Some((old, new)) = keys.get(&fed.table) else { continue };
        fed.table = new.id();
        // A file whose rule differs only in its table need not be read again.
        if let Some(target) =
            route.as_ref().and_then(|route| route.target.as_ref()).filter(|it| it.table == *new)
            && entry.fingerprint == pipeline.fingerprint(&Target { table: old.clone(), ..target.clone() })
        {
            entry.fingerprint = pipeline.fingerprint(target);
        }
    }
    entry.revision += 1;
}
