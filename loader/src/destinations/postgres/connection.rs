//! One connection to PostgreSQL: its transaction, its locks, and the COPY that may be under way.

use std::time::Duration;

use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::digest::digest;
use blobsluice_model::table::Capacity;
use futures::TryStreamExt;
use tokio_postgres::Client;

use super::copy::CopyIn;
use super::datum;
use super::endpoint::APPLICATION_NAME;
use super::errors::classify;
use super::loan::Loan;
use super::watchdog::{Wait, Watchdog};
use crate::error::{Error, Result};
use crate::sql::names::quoted_list;
use crate::sql::{BatchColumn, Datum, Executor, Row};
use crate::transactional::{LockMode, Locks};

/// How long a transaction waits for a lock before it looks for a stalled holder.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

pub struct PostgresConnection {
    /// `None` only while the connection is being dropped.
    loan: Option<Loan>,
    watchdog: Watchdog,
    in_transaction: bool,
    /// Whether the last request was answered in full, and with no error. Only then is the connection used again: an
    /// error may mean that its server has become a standby.
    is_sound: bool,
    copy: Option<CopyIn>,
    stall_timeout: Duration,
}

impl PostgresConnection {
    pub fn new(loan: Loan, watchdog: Watchdog, stall_timeout: Duration) -> Self {
        Self { loan: Some(loan), watchdog, in_transaction: false, is_sound: true, copy: None, stall_timeout }
    }

    pub async fn begin(&mut self) -> Result<()> {
        // Sequential scans are off because a table that is being filled has no statistics yet, and the planner would
        // scan it for each file.
        let begin = format!(
            "begin isolation level read committed; set local lock_timeout = {}; set local statement_timeout = 0; \
             set local idle_in_transaction_session_timeout = {}; set local enable_seqscan = off; \
             set local jit = off; set local timezone = 'UTC'; set local datestyle = 'ISO'; \
             set local extra_float_digits = 1",
            LOCK_TIMEOUT.as_millis(),
            self.stall_timeout.as_millis().min(i32::MAX as u128),
        );
        self.run_script(&begin).await?;
        self.in_transaction = true;
        Ok(())
    }

    /// Runs statements that have no parameters, in one round trip.
    pub async fn run_script(&mut self, statements: &str) -> Result<()> {
        let result = self.send_script(statements).await?;
        self.handle_errors(result).await
    }

    /// Like [`Self::run_script`], but the statements' own error is left to the caller.
    pub async fn send_script(&mut self, statements: &str) -> Result<Result<(), tokio_postgres::Error>> {
        let statements = self.start_request(statements).await?;
        let result = self.watchdog.watch(self.wait(), self.client()?.batch_execute(&statements)).await?;
        self.is_sound = result.is_ok();
        Ok(result)
    }

    /// Each row is a wait of its own, so that a long answer over a slow network shows life.
    async fn send_query(
        &mut self,
        sql: &str,
        parameters: &[Datum],
    ) -> Result<Result<Vec<Row>, tokio_postgres::Error>> {
        let sql = self.start_request(sql).await?;
        let parameters: Vec<_> = parameters.iter().map(datum::typed).collect();
        let mut answer =
            match self.watchdog.watch(self.wait(), self.client()?.query_typed_raw(&sql, parameters)).await? {
                Ok(answer) => Box::pin(answer),
                Err(error) => return Ok(Err(error)),
            };
        let mut rows = Vec::new();
        loop {
            match self.watchdog.watch(self.wait(), answer.try_next()).await? {
                Ok(Some(row)) => rows.push(datum::read_row(&row).map_err(Fault::bug)?),
                Ok(None) => break,
                Err(error) => return Ok(Err(error)),
            }
        }
        self.is_sound = true;
        Ok(Ok(rows))
    }

    /// Finishes a COPY that is under way, and gives the text to send for `sql`.
    async fn start_request(&mut self, sql: &str) -> Result<String> {
        self.is_sound = false;
        if let Some(copy) = self.copy.take() {
            self.watchdog.watch(self.wait(), copy.finish()).await??;
        }
        Ok(self.watchdog.tagged(sql))
    }

    fn client(&self) -> Result<&Client> {
        Ok(self.loan.as_ref().ok_or_else(|| Fault::bug("a closed connection was used"))?.client())
    }

    fn classify(&self, error: tokio_postgres::Error) -> Error {
        classify(error, self.watchdog.key())
    }

    fn wait(&self) -> Wait {
        if self.in_transaction { Wait::InTransaction } else { Wait::Statement }
    }

