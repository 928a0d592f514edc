//! The ledger's table `properties`.

use async_trait::async_trait;

use super::write;
use crate::error::Result;
use crate::sql::SqlSession;
use crate::transactional::Properties;

#[async_trait]
impl Properties for SqlSession {
    async fn property(&mut self, name: &str) -> Result<Option<String>> {
        read(self, &self.pipeline.clone(), name).await
    }

    async fn put_property(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        match value {
            Some(value) => put(self, &self.pipeline.clone(), name, value).await,
            None => {
                let sql = format!(
                    "delete from {} where pipeline = $1 and name = $2",
                    self.ledger_table("properties")
                );
                self.execute(&sql, &[self.pipeline_name(), name.into()]).await
            }
        }
    }
}

pub async fn read(session: &mut SqlSession, pipeline: &str, name: &str) -> Result<Option<String>> {
    let sql =
        format!("select value from {} where pipeline = $1 and name = $2", session.ledger_table("properties"));
    Ok(session.connection.query(&sql, &[pipeline.into(), name.into()]).await?.pop().map(|mut row| row.text()))
}

pub async fn put(session: &mut SqlSession, pipeline: &str, name: &str, value: &str) -> Result<()> {
    let row = vec![pipeline.into(), name.into(), value.into()];
    write::upsert(session, "properties", &["pipeline", "name"], &["value"], vec![row]).await
}
