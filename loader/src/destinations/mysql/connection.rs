//! One session's connection: its transaction, its locks, and the rows that may be on their way.

use async_trait::async_trait;
use blobsluice_model::table::{Capacity, MySqlLimits};

use super::bulk::Bulk;
use super::client::{Client, Lender};
use super::locks;
use super::pending::Pending;
use super::text::{StandIns, finished};
use crate::error::{Error, Result};
use crate::sql::{BatchColumn, Datum, Executor, Row};
use crate::transactional::Locks;

pub struct MySqlConnection {
    client: Client,
    pub lender: Lender,
    bulk: Option<Bulk>,
    locks: Locks,
    /// Until the transaction has written something, DDL may commit it.
    pub has_written: bool,
    /// The tables that are to be replaced or renamed after the commit.
    pub stand_ins: StandIns,
    /// The changes to the catalogue that this transaction has begun.
    pub changes: Vec<Pending>,
}

impl MySqlConnection {
    pub fn new(client: Client, lender: Lender) -> Self {
        let (locks, stand_ins, changes) = Default::default();
        Self { client, lender, bulk: None, locks, has_written: false, stand_ins, changes }
    }

    /// The client, once it has finished the rows that were on their way.
    pub async fn client(&mut self) -> Result<&mut Client> {
        if let Some(bulk) = self.bulk.take() {
            bulk.finish(&mut self.client).await?;
        }
        Ok(&mut self.client)
    }

    /// Makes the table with this name match the ledger.
    pub async fn settle(&mut self, table: &str) -> Result<()> {
        self.client().await?;
        super::pending::settle(&mut self.client, &self.lender, &self.changes, table).await
    }
}

#[async_trait]
impl Executor for MySqlConnection {
    fn capacity(&self) -> Capacity {
        Capacity::MySql(MySqlLimits { packet_bytes: self.client.server.max_packet })
    }

    async fn query(&mut self, sql: &str, parameters: &[Datum]) -> Result<Vec<Row>> {
        self.has_written |= !sql.starts_with("select ");
        let sql = finished(sql, parameters, &self.stand_ins)?;
        self.client().await?.run(&sql).await
    }

    async fn bulk_insert(
        &mut self,
        table: &str,
        columns: &[BatchColumn<'_>],
        row_count: usize,
    ) -> Result<()> {
        self.has_written = true;
        let table = super::names::stored(self.stand_ins.get(table).map_or(table, String::as_str));
        let mut bulk = match self.bulk.take_if(|bulk| bulk.can_continue(&table)) {
            Some(bulk) => bulk,
            None => Bulk::start(self.client().await?, table, columns).await?,
        };
        bulk.write(&mut self.client, columns, row_count).await?;
        self.bulk = Some(bulk);
        Ok(())
    }

    async fn lock(&mut self, locks: &Locks) -> Result<()> {
        if self.try_lock(locks).await? { Ok(()) } else { Err(Error::Locked) }
    }

    async fn try_lock(&mut self, wanted: &Locks) -> Result<bool> {
        self.client().await?;
        locks::try_lock(&mut self.client, &mut self.locks, wanted).await
    }

    async fn take_turn(&mut self, name: &str) -> Result<bool> {
        let client = self.client().await?;
        client.is_true(&format!("select get_lock({}, 0)", locks::plain_lock(client, name))).await
    }

    async fn heartbeat(&mut self) -> Result<()> {
        self.client().await?.run("do 0").await.map(drop)
    }

    /// The steps that follow the commit are taken while the transaction's locks are still held.
    async fn commit(&mut self) -> Result<()> {
        self.client().await?.run("commit").await?;
        if !self.changes.is_empty() {
            self.client.run("set autocommit = 1").await?;
        }
        for change in &self.changes {
            change.finish(&mut self.client).await?;
        }
        self.client.give_back().await;
        Ok(())
    }
}
