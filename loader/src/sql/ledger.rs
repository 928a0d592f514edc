//! The ledger's tables. `docs/destinations.md` describes them, and a change to them needs a new format version.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use blobsluice_model::file::{FileId, FileVersion};
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group, Reject, TableQuery, Tally};
use blobsluice_model::report::{HistoryEntry, Journal, RejectReport};
use blobsluice_model::table::{Capacity, Table, TableName};
use blobsluice_model::{Fault, Result};
use chrono::{DateTime, SecondsFormat, Utc};

use super::rows::past_all_under;
use super::{Datum, LEDGER_SCHEMA, Row, SqlSession, quoted};
use crate::store::{FORMAT, FileRecord, Ledger, RejectRecord, Rows, Settings, TableRecord};

const ENTRY: &str = "revision, status, etag, modified_at, size, labels, fingerprint, failure, contents";
const HISTORY_LINES: u64 = 200;
/// SQLite takes 32,766 parameters in a statement.
const ROWS_IN_A_STATEMENT: usize = 1000;

fn name(table: &str) -> TableName {
    TableName { schema: LEDGER_SCHEMA.to_owned(), name: table.to_owned() }
}

fn stamp(time: DateTime<Utc>) -> Datum {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true).into()
}

fn json(value: &impl serde::Serialize) -> Result<Datum> {
    serde_json::to_string(value).map(Datum::Text).map_err(Fault::bug)
}

fn unreadable(error: impl std::fmt::Display) -> Fault {
    Fault::needs_person(
        format!("the ledger holds something that blobsluice did not write: {error}"),
        "undo that change",
    )
}

/// From the columns of [`ENTRY`].
fn entry(row: &mut Row) -> Result<LedgerEntry> {
    let (revision, status) = (row.number(), row.text());
    if revision == 0 {
        return Ok(LedgerEntry::default());
    }
    let (etag, modified_at) = (row.text(), row.text().parse().map_err(unreadable)?);
    Ok(LedgerEntry {
        revision,
        status: status.parse().map_err(unreadable)?,
        version: FileVersion { etag, modified_at, size: row.number(), labels: row.text() },
        fingerprint: row.text(),
        failure: serde_json::from_str(&row.text()).map_err(unreadable)?,
        contents: serde_json::from_str(&row.text()).map_err(unreadable)?,
    })
}

/// From rows of a key and then [`ENTRY`].
fn in_order_of(files: &[&FileId], rows: Vec<Row>) -> Result<Vec<LedgerEntry>> {
    let found = rows.into_iter().map(|mut row| Ok((row.text(), entry(&mut row)?)));
    let found = found.collect::<Result<HashMap<_, _>>>()?;
    Ok(files.iter().map(|file| found.get(&file.key()).cloned().unwrap_or_default()).collect())
}

fn table_record(mut row: Row, capacity: Capacity) -> Result<TableRecord> {
    Ok(TableRecord {
        pipeline: row.text(),
        mark: row.text(),
        table: Table { capacity, ..serde_json::from_str(&row.text()).map_err(unreadable)? },
    })
}

impl SqlSession {
    pub(super) fn ledger(&self, table: &str) -> String {
        self.dialect.place(&name(table))
    }

    pub(super) fn own(&self) -> Datum {
        self.pipeline.as_str().into()
    }

