//! The ledger's tables `format` and `pipelines`.

use async_trait::async_trait;

use super::changes::LAST_SEQUENCE;
use super::write;
use crate::error::Result;
use crate::sql::SqlSession;
use crate::sql::names::ledger_table;
use crate::transactional::{LEDGER_FORMAT, LedgerSetup, Settings, UNLISTED_FILES};

const TABLES_OF_FORMAT_1: [&str; 7] =
    ["format", "pipelines", "tables", "files", "rejects", "holdings", "history"];
const ADDED_BY_FORMAT_2: [&str; 3] = ["changes", "properties", "alerts"];
/// Starts every pipeline's stored settings. A load of format 1 that is under way during the migration does not read
/// the format again, but it does compare these, and so cannot commit rows that `changes` would lack.
const FENCE: &str = "2:";

/// The names of the ledger's tables.
pub fn tables_of_format(format: u64) -> impl Iterator<Item = &'static str> {
    TABLES_OF_FORMAT_1.into_iter().chain(ADDED_BY_FORMAT_2.into_iter().filter(move |_| format > 1))
}

#[async_trait]
impl LedgerSetup for SqlSession {
    async fn format(&mut self) -> Result<Option<u64>> {
        if !self.connection.exists(&ledger_table("format")).await? {
            return Ok(None);
        }
        let sql = format!("select version from {}", self.ledger_table("format"));
        self.query_number(&sql, &[]).await.map(Some)
    }

    async fn is_read_only(&mut self) -> Result<bool> {
        let Some(sql) = self.dialect.read_only_query() else { return Ok(false) };
        Ok(!self.connection.query(sql, &[]).await?.is_empty())
    }

    async fn create_ledger(&mut self) -> Result<()> {
        self.connection.create_ledger_tables().await?;
        self.connection.extend_ledger_tables().await?;
        write::insert(self, "format", &["version"], vec![vec![LEDGER_FORMAT.into()]]).await
    }

    async fn migrate_ledger(&mut self) -> Result<()> {
        self.connection.extend_ledger_tables().await?;
        let [format, pipelines, properties] =
            ["format", "pipelines", "properties"].map(|it| self.ledger_table(it));
        let statements = [
            format!("update {pipelines} set settings = '{FENCE}' || settings"),
            format!(
                "insert into {properties} (pipeline, name, value) select name, '{UNLISTED_FILES}', '' from {pipelines}"
            ),
        ];
        self.execute_all(statements.into_iter().map(Into::into).collect()).await?;
        self.execute(&format!("update {format} set version = {LEDGER_FORMAT}"), &[]).await
    }

    async fn needs_repair(&mut self) -> Result<bool> {
        Ok(!self.connection.ledger_repairs().await?.is_empty())
    }

    async fn repair_ledger(&mut self) -> Result<()> {
        for statement in self.connection.ledger_repairs().await? {
            self.execute(&statement, &[]).await?;
        }
        Ok(())
    }

    async fn settings(&mut self) -> Result<Option<Settings>> {
        let mut sql =
            format!("select generation, settings from {} where name = $1", self.ledger_table("pipelines"));
        if self.access.commits() {
            sql = self.dialect.with_shared_lock(&sql);
        }
        let row = self.connection.query(&sql, &[self.pipeline_name()]).await?.pop();
        Ok(row.map(|mut row| Settings {
            generation: row.number(),
            digest: row.text().trim_start_matches(FENCE).to_owned(),
        }))
    }

    async fn put_settings(&mut self, settings: &Settings) -> Result<()> {
        let row = vec![
            self.pipeline_name(),
            settings.generation.into(),
            format!("{FENCE}{}", settings.digest).into(),
        ];
        write::upsert(self, "pipelines", &["name"], &["generation", "settings"], vec![row]).await
    }

    async fn remove_pipeline(&mut self, kept: &[&str]) -> Result<()> {
        // This waits for the loads that are committing, and refuses all later ones.
        let sql = format!("delete from {} where name = $1", self.ledger_table("pipelines"));
        self.execute(&sql, &[self.pipeline_name()]).await?;
        for table in ["tables", "files", "rejects", "holdings", "history", "changes", "alerts"] {
            let sql = format!("delete from {} where pipeline = $1", self.ledger_table(table));
            self.execute(&sql, &[self.pipeline_name()]).await?;
        }
        let (properties, is_kept) = (self.ledger_table("properties"), self.dialect.in_list("name", 2));
        let kept = kept.iter().copied().chain([LAST_SEQUENCE]).collect();
        self.execute(
            &format!("delete from {properties} where pipeline = $1 and not ({is_kept})"),
            &[self.pipeline_name(), kept],
        )
        .await
    }
}
