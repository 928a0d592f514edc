//! Reads and changes PostgreSQL's catalogue. A table bears its ownership marker as the name of its primary key.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::table::{Table, TableName};

use super::alter::alter_statements;
use super::connection::{LOCK_TIMEOUT, PostgresConnection};
use super::dialect::{DDL, PostgresDialect};
use super::errors::blocked_change;
use super::privileges;
use crate::error::{Error, Result};
use crate::sql::names::{LEDGER_SCHEMA, ledger_table, quoted};
use crate::sql::{Alteration, Catalogue, Datum, Executor, MarkedTable, Naming, Row, Wants};
use crate::transactional::MARKER_PREFIX;

/// Every table as `c`, with its schema as `n`.
const TABLES: &str = "pg_class c join pg_namespace n on n.oid = c.relnamespace";
/// Picks one of [`TABLES`], by the parameters that [`name_parameters`] gives.
const HAS_NAME: &str = "n.nspname = $1::name and c.relname = $2::name";
/// Every reader queues behind a waiting ALTER, so it waits for only this many milliseconds (rule 9).
const ALTER_TIMEOUT_MS: u64 = 500;
/// Every load of every pipeline queues behind a waiting change to the ledger, so that waits still less.
const REPAIR_TIMEOUT_MS: u64 = 100;
const KEYLESS_LEDGER_TABLES: [&str; 3] = ["format", "history", "rejects"];

fn name_parameters(name: &TableName) -> Vec<Datum> {
    vec![name.schema.as_str().into(), name.name.as_str().into()]
}

#[async_trait]
impl Catalogue for PostgresConnection {
    async fn exists(&mut self, name: &TableName) -> Result<bool> {
        let sql = format!("select '' from {TABLES} where {HAS_NAME}");
        Ok(!self.query(&sql, &name_parameters(name)).await?.is_empty())
    }

    async fn marked_tables(&mut self) -> Result<HashSet<MarkedTable>> {
        let sql = format!(
            "select k.conname, n.nspname, c.relname from {TABLES} join pg_constraint k on k.conrelid = c.oid \
             where k.contype = 'p' and starts_with(k.conname, '{MARKER_PREFIX}')"
        );
        let read = |mut row: Row| MarkedTable {
            marker: row.text(),
            sql_name: PostgresDialect.sql_name(&TableName { schema: row.text(), name: row.text() }),
        };
        Ok(self.query(&sql, &[]).await?.into_iter().map(read).collect())
    }

    async fn lock_columns(
        &mut self,
        name: &TableName,
        marker: &str,
    ) -> Result<Option<HashMap<String, String>>> {
        let sql = format!(
            "select a.attname, format_type(a.atttypid, a.atttypmod) from {TABLES} \
             join pg_constraint k on k.conrelid = c.oid and k.conname = $3::name \
             join pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped where {HAS_NAME}"
        );
        let mut parameters = name_parameters(name);
        parameters.push(marker.into());
        // Locking a missing table would be an error, and someone else's table must not be locked.
        if self.query(&format!("{sql} limit 1"), &parameters).await?.is_empty() {
            return Ok(None);
        }
        self.run_script(&format!("lock table {} in row exclusive mode", PostgresDialect.sql_name(name)))
            .await?;
        let rows = self.query(&sql, &parameters).await?;
        if rows.is_empty() {
            return Ok(None);
        }
        Ok(Some(rows.into_iter().map(|mut row| (row.text(), row.text())).collect()))
    }

    async fn stored_columns(&mut self, name: &TableName) -> Result<Vec<String>> {
        let sql = format!(
            "select a.attname from {TABLES} join pg_attribute a on a.attrelid = c.oid \
             where {HAS_NAME} and a.attnum > 0 and not a.attisdropped and a.attgenerated = '' order by a.attnum"
        );
        Ok(self.query(&sql, &name_parameters(name)).await?.into_iter().map(|mut row| row.text()).collect())
    }

    async fn create_ledger_tables(&mut self) -> Result<()> {
        create_schema_if_missing(self, LEDGER_SCHEMA).await?;
        for statement in DDL.create_ledger() {
            self.query(&statement, &[]).await?;
        }
        let repairs = self.ledger_repairs().await?;
        self.run_script(&repairs.join("; ")).await
    }