    /// `insert into TABLE (COLUMNS) ROWS REST`, in as many statements as it takes.
    async fn insert(
        &mut self,
        table: &str,
        columns: &str,
        rows: Vec<Vec<Datum>>,
        rest: &str,
    ) -> Result<Vec<Row>> {
        let mut returned = Vec::new();
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            let (query, parameters) = self.dialect.rows(rows.by_ref().take(ROWS_IN_A_STATEMENT).collect());
            let sql = format!("insert into {} ({columns}) {query} {rest}", self.ledger(table));
            returned.extend(self.connection.query(&sql, &parameters).await?);
        }
        Ok(returned)
    }

    /// The first `keys` of the columns are the primary key.
    async fn upsert(&mut self, table: &str, columns: &str, keys: usize, rows: Vec<Vec<Datum>>) -> Result<()> {
        let names: Vec<_> = columns.split(", ").collect();
        let updates: Vec<_> = names[keys..].iter().map(|name| format!("{name} = excluded.{name}")).collect();
        let rest = format!("on conflict ({}) do update set {}", names[..keys].join(", "), updates.join(", "));
        self.insert(table, columns, rows, &rest).await.map(drop)
    }

    /// Changes to tables are kept apart, so that frequent syncs do not push them out.
    fn history(&self, of_tables: bool) -> String {
        let test = if of_tables { "is not null" } else { "is null" };
        format!("from {} where pipeline = $1 and changed_table {test}", self.ledger("history"))
    }

    /// A condition on `files`, and its parameters.
    fn members(&self, pipeline: &str, group: &Group) -> (&'static str, Vec<Datum>) {
        let (condition, more): (_, Vec<Datum>) = match group {
            Group::Under(prefix) => {
                let start = &prefix[..prefix.floor_char_boundary(FileId::LONGEST_PLAIN_KEY)];
                ("pipeline = $1 and key >= $2 and key < $3", vec![start.into(), past_all_under(start).into()])
            }
            Group::Dataset(id) => {
                ("pipeline = $1 and dataset = $2 and dataset <> ''", vec![id.as_str().into()])
            }
            Group::Feeding(id) => {
                ("pipeline = $1 and contents like $2", vec![format!("%\"table\":\"{id}\"%").into()])
            }
        };
        (condition, [vec![pipeline.into()], more].concat())
    }
}

#[async_trait]
impl Ledger for SqlSession {
    async fn format(&mut self) -> Result<Option<u64>> {
        if !self.connection.exists(&name("format")).await? {
            return Ok(None);
        }
        self.number(&format!("select version from {}", self.ledger("format")), &[]).await.map(Some)
    }

    async fn create_ledger(&mut self) -> Result<()> {
        let key = format!("text{} not null", self.dialect.by_bytes());
        let tables = [
            ("format", "version bigint not null".to_owned()),
            ("pipelines", "name text primary key, generation bigint not null, settings text not null, tables bigint not null default 0".to_owned()),
            ("tables", "pipeline text, id text, place text not null, mark text not null, shape text not null, primary key (pipeline, id)".to_owned()),
            (
                "files",
                format!(
                    "pipeline {key}, key {key}, path text, version_id text, dataset text not null default '', \
                     revision bigint not null default 0, status text, etag text, modified_at text, size bigint, \
                     labels text, fingerprint text, failure text, contents text, primary key (pipeline, key)"
                ),
            ),
            ("rejects", format!("file text, line bigint, reason text, raw text, version text, pipeline {key}, key {key}")),
            ("holdings", "pipeline text, id text, file text, version text, rows bigint, primary key (pipeline, id, file, version)".to_owned()),
            ("history", "pipeline text, at bigint, text text, changed_table text".to_owned()),
        ];
        self.connection.create_schema(LEDGER_SCHEMA).await?;
        for (table, columns) in tables {
            self.execute(&format!("create table {} ({columns})", self.ledger(table)), &[]).await?;
        }
        let indexes = [
            ("tables", "(place)"),
            ("files", "(pipeline, dataset, key) where dataset <> ''"),
            ("rejects", "(pipeline, key, line)"),
            ("history", "(pipeline, at)"),
        ];
        for (table, columns) in indexes {
            let index = quoted(&format!("{LEDGER_SCHEMA}_{table}_index"));
            self.execute(&format!("create index {index} on {} {columns}", self.ledger(table)), &[]).await?;
        }
        self.insert("format", "version", vec![vec![FORMAT.into()]], "").await.map(drop)
    }

    async fn settings(&mut self) -> Result<Option<Settings>> {
        let hold = if self.writes { self.dialect.for_share() } else { "" };
        let sql =
            format!("select generation, settings from {} where name = $1{hold}", self.ledger("pipelines"));
        let row = self.connection.query(&sql, &[self.own()]).await?.pop();
        Ok(row.map(|mut row| Settings { generation: row.number(), digest: row.text() }))
    }

    async fn put_settings(&mut self, settings: &Settings) -> Result<()> {
        let row = vec![self.own(), settings.generation.into(), settings.digest.as_str().into()];
        self.upsert("pipelines", "name, generation, settings", 1, vec![row]).await
    }

    async fn entries(&mut self, files: &[&FileId]) -> Result<Vec<LedgerEntry>> {
        let sql = format!(
            "select key, {ENTRY} from {} where pipeline = $1 and key {}",
            self.ledger("files"),
            self.dialect.among(2)
        );
        let keys = files.iter().map(|file| file.key()).collect();
        in_order_of(files, self.connection.query(&sql, &[self.own(), keys]).await?)
    }

