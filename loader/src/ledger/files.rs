//! The ledger's table `files`.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use blobsluice_model::file::{FileId, FileVersion};
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group};
use blobsluice_model::sources::FileMove;
use chrono::SecondsFormat;

use super::json::{from_json, to_json, unreadable};
use super::{moves, write};
use crate::error::Result;
use crate::sql::{Datum, Row, SqlSession, past_all_under};
use crate::transactional::{FileLedger, FileRecord, TableRecord};

const PRIMARY_KEY: &[&str] = &["pipeline", "key"];
/// The columns that make up a [`LedgerEntry`].
const ENTRY: &[&str] =
    &["revision", "status", "etag", "modified_at", "size", "labels", "fingerprint", "failure", "contents"];
/// The fewest entries to read at once while looking for the files of one table.
const MIN_CANDIDATES: u32 = 1000;

#[async_trait]
impl FileLedger for SqlSession {
    async fn entries(&mut self, files: &[&FileId]) -> Result<Vec<LedgerEntry>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let all = format!(
            r#"select "key", {} from {} where pipeline = $1"#,
            ENTRY.join(", "),
            self.ledger_table("files")
        );
        let sql = self.dialect.look_up(&all, r#""key""#, 2);
        let keys = files.iter().map(|file| file.key()).collect();
        entries_in_order(files, self.connection.query(&sql, &[self.pipeline_name(), keys]).await?)
    }

    async fn lock_entries(&mut self, files: &[&FileId]) -> Result<Vec<LedgerEntry>> {
        let mut keys: Vec<_> = files.iter().map(|file| file.key()).collect();
        keys.sort_unstable();
        let rows = keys.into_iter().map(|key| vec![self.pipeline_name(), key.into()]).collect();
        let selected = [&["key"], ENTRY].concat();
        entries_in_order(files, write::insert_and_lock(self, "files", PRIMARY_KEY, &selected, rows).await?)
    }

    async fn put_entries(&mut self, records: Vec<FileRecord<'_>>) -> Result<()> {
        let mut rows = Vec::new();
        for FileRecord { file, dataset, entry } in records {
            let mut row = entry_row(self.pipeline_name(), file, entry)?;
            row.push(dataset.into());
            rows.push(row);
        }
        let others = [&["path", "version_id"], ENTRY, &["dataset"]].concat();
        write::upsert(self, "files", PRIMARY_KEY, &others, rows).await
    }

    async fn update_entries(&mut self, entries: Vec<(FileId, LedgerEntry)>) -> Result<()> {
        let rows = entries.into_iter().map(|(file, entry)| entry_row(self.pipeline_name(), &file, entry));
        let rows = rows.collect::<Result<_>>()?;
        write::upsert(self, "files", PRIMARY_KEY, &[&["path", "version_id"], ENTRY].concat(), rows).await
    }

