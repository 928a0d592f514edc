//! One connection to SQLite.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::table::Capacity;
use rusqlite::Connection;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::block_in_place;

use super::errors::classify;
use super::values;
use crate::error::Result;
use crate::sql::names::quoted_list;
use crate::sql::{BatchColumn, Datum, Executor, Row};
use crate::transactional::Locks;

const MAX_IDLE_CONNECTIONS: usize = 5;

/// The connections to a file that are open and not in use.
pub type IdleConnections = Arc<Mutex<Vec<Connection>>>;

pub struct SqliteConnection {
    /// `None` only while the connection is being dropped.
    connection: Option<Connection>,
    /// Where the connection goes after use. With `None` it is closed.
    return_to: Option<IdleConnections>,
    _write_permit: Option<OwnedSemaphorePermit>,
    /// The key of the database's URL, for messages.
    key: &'static str,
}

impl SqliteConnection {
    pub fn new(
        connection: Connection,
        return_to: Option<IdleConnections>,
        write_permit: Option<OwnedSemaphorePermit>,
        key: &'static str,
    ) -> Self {
        Self { connection: Some(connection), return_to, _write_permit: write_permit, key }
    }

    /// Runs `work`, which blocks, without holding up the runtime's other tasks.
    pub fn blocking<T>(&mut self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let connection =
            self.connection.as_ref().ok_or_else(|| Fault::bug("a closed connection was used"))?;
        block_in_place(|| work(connection)).map_err(|error| classify(error, self.key))
    }
}

impl Drop for SqliteConnection {
    /// A connection with an open transaction is closed, which rolls that back.
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take()
            && connection.is_autocommit()
            && let Some(idle) = &self.return_to
        {
            let mut idle = idle.lock().unwrap_or_else(PoisonError::into_inner);
            idle.truncate(MAX_IDLE_CONNECTIONS - 1);
            idle.push(connection);
        }
    }
}

#[async_trait]
impl Executor for SqliteConnection {
    fn capacity(&self) -> Capacity {
        Capacity::Unbounded
    }

    async fn query(&mut self, sql: &str, parameters: &[Datum]) -> Result<Vec<Row>> {
        self.blocking(|connection| {
            // SQLite numbers its parameters `?1`, `?2` and so on. No name that blobsluice gives has a `$` in it.
            let mut statement = connection.prepare_cached(&sql.replace('$', "?"))?;
            let width = statement.column_count();
            let read = |row: &rusqlite::Row<'_>| {
                let values = (0..width).map(|position| row.get_ref(position).map(values::to_datum));
                values.collect::<Result<_, _>>().map(Row::new)
            };
            let parameters = rusqlite::params_from_iter(parameters.iter().map(values::from_datum));
            statement.query_map(parameters, read)?.collect()
        })
    }

    async fn bulk_insert(
        &mut self,
        table: &str,
        columns: &[BatchColumn<'_>],
        row_count: usize,
    ) -> Result<()> {
        let names = quoted_list(columns.iter().map(|column| column.name));
        let placeholders = vec!["?"; columns.len()].join(",");
        let sql = format!("insert into {table} ({names}) values ({placeholders})");
        self.blocking(|connection| {
            let mut statement = connection.prepare_cached(&sql)?;
            let mut scratch = Vec::new();
            for row in 0..row_count {
                for (position, column) in columns.iter().enumerate() {
                    // A parameter keeps its value from row to row.
                    if row == 0 || !column.is_constant() {
                        let value = values::from_cell(column.cell(row), column.kind, &mut scratch);
                        statement.raw_bind_parameter(position + 1, value)?;
                    }
                }
                statement.raw_execute()?;
            }
            Ok(())
        })
    }

    /// A writer already has the whole database to itself.
    async fn lock(&mut self, _locks: &Locks) -> Result<()> {
        Ok(())
    }

    async fn try_lock(&mut self, _locks: &Locks) -> Result<bool> {
        Ok(true)
    }

    /// SQLite lets nobody end another's transaction, so nobody looks for signs of life.
    async fn heartbeat(&mut self) -> Result<()> {
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        self.blocking(|connection| connection.execute_batch("commit"))
    }
}