    /// Classes a statement's error. If it waited too long for a lock, this rolls back and ends stalled transactions.
    pub async fn handle_errors<T>(&mut self, result: Result<T, tokio_postgres::Error>) -> Result<T> {
        let result = result.map_err(|error| self.classify(error));
        if matches!(result, Err(Error::Locked)) {
            self.end_stalled_after("rollback").await?;
            self.in_transaction = false;
        }
        result
    }

    /// Ends every transaction of blobsluice's that has stalled (rule 10). None of the server's own timeouts ends one
    /// that is inside a COPY.
    async fn end_stalled_after(&mut self, rollback: &str) -> Result<()> {
        let end_stalled = format!(
            "select pg_stat_clear_snapshot(); select pg_terminate_backend(pid) from pg_stat_activity \
             where application_name = '{APPLICATION_NAME}' and datname = current_database() \
             and usename = session_user and xact_start is not null and wait_event in ('ClientRead', 'ClientWrite') \
             and state_change < clock_timestamp() - interval '{} ms'",
            self.stall_timeout.as_millis(),
        );
        self.send_script(rollback).await?.map_err(|error| self.classify(error))?;
        self.send_script(&end_stalled).await?.map_err(|error| self.classify(error))
    }

    async fn start_copy(&mut self, table: &str, columns: &[BatchColumn<'_>]) -> Result<CopyIn> {
        let names = quoted_list(columns.iter().map(|column| column.name));
        let statement = self.start_request(&format!("copy {table} ({names}) from stdin binary")).await?;
        let sink = self.watchdog.watch(self.wait(), self.client()?.copy_in(&statement)).await?;
        // No rollback is tried, since after a COPY that failed to start the client can mismatch the server's answers.
        Ok(CopyIn::new(table, sink.map_err(|error| self.classify(error))?, self.watchdog.key()))
    }
}

/// An advisory lock is named by a number: the first 64 bits of its name's digest.
fn lock_number(name: &str) -> String {
    format!("x'{}'::bigint", &digest([APPLICATION_NAME, name])[..16])
}

fn lock_statements(locks: &Locks) -> String {
    let mut script = String::new();
    for (name, mode) in locks {
        let function = match mode {
            LockMode::Shared => "pg_advisory_xact_lock_shared",
            LockMode::Exclusive => "pg_advisory_xact_lock",
        };
        script += &format!("select {function}({});", lock_number(name));
    }
    script
}

impl Drop for PostgresConnection {
    fn drop(&mut self) {
        let Some(loan) = self.loan.take() else { return };
        if !self.is_sound {
            drop(loan);
        } else if self.in_transaction {
            loan.roll_back_and_give_back();
        } else {
            loan.give_back();
        }
    }
}

#[async_trait]
impl Executor for PostgresConnection {
    fn capacity(&self) -> Capacity {
        Capacity::PostgresPage
    }

    async fn query(&mut self, sql: &str, parameters: &[Datum]) -> Result<Vec<Row>> {
        let result = self.send_query(sql, parameters).await?;
        self.handle_errors(result).await
    }

    async fn bulk_insert(
        &mut self,
        table: &str,
        columns: &[BatchColumn<'_>],
        row_count: usize,
    ) -> Result<()> {
        let mut copy = match self.copy.take_if(|copy| copy.can_continue(table)) {
            Some(copy) => copy,
            None => self.start_copy(table, columns).await?,
        };
        self.watchdog.watch(self.wait(), copy.write(columns, row_count)).await??;
        self.copy = Some(copy);
        Ok(())
    }

    async fn lock(&mut self, locks: &Locks) -> Result<()> {
        self.run_script(&lock_statements(locks)).await
    }

    async fn try_lock(&mut self, locks: &Locks) -> Result<bool> {
        let script = format!("savepoint locking; {} release locking", lock_statements(locks));
        match self.send_script(&script).await?.map_err(|error| self.classify(error)) {
            Err(Error::Locked) => {
                self.end_stalled_after("rollback to locking; release locking").await.map(|()| false)
            }
            result => result.map(|()| true),
        }
    }

    async fn take_turn(&mut self, name: &str) -> Result<bool> {
        let sql = format!("select 1::bigint where pg_try_advisory_xact_lock({})", lock_number(name));
        Ok(!self.query(&sql, &[]).await?.is_empty())
    }

    async fn heartbeat(&mut self) -> Result<()> {
        self.run_script("select").await
    }

    async fn commit(&mut self) -> Result<()> {
        // COMMIT of a failed transaction reports no error, but any other statement does.
        self.run_script("select; commit").await?;
        self.in_transaction = false;
        Ok(())
    }
}
