//! PostgreSQL: a pool of connections, advisory locks, and binary COPY.

mod catalogue;
mod copy;
mod errors;
mod parameters;
mod tls;
mod url;

use std::collections::HashSet;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use blobsluice_config::{Destination, Resolver};
use blobsluice_model::digest::digest;
use blobsluice_model::table::{Table, TableName};
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use deadpool_postgres::{Manager, Object, Pool, PoolError};
use futures::SinkExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_postgres::config::Host;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Config, CopyInSink};

use self::errors::classify;
use crate::sql::columns::{self, Feed};
use crate::sql::{Alteration, Connection, Datum, Dialect, Engine, Row, unreachable_destination};
use crate::store::{Lock, TableRecord, locked};

/// By this name a waiter knows the backends that it may end.
const APPLICATION: &str = "blobsluice";
/// Beside those that write, so that a claim never waits for a load.
const READERS: usize = 2;
/// A COPY is ended and begun again this often, so that its `query_start` shows progress.
const PULSE: Duration = Duration::from_secs(1);
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Postgres {
    pool: Pool,
    writers: Arc<Semaphore>,
    stall_timeout: Duration,
}

impl Postgres {
    pub fn new(url: &str, settings: &Destination, resolver: &Resolver) -> Result<Self> {
        let (config, tls) = url::parse(url, resolver)?;
        let connections = settings.connections.unwrap_or_else(|| usual_connections(&config));
        let pool = Pool::builder(Manager::new(config, tls)).max_size(connections + READERS).build();
        let writers = Arc::new(Semaphore::new(connections));
        Ok(Self { pool: pool.map_err(Fault::bug)?, writers, stall_timeout: settings.stall_timeout })
    }
}

/// Backends that outnumber their cores wait for one another's locks, and load more slowly than fewer would.
fn usual_connections(config: &Config) -> usize {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    };
    let cores = std::thread::available_parallelism().ok().filter(|_| config.get_hosts().iter().all(is_here));
    cores.map_or(4, |cores| cores.get().clamp(2, 4))
}

#[async_trait]
impl Engine for Postgres {
    async fn connect(&self, writes: bool) -> Result<Box<dyn Connection>> {
        let turn = if writes { self.writers.clone().acquire_owned().await.ok() } else { None };
        let client = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => classify(error),
            other => unreachable_destination(other),
        })?;
        let stall_timeout = self.stall_timeout;
        let mut link =
            Link { client: Some(client), in_transaction: writes, copy: None, stall_timeout, _turn: turn };
        if writes {
            // A table that is being filled has no statistics yet, and the planner would scan it for each file.
            let begin = format!(
                "begin isolation level read committed; set local lock_timeout = {}; set local statement_timeout = 0; \
                 set local idle_in_transaction_session_timeout = {}; set local enable_seqscan = off; \
                 set local jit = off; set local timezone = 'UTC'; set local datestyle = 'ISO'; \
                 set local extra_float_digits = 1",
                LOCK_TIMEOUT.as_millis(),
                stall_timeout.as_millis().min(i32::MAX as u128),
            );
            link.run(&begin).await?;
        }
        Ok(Box::new(link))
    }
}

struct Link {
    /// `None` only while it is dropped.
    client: Option<Object>,
    in_transaction: bool,
    copy: Option<Copy>,
    stall_timeout: Duration,
    _turn: Option<OwnedSemaphorePermit>,
}

/// A COPY under way. Batches of one table share it.
struct Copy {
    place: String,
    sink: Pin<Box<CopyInSink<Bytes>>>,
    started: Instant,
    unsent: Vec<u8>,
}

impl Copy {
    async fn send(&mut self) -> Result<()> {
        self.sink.feed(std::mem::take(&mut self.unsent).into()).await.map_err(classify)
    }
}

impl Link {
    async fn client(&mut self) -> Result<&Object> {
        if let Some(mut copy) = self.copy.take() {
            copy.unsent.extend(copy::TRAILER);
            copy.send().await?;
            copy.sink.as_mut().finish().await.map_err(classify)?;
        }
        self.client.as_ref().ok_or_else(|| Fault::bug("a closed connection was used"))
    }

    async fn run(&mut self, statements: &str) -> Result<()> {
        let ran = self.client().await?.batch_execute(statements).await;
        self.settle(ran).await
    }

