//! The ledger's tables `changes` and `alerts`, whose rows are numbered in the order of their commits.

use std::collections::BTreeSet;

use async_trait::async_trait;
use blobsluice_model::alert::Alert;
use blobsluice_model::file::FileId;
use blobsluice_model::table::TableName;

use super::json::{from_json, to_json, unreadable};
use super::{properties, write};
use crate::error::Result;
use crate::sql::{Datum, Row, SqlSession, Unwritten, past_all_under};
use crate::transactional::{FileCounts, History, LockMode, Locks, Sequenced, TableRecord};

/// The property that holds a pipeline's last number.
pub const LAST_SEQUENCE: &str = "last_sequence";
const ALERTS_PER_PAGE: u32 = 200;
const OF_TABLE: &str = "pipeline = $1 and table_name = $2";

#[async_trait]
impl Sequenced for SqlSession {
    fn note_changes(&mut self, record: &TableRecord, counts: FileCounts) {
        note(self, &record.pipeline, &record.table.name, counts);
    }

    fn raise(&mut self, alert: Alert) {
        self.unwritten.alerts.push(alert);
    }

    fn tell(&mut self, text: String) {
        self.unwritten.history.push(text);
    }

    async fn lock_sequence(&mut self) -> Result<()> {
        let own = BTreeSet::from([self.pipeline.clone()]);
        lock(self, &own).await
    }

    async fn changes_under(&mut self, record: &TableRecord, prefix: &str) -> Result<FileCounts> {
        let start = &prefix[..prefix.floor_char_boundary(FileId::LONGEST_PLAIN_KEY)];
        let sql = format!(r#"{} and "key" >= $3 and "key" < $4"#, select(self));
        let parameters = [of_table(record), vec![start.into(), past_all_under(start).into()]].concat();
        let mut counts = read_counts(self.connection.query(&sql, &parameters).await?);
        counts.retain(|file, _| file.starts_with(prefix));
        Ok(counts)
    }

    async fn changes_of(&mut self, record: &TableRecord, files: &[&str]) -> Result<FileCounts> {
        let sql = self.dialect.look_up(&select(self), r#""key""#, 3);
        let parameters = [of_table(record), vec![files.iter().map(|file| key(file)).collect()]].concat();
        self.connection.query(&sql, &parameters).await.map(read_counts)
    }

    async fn remove_changes(&mut self, record: &TableRecord) -> Result<()> {
        let sql = format!("delete from {} where {OF_TABLE}", self.ledger_table("changes"));
        self.execute(&sql, &of_table(record)).await
    }

    async fn alerts(&mut self, after: u64) -> Result<Vec<(u64, Alert)>> {
        let sql = format!(
            "select number, alert from {} where pipeline = $1 and number > $2 order by number {}",
            self.ledger_table("alerts"),
            self.dialect.page_limit(ALERTS_PER_PAGE)
        );
        let rows = self.connection.query(&sql, &[self.pipeline_name(), after.into()]).await?;
        rows.into_iter().map(|mut row| Ok((row.number(), from_json(&row.text())?))).collect()
    }

    async fn remove_alerts(&mut self, last: u64) -> Result<()> {
        let sql = format!("delete from {} where pipeline = $1 and number <= $2", self.ledger_table("alerts"));
        self.execute(&sql, &[self.pipeline_name(), last.into()]).await
    }
}

pub fn note(session: &mut SqlSession, pipeline: &str, table: &TableName, mut counts: FileCounts) {
    if !counts.is_empty() {
        session
            .unwritten
            .changes
            .entry((pipeline.to_owned(), table.clone()))
            .or_default()
            .append(&mut counts);
    }
}

/// Numbers and writes all that has waited for the commit, which must come next.
pub async fn write_unwritten(session: &mut SqlSession) -> Result<()> {
    let Unwritten { mut changes, mut alerts, history } = std::mem::take(&mut session.unwritten);
    let mut pipelines: BTreeSet<_> = changes.keys().map(|(pipeline, _)| pipeline.clone()).collect();
    pipelines.extend((alerts.len() + history.len() > 0).then(|| session.pipeline.clone()));
    lock(session, &pipelines).await?;
    // Under the lock, so that no load waits for another's pruning.
    for text in history {
        session.add_history(None, &text).await?;
    }
    for pipeline in pipelines {
        let stored = properties::read(session, &pipeline, LAST_SEQUENCE).await?;
        let last: u64 = stored.map_or(Ok(0), |last| last.parse()).map_err(unreadable)?;
        let mut numbers = last + 1..;
        let mut rows = Vec::new();
        let now = Datum::Moment(chrono::Utc::now().timestamp_micros());
        for ((_, table), counts) in changes.extract_if(.., |(owner, _), _| *owner == pipeline) {
            rows.extend(counts.into_iter().zip(&mut numbers).map(|((file, count), sequence)| {
                let (pipeline, table) = (pipeline.as_str().into(), table.to_string().into());
                vec![
                    pipeline,
                    table,
                    key(&file).into(),
                    file.into(),
                    sequence.into(),
                    count.into(),
                    now.clone(),
                ]
            }));
        }
        let others = ["file", "sequence", "rows", "committed_at"];
        write::upsert(session, "changes", &["pipeline", "table_name", "key"], &others, rows).await?;
        if pipeline == session.pipeline {
            let row = |(alert, number): (Alert, u64)| {
                Ok(vec![pipeline.as_str().into(), number.into(), to_json(&alert)?])
            };
            let rows = alerts.drain(..).zip(&mut numbers).map(row).collect::<Result<_>>()?;
            write::insert(session, "alerts", &["pipeline", "number", "alert"], rows).await?;
        }
        properties::put(session, &pipeline, LAST_SEQUENCE, &(numbers.start - 1).to_string()).await?;
    }
    Ok(())
}

/// The holder is about to commit, or is ended as stalled (rule 10).
async fn lock(session: &mut SqlSession, pipelines: &BTreeSet<String>) -> Result<()> {
    let locks: Locks =
        pipelines.iter().map(|name| (format!("sequence {name}"), LockMode::Exclusive)).collect();
    while !locks.is_empty() && !session.connection.try_lock(&locks).await? {
        tracing::debug!("waiting for another load's commit");
    }
    Ok(())
}

/// A value of `__file` can be too long for an index.
fn key(file: &str) -> String {
    FileId { path: file.to_owned(), version_id: String::new() }.key()
}

fn select(session: &SqlSession) -> String {
    format!(r#"select file, "rows" from {} where {OF_TABLE}"#, session.ledger_table("changes"))
}

/// The parameters of [`OF_TABLE`].
fn of_table(record: &TableRecord) -> Vec<Datum> {
    vec![record.pipeline.as_str().into(), record.table.name.to_string().into()]
}

fn read_counts(rows: Vec<Row>) -> FileCounts {
    rows.into_iter().map(|mut row| (row.text(), row.number())).collect()
}
