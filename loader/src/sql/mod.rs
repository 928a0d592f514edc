//! The ledger and the tables in a SQL database. Users' text is always a parameter or a quoted name.

pub mod columns;
mod ledger;
mod rows;
mod tables;

use std::collections::HashSet;

use async_trait::async_trait;
use blobsluice_model::table::{Capacity, Table, TableName};
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use self::columns::Feed;
use crate::store::{Lock, Session, Store, TableRecord};

const LEDGER_SCHEMA: &str = "_blobsluice";

#[async_trait]
pub trait Engine: Send + Sync {
    /// With `writes`, inside a transaction that is rolled back if the connection is dropped.
    async fn connect(&self, writes: bool) -> Result<Box<dyn Connection>>;
}

/// What SQL databases do differently.
#[async_trait]
pub trait Connection: Send {
    fn dialect(&self) -> &'static dyn Dialect;

    /// Parameters are `$1`, `$2`, ..., and columns are text or whole numbers.
    async fn query(&mut self, sql: &str, parameters: &[Datum]) -> Result<Vec<Row>>;
    async fn lock(&mut self, locks: &[(String, Lock)]) -> Result<()>;
    async fn pulse(&mut self) -> Result<()>;
    async fn commit(&mut self) -> Result<()>;

    async fn exists(&mut self, name: &TableName) -> Result<bool>;
    /// The marks of every table that has one, each with the table's place.
    async fn marks(&mut self) -> Result<HashSet<(String, String)>>;
    /// The names and types of the table's columns, if it bears the mark. They hold until the transaction ends.
    async fn columns(&mut self, record: &TableRecord) -> Result<Option<Vec<(String, String)>>>;
    /// The names of the columns that the database does not compute.
    async fn stored_columns(&mut self, name: &TableName) -> Result<Vec<String>>;
    async fn create_schema(&mut self, schema: &str) -> Result<()>;
    /// Gives a table the columns and key of `to`, in place of those of `from`. Columns that users added stay.
    async fn alter(&mut self, from: &Table, to: &TableRecord, alteration: Alteration) -> Result<()>;
    async fn insert(&mut self, place: &str, feeds: &[Feed<'_>], rows: usize) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// The table only gains columns and wider types, and its rows are cast.
    Grow,
    /// The table is empty, and may lose columns or get any type and key.
    Rebuild,
}

pub fn added_by_user(column: &str, table: &Table) -> Fault {
    let cause = format!("a file has the column {column}, which someone has added to {}", table.name);
    Fault::bad_file(cause, "rename the column in the table")
}

pub trait Dialect: Sync {
    fn capacity(&self) -> Capacity;
    /// A test that a float column would change the value of this integer or decimal column, which is quoted.
    fn beyond_float(&self, column: &str) -> String;
    /// The table as a statement names it.
    fn place(&self, name: &TableName) -> String;
    fn is_reserved(&self, schema: &str) -> bool;
    fn type_name(&self, kind: ColumnType) -> &'static str;
    /// Follows a text type, to make it sort by bytes.
    fn by_bytes(&self) -> &'static str;
    /// A test that a value is in the list that this parameter holds.
    fn among(&self, parameter: usize) -> String;
    /// A query that gives these rows in order, and its parameters.
    fn rows(&self, rows: Vec<Vec<Datum>>) -> (String, Vec<Datum>);
    /// Ends a query, to keep its rows from changing.
    fn for_share(&self) -> &'static str;
    /// A statement that makes a temporary table, which lasts no longer than the transaction needs it.
    fn create_temporary(&self, name: &str, columns: &str) -> Vec<String>;
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(untagged)]
pub enum Datum {
    Null,
    Number(i64),
    Text(String),
    /// Of one kind, apart from NULLs.
    List(Vec<Datum>),
}

impl<T: Into<Datum>> FromIterator<T> for Datum {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl From<u64> for Datum {
    fn from(number: u64) -> Self {
        Self::Number(number.cast_signed())
    }
}

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Datum {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

/// Read from left to right. NULL reads as empty text or 0.
pub struct Row(pub std::vec::IntoIter<Datum>);

impl Row {
    pub fn text(&mut self) -> String {
        if let Some(Datum::Text(text)) = self.0.next() { text } else { String::new() }
    }

    pub fn number(&mut self) -> u64 {
        if let Some(Datum::Number(number)) = self.0.next() { number.cast_unsigned() } else { 0 }
    }
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn unreachable_destination(cause: impl std::fmt::Display) -> Fault {
    Fault::passing(format!("cannot reach the Destination: {cause}")).with_remedy("check `destination.url`")
}

pub struct SqlStore {
    engine: Box<dyn Engine>,
    pipeline: String,
}

struct SqlSession {
    connection: Box<dyn Connection>,
    dialect: &'static dyn Dialect,
    pipeline: String,
    writes: bool,
    /// The ids of the tables that are staged.
    staged: HashSet<String>,
    batches: i64,
    /// What `__loaded_at` gets, in microseconds.
    started_at: i64,
}

impl SqlStore {
    pub fn new(engine: Box<dyn Engine>, pipeline: &str) -> Self {
        Self { engine, pipeline: pipeline.to_owned() }
    }

    async fn session(&self, writes: bool) -> Result<Box<dyn Session>> {
        let connection = self.engine.connect(writes).await?;
        Ok(Box::new(SqlSession {
            dialect: connection.dialect(),
            connection,
            pipeline: self.pipeline.clone(),
            writes,
            staged: HashSet::new(),
            batches: 0,
            started_at: chrono::Utc::now().timestamp_micros(),
        }))
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn read(&self) -> Result<Box<dyn Session>> {
        self.session(false).await
    }

    async fn write(&self) -> Result<Box<dyn Session>> {
        self.session(true).await
    }
}

impl SqlSession {
    async fn execute(&mut self, sql: &str, parameters: &[Datum]) -> Result<()> {
        self.connection.query(sql, parameters).await.map(drop)
    }

    async fn number(&mut self, sql: &str, parameters: &[Datum]) -> Result<u64> {
        Ok(self.connection.query(sql, parameters).await?.pop().map_or(0, |mut row| row.number()))
    }
}

#[async_trait]
impl Session for SqlSession {
    async fn lock(&mut self, locks: &[(String, Lock)]) -> Result<()> {
        if locks.is_empty() { Ok(()) } else { self.connection.lock(locks).await }
    }

    async fn pulse(&mut self) -> Result<()> {
        self.connection.pulse().await
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.connection.commit().await
    }
}