    async fn lock_entries(&mut self, files: &[&FileId]) -> Result<Vec<LedgerEntry>> {
        let mut keys: Vec<_> = files.iter().map(|file| file.key()).collect();
        keys.sort_unstable();
        let rows = keys.into_iter().map(|key| vec![self.own(), key.into()]).collect();
        let rest = format!(
            "on conflict (pipeline, key) do update set pipeline = excluded.pipeline returning key, {ENTRY}"
        );
        in_order_of(files, self.insert("files", "pipeline, key", rows, &rest).await?)
    }

    async fn put_entries(&mut self, records: Vec<FileRecord<'_>>) -> Result<()> {
        let row = |FileRecord { file, dataset, entry }: FileRecord<'_>| {
            Ok(vec![
                self.own(),
                file.key().into(),
                file.path.as_str().into(),
                file.version_id.as_str().into(),
                dataset.into(),
                entry.revision.into(),
                entry.status.to_string().into(),
                entry.version.etag.into(),
                stamp(entry.version.modified_at),
                entry.version.size.into(),
                entry.version.labels.into(),
                entry.fingerprint.into(),
                json(&entry.failure)?,
                json(&entry.contents)?,
            ])
        };
        let rows = records.into_iter().map(row).collect::<Result<_>>()?;
        self.upsert("files", &format!("pipeline, key, path, version_id, dataset, {ENTRY}"), 2, rows).await
    }

    async fn files(&mut self, query: &FileQuery) -> Result<Vec<(FileId, LedgerEntry)>> {
        let (members, mut parameters) = self.members(&self.pipeline, &query.group);
        let mut members = members.to_owned();
        if let Some(status) = query.status {
            members += &format!(" and status = '{status}'");
        }
        if !query.containing.is_empty() {
            let literal = query.containing.replace('!', "!!").replace('%', "!%").replace('_', "!_");
            parameters.push(format!("%{}%", literal.replace('\0', "")).into());
            members += &format!(" and lower(path) like lower(${}) escape '!'", parameters.len());
        }
        parameters.push(query.after.as_str().into());
        let (files, after, limit) = (self.ledger("files"), parameters.len(), query.limit);
        let sql = format!(
            "select path, version_id, {ENTRY} from {files} where {members} and key > ${after} order by key limit {limit}"
        );
        let rows = self.connection.query(&sql, &parameters).await?.into_iter();
        rows.map(|mut row| Ok((FileId { path: row.text(), version_id: row.text() }, entry(&mut row)?)))
            .collect()
    }

    async fn census(&mut self) -> Result<BTreeMap<FileStatus, u64>> {
        let sql = format!(
            "select status, count(*) from {} where pipeline = $1 and revision > 0 group by status",
            self.ledger("files")
        );
        let rows = self.connection.query(&sql, &[self.own()]).await?.into_iter();
        rows.map(|mut row| Ok((row.text().parse().map_err(unreadable)?, row.number()))).collect()
    }

    async fn sum_of_revisions(&mut self, group: &Group) -> Result<u64> {
        let (members, parameters) = self.members(&self.pipeline, group);
        self.number(
            &format!("select cast(sum(revision) as bigint) from {} where {members}", self.ledger("files")),
            &parameters,
        )
        .await
    }

    async fn tables(&mut self, query: &TableQuery) -> Result<Vec<TableRecord>> {
        let mut sql =
            format!("select pipeline, mark, shape from {} where pipeline = $1", self.ledger("tables"));
        let mut parameters = vec![self.own()];
        if let TableQuery::Ids(ids) = query {
            sql += &format!(" and id {}", self.dialect.among(2));
            parameters.push(ids.iter().cloned().collect());
        }
        let rows = self.connection.query(&sql, &parameters).await?;
        rows.into_iter().map(|row| table_record(row, self.dialect.capacity())).collect()
    }

    async fn count_new_table(&mut self) -> Result<u64> {
        let sql = format!(
            "update {} set tables = tables + 1 where name = $1 returning tables",
            self.ledger("pipelines")
        );
        self.number(&sql, &[self.own()]).await
    }

    async fn table_named(&mut self, name: &TableName) -> Result<Option<TableRecord>> {
        let sql = format!(
            "select pipeline, mark, shape from {} where place = $1 and mark <> ''",
            self.ledger("tables")
        );
        self.connection
            .query(&sql, &[self.dialect.place(name).into()])
            .await?
            .pop()
            .map(|row| table_record(row, self.dialect.capacity()))
            .transpose()
    }

    async fn put_table(&mut self, record: &TableRecord) -> Result<()> {
        let TableRecord { pipeline, table, mark } = record;
        let row = vec![
            pipeline.as_str().into(),
            table.key.id().into(),
            self.dialect.place(&table.name).into(),
            mark.as_str().into(),
            json(table)?,
        ];
        self.upsert("tables", "pipeline, id, place, mark, shape", 2, vec![row]).await
    }

    async fn requeue_files_of(&mut self, record: &TableRecord) -> Result<()> {
        let (members, parameters) = self.members(&record.pipeline, &Group::Feeding(record.table.key.id()));
        let status = "case status when 'loaded' then 'queued' else status end";
        let sql = format!(
            "update {} set status = {status}, revision = revision + 1 where {members}",
            self.ledger("files")
        );
        self.execute(&sql, &parameters).await
    }

    async fn holdings(&mut self, table: &str) -> Result<Vec<Tally>> {
        let sql = format!(
            "select file, version, rows from {} where pipeline = $1 and id = $2 and rows <> 0",
            self.ledger("holdings")
        );
        self.connection.query(&sql, &[self.own(), table.into()]).await.map(super::tables::tallies)
    }

    async fn count_rejects(&mut self) -> Result<Vec<Tally>> {
        let sql = format!(
            "select key, version, count(*) from {} where pipeline = $1 group by key, version",
            self.ledger("rejects")
        );
        self.connection.query(&sql, &[self.own()]).await.map(super::tables::tallies)
    }

    async fn remove_rejects(&mut self, rows: &[Rows]) -> Result<()> {
        let rejects = format!("{} where pipeline = $1 and", self.ledger("rejects"));
        self.delete(&rejects, vec![self.own()], ["key", "version"], rows).await
    }

    async fn add_rejects(&mut self, records: Vec<RejectRecord>) -> Result<()> {
        let row = |RejectRecord { key, file, row_version, row }| {
            vec![
                self.own(),
                key.into(),
                file.into(),
                row_version.into(),
                row.line.into(),
                row.reason.into(),
                row.raw.into(),
            ]
        };
        let rows = records.into_iter().map(row).collect();
        self.insert("rejects", "pipeline, key, file, version, line, reason, raw", rows, "").await.map(drop)
    }

    async fn note(&mut self, table: Option<&TableName>, text: &str) -> Result<()> {
        let row = vec![
            self.own(),
            Datum::Number(Utc::now().timestamp_micros()),
            text.into(),
            table.map_or(Datum::Null, |name| name.to_string().into()),
        ];
        self.insert("history", "pipeline, at, text, changed_table", vec![row], "").await?;
        // Only now and then, so that transactions seldom wait for one another here.
        if fastrand::u8(..16) == 0 {
            let lines = self.history(table.is_some());
            let sql = format!(
                "delete {lines} and at <= (select at {lines} order by at desc limit 1 offset {HISTORY_LINES})"
            );
            self.execute(&sql, &[self.own()]).await?;
        }
        Ok(())
    }

    async fn journal(&mut self, limit: u32, file: Option<&str>) -> Result<Journal> {
        let [changes, others] = [true, false].map(|of_tables| {
            format!(
                "select at, text, changed_table {} order by at desc limit {limit}",
                self.history(of_tables)
            )
        });
        let sql = format!(
            "select * from ({changes}) changes union all select * from ({others}) others order by at desc"
        );
        let history =
            self.connection.query(&sql, &[self.own()]).await?.into_iter().map(|mut row| HistoryEntry {
                at: DateTime::from_timestamp_micros(row.number().cast_signed()).unwrap_or_default(),
                text: row.text(),
                table: row.text(),
            });
        let key = file.map(|path| FileId { path: path.to_owned(), version_id: String::new() }.key());
        let (rejects, test) = (self.ledger("rejects"), if key.is_some() { "=" } else { ">=" });
        let sql = format!(
            "select file, line, reason, raw from {rejects} where pipeline = $1 and key {test} $2 order by key, line limit {limit}"
        );
        let rejects =
            self.connection.query(&sql, &[self.own(), key.unwrap_or_default().into()]).await?.into_iter();
        let rejects = rejects.map(|mut row| RejectReport {
            file: row.text(),
            row: Reject { line: row.number(), reason: row.text(), raw: row.text() },
        });
        Ok(Journal { history: history.collect(), rejects: rejects.collect() })
    }
}