    async fn extend_ledger_tables(&mut self) -> Result<()> {
        self.run_script(&DDL.extend_ledger().join("; ")).await?;
        privileges::copy_grants(
            self,
            &ledger_table("files"),
            &["changes", "properties", "alerts"].map(ledger_table),
        )
        .await
    }

    /// A table that is in a publication refuses deletes unless it has a primary key or another replica identity.
    async fn ledger_repairs(&mut self) -> Result<Vec<String>> {
        let sql = format!(
            "select c.relname from {TABLES} where n.nspname = $1::name and c.relname = any($2::name[]) \
             and c.relreplident = 'd' and pg_has_role(c.relowner, 'usage') \
             and not exists (select from pg_index i where i.indrelid = c.oid and i.indisprimary) order by 1"
        );
        let names = Datum::List(KEYLESS_LEDGER_TABLES.map(Datum::from).into());
        let mut repairs = Vec::new();
        for mut row in self.query(&sql, &[LEDGER_SCHEMA.into(), names]).await? {
            let table = PostgresDialect.sql_name(&ledger_table(&row.text()));
            repairs.push(format!("alter table {table} replica identity full"));
        }
        if !repairs.is_empty() {
            repairs.insert(0, format!("set local lock_timeout = {REPAIR_TIMEOUT_MS}"));
            repairs.push(format!("set local lock_timeout = {}", LOCK_TIMEOUT.as_millis()));
        }
        Ok(repairs)
    }

    async fn create_table(&mut self, table: &Table, marker: &str) -> Result<()> {
        create_schema_if_missing(self, &table.name.schema).await?;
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
        let actual_types = self.lock_columns(&to.name, marker).await?.unwrap_or_default();
        let statements = alter_statements(actual_types, from, to, marker, alteration)?;
        change(self, &to.name, &statements).await
    }

    async fn rename_table(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        create_schema_if_missing(self, &to.schema).await?;
        // Either schema may have another table of the other's name.
        let passing = format!("{MARKER_PREFIX}{:016x}", fastrand::u64(..));
        let passing_in = |schema: &str| format!("{}.{passing}", quoted(schema));
        let mut statements = format!("alter table {} rename to {passing};", PostgresDialect.sql_name(from));
        if from.schema != to.schema {
            statements +=
                &format!("alter table {} set schema {};", passing_in(&from.schema), quoted(&to.schema));
        }
        statements += &format!("alter table {} rename to {};", passing_in(&to.schema), quoted(&to.name));
        change(self, from, &statements).await
    }

    async fn drop_table(&mut self, name: &TableName) -> Result<()> {
        change(self, name, &format!("drop table {};", PostgresDialect.sql_name(name))).await
    }

    async fn missing_privileges(&mut self, wants: &Wants) -> Result<Vec<String>> {
        privileges::missing(self, wants).await
    }
}

/// Runs statements that need the table to themselves, each ending in a semicolon.
async fn change(connection: &mut PostgresConnection, table: &TableName, statements: &str) -> Result<()> {
    let script = format!(
        "set local lock_timeout = {ALTER_TIMEOUT_MS}; {statements} set local lock_timeout = {}",
        LOCK_TIMEOUT.as_millis()
    );
    let result = connection.send_script(&script).await?;
    if let Err(error) = &result
        && let Some(fault) = blocked_change(error, table)
    {
        return Err(fault.into());
    }
    match connection.handle_errors(result).await {
        // No load holds the table, so a user does. Trying again at once would keep stalling its readers.
        Err(Error::Locked) => {
            let cause = format!("table {table} needs a change, and another transaction keeps using it");
            Err(Fault::passing(cause).with_remedy("end that transaction").into())
        }
        other => other,
    }
}

/// `if not exists` would need the right to create schemas even where the schema is there.
async fn create_schema_if_missing(connection: &mut PostgresConnection, schema: &str) -> Result<()> {
    let sql = "select '' from pg_namespace where nspname = $1::name";
    if connection.query(sql, &[schema.into()]).await?.is_empty() {
        connection.run_script(&format!("create schema {}", quoted(schema))).await?;
    }
    Ok(())
}