    /// After a wait for a lock, ends every transaction of ours that has stalled (rule 10). Inside COPY, none of
    /// the server's own timeouts would.
    async fn settle<T>(&mut self, result: Result<T, tokio_postgres::Error>) -> Result<T> {
        let result = result.map_err(classify);
        if result.as_ref().is_err_and(|fault| *fault == locked()) {
            let stalled = format!(
                "application_name = '{APPLICATION}' and datname = current_database() and usename = session_user \
                 and xact_start is not null and wait_event in ('ClientRead', 'ClientWrite') \
                 and state_change < clock_timestamp() - interval '{} ms'",
                self.stall_timeout.as_millis(),
            );
            let client = self.client().await?;
            client.batch_execute("rollback").await.map_err(classify)?;
            let end = format!("select pg_terminate_backend(pid) from pg_stat_activity where {stalled}");
            client.batch_execute(&end).await.map_err(classify)?;
            self.in_transaction = false;
        }
        result
    }
}

impl Drop for Link {
    /// The server rolls back when the connection closes.
    fn drop(&mut self) {
        drop(self.client.take_if(|_| self.in_transaction).map(Object::take));
    }
}

#[async_trait]
impl Connection for Link {
    fn dialect(&self) -> &'static dyn Dialect {
        &catalogue::PostgresDialect
    }

    async fn query(&mut self, sql: &str, parameters: &[Datum]) -> Result<Vec<Row>> {
        let typed = parameters.iter().map(|datum| (datum as &(dyn ToSql + Sync), parameters::type_of(datum)));
        let rows = self.client().await?.query_typed(sql, &typed.collect::<Vec<_>>()).await;
        let read = |row: tokio_postgres::Row| {
            let datum = |(at, column): (usize, &tokio_postgres::Column)| match *column.type_() {
                Type::INT8 => {
                    row.try_get::<_, Option<i64>>(at).map(|it| it.map_or(Datum::Null, Datum::Number))
                }
                _ => row.try_get::<_, Option<String>>(at).map(|it| it.map_or(Datum::Null, Datum::Text)),
            };
            row.columns()
                .iter()
                .enumerate()
                .map(datum)
                .collect::<Result<Vec<_>, _>>()
                .map(|data| Row(data.into_iter()))
        };
        self.settle(rows).await?.into_iter().map(|row| read(row).map_err(Fault::bug)).collect()
    }

    async fn lock(&mut self, locks: &[(String, Lock)]) -> Result<()> {
        let statement = |(name, lock): &(String, Lock)| {
            let shared = if *lock == Lock::Shared { "_shared" } else { "" };
            format!(
                "select pg_advisory_xact_lock{shared}(x'{}'::bigint);",
                &digest([APPLICATION, name])[..16]
            )
        };
        self.run(&locks.iter().map(statement).collect::<String>()).await
    }

    async fn pulse(&mut self) -> Result<()> {
        self.run("select").await
    }

    async fn commit(&mut self) -> Result<()> {
        // COMMIT of a failed transaction reports no error, but any other statement does.
        self.run("select; commit").await?;
        self.in_transaction = false;
        Ok(())
    }

    async fn exists(&mut self, name: &TableName) -> Result<bool> {
        catalogue::exists(self, name).await
    }

    async fn marks(&mut self) -> Result<HashSet<(String, String)>> {
        catalogue::marks(self).await
    }

    async fn columns(&mut self, record: &TableRecord) -> Result<Option<Vec<(String, String)>>> {
        catalogue::columns(self, record).await
    }

    async fn create_schema(&mut self, schema: &str) -> Result<()> {
        catalogue::create_schema(self, schema).await
    }

    async fn stored_columns(&mut self, name: &TableName) -> Result<Vec<String>> {
        catalogue::stored_columns(self, name).await
    }

    async fn alter(&mut self, from: &Table, to: &TableRecord, alteration: Alteration) -> Result<()> {
        catalogue::alter(self, from, to, alteration).await
    }

    async fn insert(&mut self, place: &str, feeds: &[Feed<'_>], rows: usize) -> Result<()> {
        let mut copy = match self.copy.take_if(|copy| copy.place == place && copy.started.elapsed() < PULSE) {
            Some(copy) => copy,
            None => {
                let statement = format!(
                    "copy {place} ({}) from stdin binary",
                    columns::names(feeds.iter().map(|it| it.name))
                );
                let sink = self.client().await?.copy_in(&statement).await;
                Copy {
                    place: place.to_owned(),
                    sink: Box::pin(self.settle(sink).await?),
                    started: Instant::now(),
                    unsent: copy::HEADER.to_vec(),
                }
            }
        };
        let mut rows = 0..rows;
        while !rows.is_empty() {
            copy::encode(feeds, &mut rows, &mut copy.unsent)?;
            if copy.unsent.len() >= copy::MESSAGE_BYTES {
                copy.send().await?;
            }
        }
        self.copy = Some(copy);
        Ok(())
    }
}
