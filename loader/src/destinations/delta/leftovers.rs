//! The folders of tables that were dropped or renamed. The ledger lists each in the same transaction, and it is
//! deleted afterwards, by whoever comes next.

use blobsluice_model::table::TableName;
use blobsluice_model::{Class, Fault};
use futures::{StreamExt, TryStreamExt, stream};

use super::folder::{Folder, LOG};
use super::heartbeat;
use super::log::properties;
use super::tables::Tables;
use crate::error::Result;
use crate::ledger::json::from_json;
use crate::sql::SqlSession;
use crate::transactional::{
    Access, LEDGER_FORMAT, LedgerSetup, LockMode, Locks, NAMES_LOCK, Properties, TableLedger, TableRecord,
    Transaction,
};

const PROPERTY: &str = "leftover_folders";
const DELETIONS_AT_ONCE: usize = 16;

/// A folder, and the marker of the table that it held.
type Leftover = (TableName, String);

/// The caller holds the lock on names.
pub async fn add(ledger: &mut SqlSession, record: &TableRecord) -> Result<()> {
    let mut all = read(ledger).await?;
    all.push((record.table.name.clone(), record.required_marker()?.to_owned()));
    ledger.put_property(PROPERTY, Some(&serde_json::to_string(&all).map_err(Fault::bug)?)).await
}

pub async fn delete_all(tables: &Tables) -> Result<()> {
    let mut reader = tables.ledger(Access::Read).await?;
    if reader.format().await? != Some(LEDGER_FORMAT) || read(&mut reader).await?.is_empty() {
        return Ok(());
    }
    drop(reader);
    let mut ledger = tables.ledger(Access::Write).await?;
    // No new table can take a folder meanwhile.
    ledger.lock(&Locks::from([(NAMES_LOCK.to_owned(), LockMode::Exclusive)])).await?;
    for (name, marker) in read(&mut ledger).await? {
        let table = tables.get(&name);
        // A log that is half deleted has no metadata, or cannot be read. A folder with no log has nothing of ours left.
        let is_ours = match heartbeat::during(&mut ledger, table.snapshot()).await? {
            Ok(snapshot) => snapshot
                .is_some_and(|it| it.metadata.id.is_empty() || properties::marker(&it) == Some(&marker)),
            Err(fault) if fault.class == Class::Passing => return Err(fault.into()),
            Err(_) => true,
        };
        if is_ours && ledger.table_named(&name).await?.is_none() {
            heartbeat::during(&mut ledger, delete(&table.folder)).await??;
        }
    }
    ledger.put_property(PROPERTY, None).await?;
    Box::new(ledger).commit().await
}

async fn read(ledger: &mut SqlSession) -> Result<Vec<Leftover>> {
    Ok(ledger.property(PROPERTY).await?.map(|text| from_json(&text)).transpose()?.unwrap_or_default())
}

/// The log goes last, so that no new table takes a folder that is half deleted.
async fn delete(folder: &Folder) -> Result<(), Fault> {
    let (lake, mut folders) = (&folder.lake, vec![folder.path("")]);
    let mut files = Vec::new();
    let mut next = 0;
    while let Some(path) = folders.get(next).cloned() {
        let listing = lake.list(&path).await?;
        files.extend(listing.files.into_iter().map(|file| format!("{path}{}", file.name)));
        folders.extend(listing.folders.into_iter().map(|name| format!("{path}{name}/")));
        next += 1;
    }
    let (log, data): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| path.starts_with(&folder.path(LOG)));
    for paths in [data, log] {
        let deletions = stream::iter(paths).map(|path| async move { lake.delete(&path).await });
        deletions.buffer_unordered(DELETIONS_AT_ONCE).try_collect::<()>().await?;
    }
    for path in folders.iter().rev().chain([&format!("{}/", folder.name.schema)]) {
        lake.delete_empty_folder(path).await;
    }
    Ok(())
}
