//! SQLite: one writer at a time, beside any number of readers.

mod catalogue;
mod definitions;
mod values;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_model::table::{Table, TableName};
use blobsluice_model::{Fault, Result};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{ErrorCode, OpenFlags};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;

use self::catalogue::SqliteDialect;
use crate::sql::columns::{self, Feed};
use crate::sql::{Alteration, Connection, Datum, Dialect, Engine, Row, added_by_user};
use crate::store::{Lock, TableRecord, locked};

const BUSY_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_IDLE: usize = 4;

/// Connections that are not in use.
type Idle = Arc<Mutex<Vec<rusqlite::Connection>>>;

pub struct Sqlite {
    path: PathBuf,
    idle: Idle,
    writer: Arc<Semaphore>,
}

impl Sqlite {
    pub fn new(path: PathBuf) -> Self {
        Self { path, idle: Idle::default(), writer: Arc::new(Semaphore::new(1)) }
    }

    fn open(&self, writes: bool) -> rusqlite::Result<(rusqlite::Connection, Option<Idle>)> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.path.exists() {
            idle.clear();
            // Reading must not make the file.
            if !writes && self.path.parent().is_none_or(|folder| folder == Path::new("") || folder.is_dir()) {
                return Ok((rusqlite::Connection::open_in_memory()?, None));
            }
        }
        let connection = match idle.pop() {
            Some(connection) => connection,
            None => rusqlite::Connection::open_with_flags(
                &self.path,
                OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI,
            )?,
        };
        drop(idle);
        connection.busy_timeout(BUSY_TIMEOUT)?;
        if writes {
            // Without the last two, making a table anew would fail on a view of it, or cascade to other tables.
            connection.execute_batch(
                "pragma journal_mode = wal; pragma cache_size = -32768; pragma legacy_alter_table = on; \
                 pragma foreign_keys = off; begin immediate",
            )?;
        }
        Ok((connection, Some(self.idle.clone())))
    }
}

#[async_trait]
impl Engine for Sqlite {
    async fn connect(&self, writes: bool) -> Result<Box<dyn Connection>> {
        let turn = if writes { self.writer.clone().acquire_owned().await.ok() } else { None };
        let (connection, idle) = block_in_place(|| self.open(writes)).map_err(classify)?;
        Ok(Box::new(Link { connection: Some(connection), idle, _turn: turn }))
    }
}

fn classify(error: rusqlite::Error) -> Fault {
    let cause = format!("SQLite says: {error}");
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => locked(),
        Some(ErrorCode::FileLockingProtocolFailed | ErrorCode::SchemaChanged) => Fault::passing(cause),
        Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig) => {
            Fault::bad_file(cause, "mend the file, or the constraint or trigger that refuses it")
        }
        _ => Fault::needs_person(
            cause,
            "check that `destination.url` names a database that can be written, with room on its disk",
        ),
    }
}

struct Link {
    /// `None` only while it is dropped.
    connection: Option<rusqlite::Connection>,
    idle: Option<Idle>,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Link {
    fn with<T>(&mut self, work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T>) -> Result<T> {
        let connection =
            self.connection.as_ref().ok_or_else(|| Fault::bug("a closed connection was used"))?;
        block_in_place(|| work(connection)).map_err(classify)
    }
}

impl Drop for Link {
    /// Closing a connection rolls its transaction back.
    fn drop(&mut self) {
        if let Some((connection, idle)) =
            self.connection.take().filter(|it| it.is_autocommit()).zip(self.idle.take())
        {
            let mut idle = idle.lock().unwrap_or_else(PoisonError::into_inner);
            idle.truncate(MOST_IDLE);
            idle.push(connection);
        }
    }
}

#[async_trait]
impl Connection for Link {
    fn dialect(&self) -> &'static dyn Dialect {
        &SqliteDialect
    }

    async fn query(&mut self, sql: &str, parameters: &[Datum]) -> Result<Vec<Row>> {
        let parameters = parameters.iter().map(|datum| match datum {
            Datum::Null => Value::Null,
            Datum::Number(number) => Value::Integer(*number),
            Datum::Text(text) => Value::Text(text.clone()),
            Datum::List(items) => Value::Text(serde_json::json!(items).to_string()),
        });
        let datum = |value: ValueRef<'_>| match value {
            ValueRef::Integer(number) => Datum::Number(number),
            ValueRef::Text(text) => Datum::Text(String::from_utf8_lossy(text).into_owned()),
            _ => Datum::Null,
        };
        self.with(|connection| {
            // No name of ours has a `$` in it.
            let mut statement = connection.prepare_cached(&sql.replace('$', "?"))?;
            let width = statement.column_count();
            let read = |row: &rusqlite::Row<'_>| {
                (0..width).map(|at| row.get_ref(at).map(datum)).collect::<Result<Vec<_>, _>>()
            };
            statement
                .query_map(rusqlite::params_from_iter(parameters), |row| Ok(Row(read(row)?.into_iter())))?
                .collect()
        })
    }

    /// A writer has the whole database.
    async fn lock(&mut self, _locks: &[(String, Lock)]) -> Result<()> {
        Ok(())
    }

    /// Nobody can end another's transaction, so nobody asks.
    async fn pulse(&mut self) -> Result<()> {
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        self.with(|connection| connection.execute_batch("commit"))
    }

    async fn exists(&mut self, name: &TableName) -> Result<bool> {
        self.with(|connection| catalogue::exists(connection, name))
    }

    async fn marks(&mut self) -> Result<HashSet<(String, String)>> {
        self.with(catalogue::marks)
    }

    async fn columns(&mut self, record: &TableRecord) -> Result<Option<Vec<(String, String)>>> {
        self.with(|connection| catalogue::columns(connection, record))
    }

    /// The schema is part of each table's name.
    async fn create_schema(&mut self, _schema: &str) -> Result<()> {
        Ok(())
    }

    async fn stored_columns(&mut self, name: &TableName) -> Result<Vec<String>> {
        self.with(|connection| catalogue::stored_columns(connection, name))
    }

    async fn alter(&mut self, from: &Table, to: &TableRecord, alteration: Alteration) -> Result<()> {
        let added = self.with(|connection| catalogue::user_columns(connection, from))?;
        let wanted = columns::all(&to.table);
        if let Some(it) =
            added.iter().find(|it| wanted.iter().any(|(name, _)| it.name.eq_ignore_ascii_case(name)))
        {
            return Err(added_by_user(&it.name, &to.table));
        }
        self.with(|connection| catalogue::alter(connection, from, to, &added, alteration))
    }

    async fn insert(&mut self, place: &str, feeds: &[Feed<'_>], rows: usize) -> Result<()> {
        let (names, marks) =
            (columns::names(feeds.iter().map(|feed| feed.name)), vec!["?"; feeds.len()].join(","));
        self.with(|connection| {
            let mut statement =
                connection.prepare_cached(&format!("insert into {place} ({names}) values ({marks})"))?;
            let mut scratch = Vec::new();
            for row in 0..rows {
                for (at, feed) in feeds.iter().enumerate().filter(|(_, feed)| row == 0 || feed.varies()) {
                    statement.raw_bind_parameter(
                        at + 1,
                        values::stored(feed.cell(row), feed.kind, &mut scratch),
                    )?;
                }
                statement.raw_execute()?;
            }
            Ok(())
        })
    }
}
