//! Asks about a table's rows.

use async_trait::async_trait;
use blobsluice_model::load::Tally;
use blobsluice_model::table::Table;

use super::tally::count_rows;
use crate::error::Result;
use crate::sql::names::{quoted, staging_table};
use crate::sql::{Dialect, SqlSession, columns, staging};
use crate::transactional::TableChecks;

#[async_trait]
impl TableChecks for SqlSession {
    async fn tally(&mut self, table: &Table) -> Result<Vec<Tally>> {
        let from = format!("{} t", self.dialect.sql_name(&table.name));
        count_rows(self, table, "t", &from, &[]).await
    }

    async fn mismatches(&mut self, table: &Table) -> Result<Vec<Tally>> {
        let from = format!(
            "{} left join {} t on {} where {}",
            staging::winning_rows(table),
            self.dialect.sql_name(&table.name),
            staging::same_key(table),
            mismatch_test(self.dialect, table)
        );
        count_rows(self, table, "s", &from, &[]).await
    }

    async fn has_unstaged_versions(&mut self, table: &Table) -> Result<bool> {
        // Two versions of a file can have one modification time, but not one time of loading.
        let sql = format!(
            "select '' from {} t left join (select distinct __file, __modified_at from {}) s \
             on s.__file = t.__file and s.__modified_at = t.__modified_at \
             group by t.__file having count(s.__file) < count(*) or count(distinct t.__loaded_at) > 1 limit 1",
            self.dialect.sql_name(&table.name),
            staging_table(table)
        );
        Ok(!self.connection.query(&sql, &[]).await?.is_empty())
    }

    async fn is_beyond_float(&mut self, table: &Table, position: usize) -> Result<bool> {
        let test = self.dialect.beyond_float(&quoted(&table.columns[position].name));
        has_row(self, table, &test).await
    }

    async fn filled_user_columns(&mut self, table: &Table) -> Result<Vec<String>> {
        let ours = columns::all(table);
        let mut filled = Vec::new();
        for name in self.connection.stored_columns(&table.name).await? {
            let is_users = ours.iter().all(|(own, _)| *own != name);
            if is_users && has_row(self, table, &format!("{} is not null", quoted(&name))).await? {
                filled.push(name);
            }
        }
        Ok(filled)
    }
}

async fn has_row(session: &mut SqlSession, table: &Table, test: &str) -> Result<bool> {
    let sql = format!("select '' from {} where {test} limit 1", session.dialect.sql_name(&table.name));
    Ok(!session.connection.query(&sql, &[]).await?.is_empty())
}

/// A test that merging the staged row `s` would change `t`, the stored row with its key, which is all NULLs if there
/// is none.
fn mismatch_test(dialect: &dyn Dialect, table: &Table) -> String {
    let compared = columns::all(table)
        .into_iter()
        .filter(|(name, _)| !matches!(*name, "__modified_at" | "__loaded_at"))
        .map(|(name, _)| quoted(name));
    let tests: Vec<_> =
        compared.map(|name| dialect.differs(&format!("s.{name}"), &format!("t.{name}"))).collect();
    let mut differs = tests.join(" or ");
    if table.is_keyed() && !staging::is_ordered(table) {
        // The stored row may rightly come from a later file that has since been replaced or deleted.
        differs = format!("({differs}) and (t.__line is null or {})", staging::supersedes("s"));
    }
    format!("case when s.__deleted then t.__line is not null else {differs} end")
}
