//! The ledger's table `rejects`.

use async_trait::async_trait;
use blobsluice_model::file::FileId;
use blobsluice_model::load::{Reject, Tally};
use blobsluice_model::report::{RejectQuery, RejectReport};

use super::files::like_pattern;
use super::write;
use crate::error::Result;
use crate::sql::{Row, Selectable, SqlSession, tallies};
use crate::transactional::{FileRows, RejectLedger, RejectRecord};

#[async_trait]
impl RejectLedger for SqlSession {
    async fn add_rejects(&mut self, records: Vec<RejectRecord>) -> Result<()> {
        let columns = ["pipeline", "key", "file", "version", "line", "reason", "raw"];
        let values = |RejectRecord { file_key, file, row_version, row }| {
            vec![
                self.pipeline_name(),
                file_key.into(),
                file.into(),
                row_version.into(),
                row.line.into(),
                row.reason.into(),
                row.raw.into(),
            ]
        };
        let rows = records.into_iter().map(values).collect();
        write::insert(self, "rejects", &columns, rows).await
    }

    async fn remove_rejects(&mut self, selections: &[FileRows]) -> Result<()> {
        let target = Selectable {
            table: &self.ledger_table("rejects"),
            file_column: r#""key""#,
            version_column: "version",
            pipeline: Some(&self.pipeline),
        };
        let statements = target.deletions(self.dialect, selections);
        self.execute_all(statements).await?;
        Ok(())
    }

    async fn count_rejects(&mut self) -> Result<Vec<Tally>> {
        let sql = format!(
            r#"select "key", version, count(*) from {} where pipeline = $1 group by "key", version"#,
            self.ledger_table("rejects")
        );
        self.connection.query(&sql, &[self.pipeline_name()]).await.map(tallies)
    }

    async fn count_rejects_between(&mut self, first: &str, last: &str) -> Result<Vec<Tally>> {
        let sql = format!(
            r#"select "key", version, count(*) from {} where pipeline = $1 and "key" between $2 and $3 group by 1, 2"#,
            self.ledger_table("rejects")
        );
        self.connection.query(&sql, &[self.pipeline_name(), first.into(), last.into()]).await.map(tallies)
    }

    async fn rejects(&mut self, query: &RejectQuery) -> Result<Vec<RejectReport>> {
        let RejectQuery { file, containing, skip, limit } = query;
        let mut test = "pipeline = $1".to_owned();
        let mut parameters = vec![self.pipeline_name()];
        if let Some(path) = file {
            test += r#" and "key" = $2"#;
            parameters.push(FileId { path: path.to_owned(), version_id: String::new() }.key().into());
        }
        if !containing.is_empty() {
            let holds = |column| {
                parameters.push(like_pattern(containing).into());
                format!("lower({column}) like lower(${}) escape '!'", parameters.len())
            };
            test += &format!(" and ({})", ["file", "reason", "raw"].map(holds).join(" or "));
        }
        let sql = format!(
            r#"select file, line, reason, raw from {} where {test} order by "key", line, file, version limit {limit} offset {skip}"#,
            self.ledger_table("rejects")
        );
        let read = |mut row: Row| RejectReport {
            file: row.text(),
            row: Reject { line: row.number(), reason: row.text(), raw: row.text() },
        };
        Ok(self.connection.query(&sql, &parameters).await?.into_iter().map(read).collect())
    }
}
