//! The ledger's table `files`.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use blobsluice_model::file::{FileId, FileVersion};
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group};
use chrono::SecondsFormat;

use super::json::{from_json, to_json, unreadable};
use super::write;
use crate::error::Result;
use crate::sql::{Datum, Row, SqlSession, past_all_under};
use crate::transactional::{FileLedger, FileRecord, TableRecord};

const PRIMARY_KEY: &[&str] = &["pipeline", "key"];
/// The columns that make up a [`LedgerEntry`].
const ENTRY: &[&str] =
    &["revision", "status", "etag", "modified_at", "size", "labels", "fingerprint", "failure", "contents"];

#[async_trait]
impl FileLedger for SqlSession {
    async fn entries(&mut self, files: &[&FileId]) -> Result<Vec<LedgerEntry>> {
        let sql = format!(
            r#"select "key", {} from {} where pipeline = $1 and {}"#,
            ENTRY.join(", "),
            self.ledger_table("files"),
            self.dialect.in_list(r#""key""#, 2)
        );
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
            rows.push(vec![
                self.pipeline_name(),
                file.key().into(),
                file.path.as_str().into(),
                file.version_id.as_str().into(),
                dataset.into(),
                entry.revision.into(),
                entry.status.to_string().into(),
                entry.version.etag.into(),
                entry.version.modified_at.to_rfc3339_opts(SecondsFormat::AutoSi, true).into(),
                entry.version.size.into(),
                entry.version.labels.into(),
                entry.fingerprint.into(),
                to_json(&entry.failure)?,
                to_json(&entry.contents)?,
            ]);
        }
        let others = [&["path", "version_id", "dataset"], ENTRY].concat();
        write::upsert(self, "files", PRIMARY_KEY, &others, rows).await
    }

    async fn requeue_files_of(&mut self, record: &TableRecord) -> Result<()> {
        let (test, parameters) = group_test(&record.pipeline, &Group::Feeding(record.table.key.id()));
        let status = "case status when 'loaded' then 'queued' else status end";
        let files = self.ledger_table("files");
        let sql = format!("update {files} set status = {status}, revision = revision + 1 where {test}");
        self.execute(&sql, &parameters).await
    }

    async fn files(&mut self, query: &FileQuery) -> Result<Vec<(FileId, LedgerEntry)>> {
        let (mut test, mut parameters) = group_test(&self.pipeline, &query.group);
        if let Some(status) = query.status {
            test += &format!(" and status = '{status}'");
        }
        if !query.containing.is_empty() {
            let escaped = query.containing.replace('!', "!!").replace('%', "!%").replace('_', "!_");
            parameters.push(format!("%{}%", escaped.replace('\0', "")).into());
            test += &format!(" and lower(path) like lower(${}) escape '!'", parameters.len());
        }
        parameters.push(query.after.as_str().into());
        test += &format!(r#" and "key" > ${}"#, parameters.len());
        let sql = format!(
            r#"select path, version_id, {} from {} where {test} order by "key" limit {}"#,
            ENTRY.join(", "),
            self.ledger_table("files"),
            query.limit
        );
        let rows = self.connection.query(&sql, &parameters).await?.into_iter();
        rows.map(|mut row| Ok((FileId { path: row.text(), version_id: row.text() }, read_entry(&mut row)?)))
            .collect()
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
        let (test, parameters) = group_test(&self.pipeline, group);
        let sum = self.dialect.integer_sum("revision");
        let sql = format!("select {sum} from {} where {test}", self.ledger_table("files"));
        self.query_number(&sql, &parameters).await
    }
}

/// A test that a file is in the pipeline's group, and its parameters.
fn group_test(pipeline: &str, group: &Group) -> (String, Vec<Datum>) {
    let mut parameters = vec![pipeline.into()];
    let test = match group {
        Group::Under(prefix) => {
            let start = &prefix[..prefix.floor_char_boundary(FileId::LONGEST_PLAIN_KEY)];
            parameters.extend([start.into(), past_all_under(start).into()]);
            r#""key" >= $2 and "key" < $3"#
        }
        Group::Dataset(id) => {
            parameters.push(id.as_str().into());
            // The second test lets a database use an index that leaves out the files of no dataset.
            "dataset = $2 and dataset <> ''"
        }
        Group::Feeding(table_id) => {
            parameters.push(format!(r#"%"table":"{table_id}"%"#).into());
            "contents like $2"
        }
    };
    (format!("pipeline = $1 and {test}"), parameters)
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
