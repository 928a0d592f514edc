//! PostgreSQL's names and types, and reading and changing its catalogue.

use std::collections::{HashMap, HashSet};

use blobsluice_model::decimal::LARGEST_EXACT_FLOAT;
use blobsluice_model::table::{Capacity, Table, TableName};
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use super::Link;
use super::errors::blocked_change;
use crate::sql::{Alteration, Connection, Datum, Dialect, added_by_user, columns, quoted};
use crate::store::{TableRecord, locked};

const TABLES: &str = "pg_class c join pg_namespace n on n.oid = c.relnamespace";
const NAMED: &str = "n.nspname = $1::name and c.relname = $2::name";

pub struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn capacity(&self) -> Capacity {
        Capacity::PostgresPage
    }

    /// A cast of a number that is too large or too small would be an error.
    fn beyond_float(&self, column: &str) -> String {
        format!(
            "case when {column} not between -{LARGEST_EXACT_FLOAT} and {LARGEST_EXACT_FLOAT} then true \
             when abs({column}) < 1e-307 then {column} <> 0 else {column}::float8::text::numeric <> {column} end"
        )
    }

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

pub async fn stored_columns(link: &mut Link, name: &TableName) -> Result<Vec<String>> {
    let sql = format!(
        "select a.attname from {TABLES} join pg_attribute a on a.attrelid = c.oid \
         where {NAMED} and a.attnum > 0 and not a.attisdropped and a.attgenerated = '' order by a.attnum"
    );
    Ok(link.query(&sql, &named(name)).await?.into_iter().map(|mut row| row.text()).collect())
}

pub async fn alter(link: &mut Link, from: &Table, to: &TableRecord, alteration: Alteration) -> Result<()> {
    let found = columns(link, to).await?.into_iter().flatten().collect();
    let place = PostgresDialect.place(&to.table.name);
    let steps = alter_steps(found, from, to, alteration)?.into_iter().filter(|step| !step.is_empty());
    let statements: String = steps.map(|step| format!("alter table {place} {};", step.join(", "))).collect();
    // Every reader queues behind a waiting ALTER, so it waits only briefly (rule 9).
    let script = format!("set local lock_timeout = 500; {statements} set local lock_timeout = 3000");
    let ran = link.client().await?.batch_execute(&script).await;
    if let Some(fault) = ran.as_ref().err().and_then(|error| blocked_change(error, &to.table.name)) {
        return Err(fault);
    }
    link.settle(ran).await.map_err(|fault| {
        let cause = format!("table {} needs a change, and another transaction keeps using it", to.table.name);
        if fault == locked() { Fault::passing(cause).with_remedy("end that transaction") } else { fault }
    })
}

/// The clauses of each ALTER TABLE, in order. `found` has the type of each column that is there.
fn alter_steps(
    mut found: HashMap<String, String>,
    from: &Table,
    to: &TableRecord,
    alteration: Alteration,
) -> Result<[Vec<String>; 3]> {
    let rebuilds = alteration == Alteration::Rebuild;
    let before: HashMap<_, _> = columns::all(from).into_iter().collect();
    let (mut changes, mut loosened, mut key) = (Vec::new(), Vec::new(), Vec::new());
    if rebuilds || columns::primary_key(from) != columns::primary_key(&to.table) {
        changes.push(format!("drop constraint {}", quoted(&to.mark)));
        key.push(format!("add {}", columns::key_constraint(to)));
    }
    for (name, kind) in columns::all(&to.table) {
        let (column, wanted) = (quoted(name), PostgresDialect.type_name(kind));
        match (found.remove(name), before.get(name)) {
            (None, _) => {
                changes.push(format!("add column {}", columns::definition(&PostgresDialect, (name, kind))))
            }
            (Some(_), None) => return Err(added_by_user(name, &to.table)),
            (Some(now), _) if now == wanted => {}
            (_, Some(was)) => {
                let value = match was {
                    _ if rebuilds => "null".to_owned(),
                    ColumnType::Untyped => "null".to_owned(),
                    // A direct cast to `numeric` keeps only 15 digits.
                    ColumnType::Float => format!("{column}::text::{wanted}"),
                    _ => format!("{column}::{wanted}"),
                };
                changes.push(format!("alter column {column} type {wanted} using {value}"));
            }
        }
        // A column that leaves the key would stay NOT NULL.
        if rebuilds && !name.starts_with("__") {
            loosened.push(format!("alter column {column} drop not null"));
        }
    }
    let unneeded = found.keys().filter(|name| before.contains_key(name.as_str()));
    changes.extend(unneeded.map(|name| format!("drop column {}", quoted(name))));
    Ok([changes, loosened, key])
}
