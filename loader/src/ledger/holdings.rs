//! The ledger's table `holdings`: how many rows of a keyed table still come from each file. A dialect's merge keeps
//! the counts, and these functions read and correct them.

use blobsluice_model::load::Tally;

use crate::error::Result;
use crate::sql::{Datum, SqlSession, tallies};

/// The holdings of every file that has rows in the table.
pub async fn of_table(session: &mut SqlSession, table_id: &str) -> Result<Vec<Tally>> {
    let sql = format!(r#"{} and "rows" <> 0"#, select(session));
    session.connection.query(&sql, &[session.pipeline_name(), table_id.into()]).await.map(tallies)
}

/// The holdings of these values of `__file`.
pub async fn of_files(session: &mut SqlSession, table_id: &str, files: &[String]) -> Result<Vec<Tally>> {
    let sql = format!("{} and {}", select(session), session.dialect.in_list("file", 3));
    let parameters = [session.pipeline_name(), table_id.into(), Datum::from_iter(files.iter().cloned())];
    session.connection.query(&sql, &parameters).await.map(tallies)
}

/// Replaces the count of a holding that exists.
pub async fn set(session: &mut SqlSession, table_id: &str, holding: Tally) -> Result<()> {
    let sql = format!(
        r#"update {} set "rows" = $5 where pipeline = $1 and id = $2 and file = $3 and version = $4"#,
        session.ledger_table("holdings")
    );
    let Tally { file, row_version, rows } = holding;
    let parameters = [session.pipeline_name(), table_id.into(), file.into(), row_version.into(), rows.into()];
    session.execute(&sql, &parameters).await
}

pub async fn clear(session: &mut SqlSession, table_id: &str) -> Result<()> {
    let sql = format!("delete from {} where pipeline = $1 and id = $2", session.ledger_table("holdings"));
    session.execute(&sql, &[session.pipeline_name(), table_id.into()]).await
}

fn select(session: &SqlSession) -> String {
    let holdings = session.ledger_table("holdings");
    format!(r#"select file, version, "rows" from {holdings} where pipeline = $1 and id = $2"#)
}
