//! Fills `changes` for the files that were loaded under ledger format 1, a page in each transaction.
//!
//! Loads go on meanwhile. Each writes its own files' changes, so a count from here is taken only for a file that has none.

use std::collections::HashMap;

use blobsluice_model::file::member_path;
use blobsluice_model::load::{FileQuery, Group, TableQuery};

use super::sessions::Sessions;
use crate::error::Result;
use crate::transactional::{FileCounts, TableRecord, UNLISTED_FILES, file_counts};

pub async fn backfill(sessions: &Sessions) -> Result<()> {
    let Some(mut reader) = sessions.read_migrated().await? else { return Ok(()) };
    if reader.property(UNLISTED_FILES).await?.is_none() {
        return Ok(());
    }
    let mut records = reader.tables(&TableQuery::All).await?;
    drop(reader);
    records.retain(|record| !record.is_dropped());
    // A file's entry counts neither the rows that other files have taken from it, nor those of its earlier versions.
    let is_counted_apart = |record: &TableRecord| record.table.is_keyed() || record.table.layout.version;
    for record in records.iter().filter(|record| is_counted_apart(record)) {
        let mut next = Some(String::new());
        while let Some(start) = next {
            let Some(mut reader) = sessions.read().await? else { return Ok(()) };
            let page = reader.tally_page(&record.table, &start).await?;
            drop(reader);
            add_missing(sessions, &HashMap::from([(record.table.key.id(), file_counts(page.tallies))]))
                .await?;
            next = page.next;
        }
    }
    let apart: Vec<_> =
        records.iter().filter(|it| is_counted_apart(it)).map(|it| it.table.key.id()).collect();
    let mut query = FileQuery::of(Group::Under(String::new()));
    while let Some(mut reader) = sessions.read().await? {
        let page = reader.files(&query).await?;
        drop(reader);
        let Some((last, _)) = page.last() else { break };
        query.after = last.key();
        let mut counts: HashMap<_, FileCounts> = HashMap::new();
        for (file, entry) in page {
            for fed in entry.contents.fed {
                let rows = if apart.contains(&fed.table) { 0 } else { fed.rows };
                counts.entry(fed.table).or_default().insert(member_path(&file.path, &fed.member), rows);
            }
        }
        add_missing(sessions, &counts).await?;
    }
    let finish = || async {
        let mut session = sessions.write().await?;
        session.put_property(UNLISTED_FILES, None).await?;
        session.commit().await
    };
    sessions.retry_while_locked(finish).await
}

/// `counts` are by the ids of their tables.
async fn add_missing(sessions: &Sessions, counts: &HashMap<String, FileCounts>) -> Result<()> {
    let add = || async {
        let mut session = sessions.write().await?;
        session.lock_sequence().await?;
        // Another loader may have finished, and a command may then have moved these files.
        if session.property(UNLISTED_FILES).await?.is_none() {
            return Ok(());
        }
        let records = session.tables(&TableQuery::Ids(counts.keys().cloned().collect())).await?;
        for record in records.into_iter().filter(|record| !record.is_dropped()) {
            let mut counts = counts[&record.table.key.id()].clone();
            let listed =
                session.changes_of(&record, &Vec::from_iter(counts.keys().map(String::as_str))).await?;
            counts.retain(|file, _| !listed.contains_key(file));
            session.note_changes(&record, counts);
        }
        session.commit().await
    };
    sessions.retry_while_locked(add).await
}
