//! PostgreSQL's names and types, and reading and changing its catalogue.

use std::collections::{HashMap, HashSet};

use blobsluice_model::table::{Table, TableName};
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use super::Link;
use crate::sql::{Connection, Datum, Dialect, columns, quoted};
use crate::store::{TableRecord, locked};

const TABLES: &str = "pg_class c join pg_namespace n on n.oid = c.relnamespace";
const NAMED: &str = "n.nspname = $1::name and c.relname = $2::name";

pub struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn place(&self, name: &TableName) -> String {
        format!("{}.{}", quoted(&name.schema), quoted(&name.name))
    }

    fn is_reserved(&self, schema: &str) -> bool {
        schema.starts_with("pg_") || schema == "information_schema"
    }

    fn type_name(&self, kind: ColumnType) -> &'static str {
        match kind {
            ColumnType::Untyped | ColumnType::Text => "text",
            ColumnType::Boolean => "boolean",
            ColumnType::Integer => "bigint",
            ColumnType::Decimal => "numeric",
            ColumnType::Float => "double precision",
            ColumnType::Date => "date",
            ColumnType::Time => "time without time zone",
            ColumnType::Timestamp => "timestamp without time zone",
            ColumnType::TimestampTz => "timestamp with time zone",
            ColumnType::Json => "jsonb",
            ColumnType::Bytes => "bytea",
        }
    }

    fn by_bytes(&self) -> &'static str {
        " collate \"C\""
    }

    fn among(&self, parameter: usize) -> String {
        format!("= any(${parameter})")
    }

    /// An array for each column, since the server is slow to plan thousands of parameters.
    fn rows(&self, rows: Vec<Vec<Datum>>) -> (String, Vec<Datum>) {
        let mut columns = vec![Vec::new(); rows.first().map_or(0, Vec::len)];
        for row in rows {
            columns.iter_mut().zip(row).for_each(|(column, datum)| column.push(datum));
        }
        let parameters = (1..=columns.len()).map(|number| format!("${number}")).collect::<Vec<_>>();
        (
            format!("select * from unnest({})", parameters.join(",")),
            columns.into_iter().map(Datum::List).collect(),
        )
    }

    fn for_share(&self) -> &'static str {
        " for share"
    }

    fn create_temporary(&self, name: &str, columns: &str) -> Vec<String> {
        vec![format!("create temporary table {name} ({columns}) on commit drop")]
    }
}

fn named(name: &TableName) -> Vec<Datum> {
    vec![name.schema.as_str().into(), name.name.as_str().into()]
}

pub async fn exists(link: &mut Link, name: &TableName) -> Result<bool> {
    Ok(!link.query(&format!("select '' from {TABLES} where {NAMED}"), &named(name)).await?.is_empty())
}

/// A table's mark is the name of its primary key.
pub async fn marks(link: &mut Link) -> Result<HashSet<(String, String)>> {
    let sql = format!(
        "select k.conname, n.nspname, c.relname from {TABLES} join pg_constraint k on k.conrelid = c.oid \
         where k.contype = 'p' and starts_with(k.conname, '_blobsluice_')"
    );
    let rows = link.query(&sql, &[]).await?.into_iter();
    Ok(rows
        .map(|mut row| {
            (row.text(), PostgresDialect.place(&TableName { schema: row.text(), name: row.text() }))
        })
        .collect())
}

pub async fn columns(link: &mut Link, record: &TableRecord) -> Result<Option<Vec<(String, String)>>> {
    let sql = format!(
        "select a.attname, format_type(a.atttypid, a.atttypmod) from {TABLES} \
         join pg_constraint k on k.conrelid = c.oid and k.conname = $3::name \
         join pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped where {NAMED}"
    );
    let parameters = [named(&record.table.name), vec![record.mark.as_str().into()]].concat();
    if link.query(&format!("{sql} limit 1"), &parameters).await?.is_empty() {
        return Ok(None);
    }
    link.run(&format!("lock table {} in row exclusive mode", PostgresDialect.place(&record.table.name)))
        .await?;
    let rows = link.query(&sql, &parameters).await?;
    Ok((!rows.is_empty()).then(|| rows.into_iter().map(|mut row| (row.text(), row.text())).collect()))
}

/// `if not exists` would need the right to create schemas even where the schema is there.
pub async fn create_schema(link: &mut Link, schema: &str) -> Result<()> {
    if link.query("select '' from pg_namespace where nspname = $1::name", &[schema.into()]).await?.is_empty()
    {
        link.run(&format!("create schema {}", quoted(schema))).await?;
    }
    Ok(())
}

pub async fn alter(link: &mut Link, from: Option<&Table>, to: &TableRecord) -> Result<()> {
    let mut found: HashMap<_, _> = columns(link, to).await?.into_iter().flatten().collect();
    let before: HashMap<_, _> = from.map(columns::all).into_iter().flatten().collect();
    let rekeys = from.is_none_or(|from| columns::primary_key(from) != columns::primary_key(&to.table));
    let mut changes: Vec<_> =
        rekeys.then(|| format!("drop constraint {}", quoted(&to.mark))).into_iter().collect();
    for (name, kind) in columns::all(&to.table) {
        let (column, wanted) = (quoted(name), PostgresDialect.type_name(kind));
        match (found.remove(name), before.get(name)) {
            (None, _) => {
                changes.push(format!("add column {}", columns::definition(&PostgresDialect, (name, kind))))
            }
            (Some(_), None) if from.is_some() => {
                let cause =
                    format!("a file has the column {name}, which someone has added to {}", to.table.name);
                return Err(Fault::needs_person(cause, "rename the column in the table"));
            }
            (Some(now), _) if now == wanted => {}
            (_, None | Some(ColumnType::Untyped)) => {
                changes.push(format!("alter column {column} type {wanted} using null"))
            }
            _ => changes.push(format!("alter column {column} type {wanted} using {column}::{wanted}")),
        }
        // A column that leaves the key would stay NOT NULL.
        if from.is_none() && !name.starts_with("__") {
            changes.push(format!("alter column {column} drop not null"));
        }
    }
    changes
        .extend(found.keys().filter(|_| from.is_none()).map(|name| format!("drop column {}", quoted(name))));
    let (loosened, changes): (Vec<_>, Vec<_>) =
        changes.into_iter().partition(|change| change.ends_with(" drop not null"));
    let key = Vec::from_iter(rekeys.then(|| format!("add {}", columns::key_constraint(to))));
    let place = PostgresDialect.place(&to.table.name);
    let steps = [changes, loosened, key].into_iter().filter(|step| !step.is_empty());
    let statements: String = steps.map(|step| format!("alter table {place} {};", step.join(", "))).collect();
    // Every reader queues behind a waiting ALTER, so it waits only briefly (rule 9).
    link.run(&format!("set local lock_timeout = 500; {statements} set local lock_timeout = 3000"))
        .await
        .map_err(|fault| {
            let cause =
                format!("table {} needs a change, and another transaction keeps using it", to.table.name);
            if fault == locked() { Fault::passing(cause).with_remedy("end that transaction") } else { fault }
        })
}