    async fn remove_entries(&mut self, files: &[&FileId]) -> Result<()> {
        let parameters = [self.pipeline_name(), files.iter().map(|file| file.key()).collect()];
        let test = self.dialect.in_key_list(r#""key""#, 2);
        for table in ["files", "rejects"].into_iter().filter(|_| !files.is_empty()) {
            let sql = format!("delete from {} where pipeline = $1 and {test}", self.ledger_table(table));
            self.execute(&sql, &parameters).await?;
        }
        Ok(())
    }

    async fn move_entries(&mut self, files: &[&FileId], file_move: &FileMove) -> Result<()> {
        moves::move_entries(self, files, file_move).await
    }

    async fn rename_dataset(&mut self, from: &str, to: &str) -> Result<()> {
        let sql = format!(
            "update {} set dataset = $3, revision = revision + 1 where pipeline = $1 and dataset = $2 and dataset <> ''",
            self.ledger_table("files")
        );
        self.execute(&sql, &[self.pipeline_name(), from.into(), to.into()]).await
    }

    async fn requeue_files_of(&mut self, record: &TableRecord) -> Result<()> {
        let status = "case status when 'loaded' then 'queued' else status end";
        let sql = format!(
            "update {} set status = {status}, revision = revision + 1 where pipeline = $1 and {}",
            self.ledger_table("files"),
            self.dialect.in_key_list(r#""key""#, 2)
        );
        let mut query = FileQuery::of(Group::Feeding(record.table.key.id()));
        loop {
            let page = read_page(self, &record.pipeline, &query).await?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            let keys = page.iter().map(|(file, _)| file.key()).collect();
            self.execute(&sql, &[record.pipeline.as_str().into(), keys]).await?;
            if page.len() < query.limit as usize {
                return Ok(());
            }
            query.after = last.key();
        }
    }

    async fn files(&mut self, query: &FileQuery) -> Result<Vec<(FileId, LedgerEntry)>> {
        let pipeline = self.pipeline.clone();
        read_page(self, &pipeline, query).await
    }

    async fn count_by_status(&mut self) -> Result<BTreeMap<FileStatus, u64>> {
        let sql = format!(
            "select status, count(*) from {} where pipeline = $1 and revision > 0 group by status",
            self.ledger_table("files")
        );
        let rows = self.connection.query(&sql, &[self.pipeline_name()]).await?.into_iter();
        rows.map(|mut row| Ok((row.text().parse().map_err(unreadable)?, row.number()))).collect()
    }

    async fn sum_of_revisions(&mut self, group: &Group) -> Result<u64> {
        if fed_table(group).is_none() {
            let (test, parameters) = group_test(&self.pipeline, group, "");
            let sum = self.dialect.integer_sum("revision");
            let sql = format!("select {sum} from {} where {test}", self.ledger_table("files"));
            return self.query_number(&sql, &parameters).await;
        }
        let (mut query, mut sum) = (FileQuery::of(group.clone()), 0);
        loop {
            let page = self.files(&query).await?;
            sum += page.iter().map(|(_, entry)| entry.revision).sum::<u64>();
            match page.last() {
                Some((last, _)) if page.len() == query.limit as usize => query.after = last.key(),
                _ => return Ok(sum),
            }
        }
    }
}

/// Does what [`FileLedger::files`] promises, for any pipeline. Only an entry's JSON says which tables its file fed, so
/// for such a group it reads on until it has found a page of them.
async fn read_page(
    session: &mut SqlSession,
    pipeline: &str,
    query: &FileQuery,
) -> Result<Vec<(FileId, LedgerEntry)>> {
    let Some(table_id) = fed_table(&query.group) else { return select(session, pipeline, query).await };
    let mut candidates = FileQuery { limit: query.limit.max(MIN_CANDIDATES), ..query.clone() };
    let mut page = Vec::new();
    while page.len() < query.limit as usize {
        let read = select(session, pipeline, &candidates).await?;
        let last =
            read.last().filter(|_| read.len() == candidates.limit as usize).map(|(file, _)| file.key());
        let feeds = |entry: &LedgerEntry| entry.contents.fed.iter().any(|rows| rows.table == table_id);
        page.extend(read.into_iter().filter(|(_, entry)| feeds(entry)));
        let Some(last) = last else { break };
        candidates.after = last;
    }
    page.truncate(query.limit as usize);
    Ok(page)
}

/// Reads the first entries that pass those tests of the query that SQL can make.
async fn select(
    session: &mut SqlSession,
    pipeline: &str,
    query: &FileQuery,
) -> Result<Vec<(FileId, LedgerEntry)>> {
    let (mut test, mut parameters) = group_test(pipeline, &query.group, &query.after);
    if let Some(status) = query.status {
        test += &format!(" and status = '{status}'");
    }
    if !query.containing.is_empty() {
        parameters.push(like_pattern(&query.containing).into());
        test += &format!(" and lower(path) like lower(${}) escape '!'", parameters.len());
    }
    let sql = format!(
        r#"select path, version_id, {} from {} where {test} order by "key" {}"#,
        ENTRY.join(", "),
        session.ledger_table("files"),
        session.dialect.page_limit(query.limit)
    );
    let rows = session.connection.query(&sql, &parameters).await?.into_iter();
    rows.map(|mut row| Ok((FileId { path: row.text(), version_id: row.text() }, read_entry(&mut row)?)))
        .collect()
}

/// The id of the table that the group's files feed, if that is what makes them a group.
fn fed_table(group: &Group) -> Option<&str> {
    match group {
        Group::Feeding(table) | Group::FeedingUnder { table, .. } => Some(table),
        Group::Under(_) | Group::Folder(_) | Group::Dataset(_) => None,
    }
}

/// A test that a file's key follows `after` and that it may be in the pipeline's group, and the test's parameters.
/// It leaves out the test of [`fed_table`].
fn group_test(pipeline: &str, group: &Group, after: &str) -> (String, Vec<Datum>) {
    let prefix = match group {
        Group::Dataset(id) => {
            // The second test of `dataset` lets a database use an index that leaves out the files of no dataset.
            let test = r#"pipeline = $1 and dataset = $2 and dataset <> '' and "key" > $3"#;
            return (test.to_owned(), vec![pipeline.into(), id.as_str().into(), after.into()]);
        }
        Group::Under(prefix) | Group::Folder(prefix) | Group::FeedingUnder { prefix, .. } => prefix,
        Group::Feeding(_) => "",
    };
    let start = &prefix[..prefix.floor_char_boundary(FileId::LONGEST_PLAIN_KEY)];
    // Of two lower bounds, SQLite may seek to the lesser, and would then read all the earlier pages again.
    let (operator, lower) = if after >= start { (">", after) } else { (">=", start) };
    // A row with no path is this transaction's own, which it inserted only to lock it.
    let mut test = format!(r#"pipeline = $1 and "key" {operator} $2 and "key" < $3 and path is not null"#);
    if matches!(group, Group::Folder(_)) {
        test += &format!(" and substr(path, {}) not like '%/%'", prefix.chars().count() + 1);
    }
    (test, vec![pipeline.into(), lower.into(), past_all_under(start).into()])
}

/// The values of [`PRIMARY_KEY`], of `path` and `version_id`, and of [`ENTRY`].
fn entry_row(pipeline: Datum, file: &FileId, entry: LedgerEntry) -> Result<Vec<Datum>> {
    Ok(vec![
        pipeline,
        file.key().into(),
        file.path.as_str().into(),
        file.version_id.as_str().into(),
        entry.revision.into(),
        entry.status.to_string().into(),
        entry.version.etag.into(),
        entry.version.modified_at.to_rfc3339_opts(SecondsFormat::AutoSi, true).into(),
        entry.version.size.into(),
        entry.version.labels.into(),
        entry.fingerprint.into(),
        to_json(&entry.failure)?,
        to_json(&entry.contents)?,
    ])
}

/// Reads the columns of [`ENTRY`]. A row with revision 0 was inserted only to be locked.
fn read_entry(row: &mut Row) -> Result<LedgerEntry> {
    let revision = row.number();
    if revision == 0 {
        return Ok(LedgerEntry::default());
    }
    Ok(LedgerEntry {
        revision,
        status: row.text().parse().map_err(unreadable)?,
        version: FileVersion {
            etag: row.text(),
            modified_at: row.text().parse().map_err(unreadable)?,
            size: row.number(),
            labels: row.text(),
        },
        fingerprint: row.text(),
        failure: from_json(&row.text())?,
        contents: from_json(&row.text())?,
    })
}

/// One entry for each file, from rows that hold a key and then the columns of [`ENTRY`].
fn entries_in_order(files: &[&FileId], rows: Vec<Row>) -> Result<Vec<LedgerEntry>> {
    let by_key = rows.into_iter().map(|mut row| Ok((row.text(), read_entry(&mut row)?)));
    let by_key = by_key.collect::<Result<HashMap<_, _>>>()?;
    Ok(files.iter().map(|file| by_key.get(&file.key()).cloned().unwrap_or_default()).collect())
}

/// For `like`, with `!` as its escape: any text that holds this one.
pub fn like_pattern(text: &str) -> String {
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_").replace('\0', ""))
}
