//! Asks about a table's rows.

use async_trait::async_trait;
use blobsluice_model::load::Tally;
use blobsluice_model::table::Table;

use super::tally::{self, count_rows};
use crate::error::Result;
use crate::sql::names::{quoted, staging_table};
use crate::sql::{Datum, Dialect, SqlSession, columns, past_all_under, staging};
use crate::transactional::{Miscount, TableChecks, TallyPage};

#[async_trait]
impl TableChecks for SqlSession {
    async fn tally(&mut self, table: &Table) -> Result<Vec<Tally>> {
        let from = format!("{} t", self.dialect.sql_name(&table.name));
        count_rows(self, table, "t", &from, &[]).await
    }

    async fn tally_of(&mut self, table: &Table, files: &[String]) -> Result<Vec<Tally>> {
        let from =
            format!("{} t where {}", self.dialect.sql_name(&table.name), self.dialect.in_list("__file", 1));
        count_rows(self, table, "t", &from, &[Datum::from_iter(files.iter().cloned())]).await
    }

    async fn tally_page(&mut self, table: &Table, start: &str) -> Result<TallyPage> {
        tally::page(self, table, start).await
    }

    async fn row_count(&mut self, table: &Table) -> Result<u64> {
        self.query_number(&format!("select count(*) from {}", self.dialect.sql_name(&table.name)), &[]).await
    }

    async fn miscounted_holdings(
        &mut self,
        table: &Table,
        is_lost: bool,
        limit: usize,
    ) -> Result<(Vec<Miscount>, u64)> {
        tally::miscounted_holdings(self, table, is_lost, limit).await
    }

    async fn has_rows_outside(&mut self, table: &Table, prefix: &str) -> Result<bool> {
        let name = self.dialect.sql_name(&table.name);
        let sql = format!("select '' from {name} where __file < $1 or __file >= $2 limit 1");
        Ok(!self.connection.query(&sql, &[prefix.into(), past_all_under(prefix).into()]).await?.is_empty())
    }

    async fn mismatches(&mut self, table: &Table) -> Result<Vec<Tally>> {
        if table.is_keyed() {
            self.execute_all(self.dialect.remove_losing_rows(table)).await?;
        }
        // Each staged row is looked up by its key. A join could read the whole table for a few files.
        let from = format!(
            "{} where coalesce((select {} from {} t where {}), s.__deleted is null)",
            staging::winning_rows(self.dialect, table),
            mismatch_test(self.dialect, table),
            self.dialect.sql_name(&table.name),
            staging::same_key(table)
        );
        count_rows(self, table, "s", &from, &[]).await
    }

    async fn has_unstaged_versions(&mut self, table: &Table) -> Result<bool> {
        let versions = format!("select distinct __file, __modified_at from {}", staging_table(table));
        let versions = self.joinable(table, "staged_versions", &versions, &[]).await?;
        // Two versions of a file can have one modification time, but not one time of loading.
        let sql = format!(
            "select '' from {} t left join {versions} s \
             on s.__file = t.__file and s.__modified_at = t.__modified_at \
             group by t.__file having count(s.__file) < count(*) or count(distinct t.__loaded_at) > 1 limit 1",
            self.dialect.sql_name(&table.name)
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

/// A test that merging the staged row `s` would change `t`, the stored row with its key.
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
        differs = format!("({differs}) and {}", staging::supersedes(dialect, table, "s"));
    }
    format!("case when s.__deleted then true else {differs} end")
}
