//! A pipeline's tables in one lake, and the ledger that goes with them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use blobsluice_model::table::{Capacity, TableName};
use blobsluice_storage::lake::Lake;

use super::folder::Folder;
use super::options::Options;
use super::state::View;
use super::table::DeltaTable;
use super::{cleanup, compaction, heartbeat, pending};
use crate::error::{Error, Result};
use crate::sql::{Connector, SqlSession};
use crate::transactional::{Access, TableState, Transaction};

/// How many tables are worked on at once.
pub const AT_ONCE: usize = 4;

pub struct Tables {
    pub lake: Lake,
    pub options: Options,
    pub pipeline: String,
    pub connector: Box<dyn Connector>,
    /// What the ledger is opened for in a comparison, which must see other sessions' commits as they come.
    pub scratch_access: Access,
    /// Keeps this lake's names apart from those of other Destinations that have the same ledger.
    pub place: String,
    pub known: Mutex<HashMap<TableName, Arc<DeltaTable>>>,
    /// By marker, the number of a change that is known to be published.
    pub published: Mutex<HashMap<String, u64>>,
    /// The ids of the tables that could take no changes when they were last kept up.
    pub troubled: Mutex<HashSet<String>>,
}

impl Tables {
    pub fn get(&self, name: &TableName) -> Arc<DeltaTable> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(name.clone()).or_insert_with(|| Arc::new(DeltaTable::new(self.folder(name)))).clone()
    }

    pub fn folder(&self, name: &TableName) -> Folder {
        Folder { lake: self.lake.clone(), name: name.clone(), options: self.options }
    }

    pub async fn ledger(&self, access: Access) -> Result<SqlSession> {
        let access = if access == Access::Scratch { self.scratch_access } else { access };
        let mut ledger = SqlSession::open(&*self.connector, &self.pipeline, access).await?;
        (ledger.place, ledger.capacity) = (self.place.clone(), Capacity::Unbounded);
        Ok(ledger)
    }

    pub fn is_published(&self, marker: &str, number: u64) -> bool {
        let published = self.published.lock().unwrap_or_else(PoisonError::into_inner);
        published.get(marker).is_some_and(|published| *published >= number)
    }

    /// Publishes the table's changes, as far as its state allows.
    pub async fn catch_up(&self, table: &DeltaTable, marker: &str) -> Result<View> {
        let mut reader = self.ledger(Access::Read).await?;
        let view = table.catch_up(&mut reader, marker).await?;
        let are_due = pending::are_due(&mut reader, marker, view.published).await?;
        drop(reader);
        if are_due {
            let mut ledger = self.ledger(Access::Write).await?;
            pending::release(&mut ledger, &table.folder.name, marker, view.published).await?;
            Box::new(ledger).commit().await?;
        }
        self.published
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(marker.to_owned(), view.published);
        Ok(view)
    }

    /// Publishes the table's changes. Fails if it is still there and cannot take them.
    pub async fn publish(&self, table: &DeltaTable, marker: &str) -> Result<View> {
        let view = self.catch_up(table, marker).await?;
        if view.is_behind {
            view.require_writable(&table.folder.name)?;
        }
        Ok(view)
    }

    /// Compacts the table and cleans it up, if either is due. What fails here loses nothing, and is only logged.
    pub async fn keep_up(&self, table: &DeltaTable, marker: &str, view: &View) {
        if let Err(Error::Fault(fault)) = self.try_keep_up(table, marker, view).await {
            tracing::warn!(
                pipeline = self.pipeline,
                "cannot compact or clean up {}: {fault}",
                table.folder.name
            );
        }
    }

    async fn try_keep_up(&self, table: &DeltaTable, marker: &str, view: &View) -> Result<()> {
        let is_sound =
            |view: &View| view.state == TableState::Intact && view.refusal.is_none() && !view.is_behind;
        if !is_sound(view) {
            return Ok(());
        }
        if let Ok(_turn) = table.compacting.try_lock()
            && compaction::is_due(view)
        {
            // Every loader that writes to the table finds it due at the same time.
            let mut ledger = self.ledger(Access::Scratch).await?;
            if ledger.connection.take_turn(&format!("compaction {marker}")).await? {
                heartbeat::during(&mut ledger, compaction::compact(table, view)).await??;
            }
        }
        if cleanup::take_turn(table) {
            let contents = cleanup::list(&table.folder).await?;
            let view = self.publish(table, marker).await?;
            if let Some(snapshot) = view.snapshot.as_ref().filter(|_| is_sound(&view)) {
                cleanup::delete_expired(&table.folder, &contents, snapshot).await?;
            }
        }
        Ok(())
    }
}
