//! Reads and changes SQLite's catalogue. A table bears its ownership marker as the name of its primary key, which
//! SQLite keeps only in the text of the CREATE TABLE statement.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use blobsluice_model::table::{Table, TableName};

use super::alter;
use super::connection::SqliteConnection;
use super::dialect::{DDL, SqliteDialect, unquoted_name};
use crate::error::Result;
use crate::sql::names::quoted;
use crate::sql::{
    Alteration, Catalogue, Executor, MarkedTable, Naming, Wants, clash_with_user_column, columns,
};
use crate::transactional::MARKER_PREFIX;

#[async_trait]
impl Catalogue for SqliteConnection {
    async fn exists(&mut self, name: &TableName) -> Result<bool> {
        self.blocking(|connection| {
            connection.prepare_cached("select 1 from pragma_table_info(?)")?.exists([unquoted_name(name)])
        })
    }

    async fn marked_tables(&mut self) -> Result<HashSet<MarkedTable>> {
        let mut marked = HashSet::new();
        for mut row in self.query("select name, sql from sqlite_schema where type = 'table'", &[]).await? {
            let (name, statement) = (row.text(), row.text());
            if let Some(marker) = marker_in(&statement) {
                marked.insert(MarkedTable { sql_name: quoted(&name), marker });
            }
        }
        Ok(marked)
    }

    /// A writer has the whole database to itself, so there is nothing to lock.
    async fn lock_columns(
        &mut self,
        name: &TableName,
        marker: &str,
    ) -> Result<Option<HashMap<String, String>>> {
        let name = unquoted_name(name);
        self.blocking(|connection| {
            let is_marked = "select 1 from sqlite_schema where type = 'table' and name = ? and instr(sql, ?)";
            if !connection.prepare_cached(is_marked)?.exists([name.as_str(), marker])? {
                return Ok(None);
            }
            let mut statement = connection.prepare_cached("select name, type from pragma_table_info(?)")?;
            statement.query_map([&name], |row| row.try_into())?.collect::<Result<_, _>>().map(Some)
        })
    }

    async fn stored_columns(&mut self, name: &TableName) -> Result<Vec<String>> {
        self.blocking(|connection| {
            let mut statement = connection.prepare_cached("select name from pragma_table_info(?)")?;
            statement.query_map([unquoted_name(name)], |row| row.get(0))?.collect()
        })
    }

    async fn create_ledger_tables(&mut self) -> Result<()> {
        for statement in DDL.create_ledger() {
            self.query(&statement, &[]).await?;
        }
        Ok(())
    }

    async fn extend_ledger_tables(&mut self) -> Result<()> {
        self.blocking(|connection| connection.execute_batch(&DDL.extend_ledger().join(";")))
    }

    async fn ledger_repairs(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn create_table(&mut self, table: &Table, marker: &str) -> Result<()> {
        self.query(&DDL.create_table(table, marker), &[]).await?;
        Ok(())
    }

    async fn alter_table(
        &mut self,
        from: &Table,
        to: &Table,
        marker: &str,
        alteration: Alteration,
    ) -> Result<()> {
        let user_columns = self.blocking(|connection| alter::user_columns(connection, from))?;
        let wanted = columns::all(to);
        for column in &user_columns {
            if wanted.iter().any(|(name, _)| column.name.eq_ignore_ascii_case(name)) {
                return Err(clash_with_user_column(&column.name, to).into());
            }
        }
        self.blocking(|connection| {
            alter::alter_table(connection, from, to, marker, &user_columns, alteration)
        })
    }

    /// Without `legacy_alter_table`, users' views follow the table to its new name.
    async fn rename_table(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        let (from, to) = (SqliteDialect.sql_name(from), SqliteDialect.sql_name(to));
        let script = format!(
            "pragma legacy_alter_table = off; alter table {from} rename to {to}; pragma legacy_alter_table = on"
        );
        self.blocking(|connection| connection.execute_batch(&script))
    }

    async fn drop_table(&mut self, name: &TableName) -> Result<()> {
        self.query(&format!("drop table {}", SqliteDialect.sql_name(name)), &[]).await.map(drop)
    }

    async fn missing_privileges(&mut self, _wants: &Wants) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// The ownership marker in a CREATE TABLE statement, if it has one.
fn marker_in(statement: &str) -> Option<String> {
    let (_, after_prefix) = statement.split_once(&format!("constraint \"{MARKER_PREFIX}"))?;
    let (rest, _) = after_prefix.split_once('"')?;
    Some(format!("{MARKER_PREFIX}{rest}"))
}
