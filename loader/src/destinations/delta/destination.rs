//! A lake and a ledger, as one Destination.

use std::collections::HashSet;
use std::sync::{Arc, MutexGuard, PoisonError};

use async_trait::async_trait;
use blobsluice_config::{DestinationKind, Pipeline, Resolver, is_implied_name};
use blobsluice_model::digest::digest;
use blobsluice_model::load::TableQuery;
use blobsluice_model::table::TableName;
use blobsluice_model::{Class, Fault};
use blobsluice_storage::lake::Lake;
use futures::{StreamExt, TryStreamExt, stream};
use secrecy::ExposeSecret;

use super::folder::DATA;
use super::log::{self, properties};
use super::options::Options;
use super::session::DeltaSession;
use super::tables::{AT_ONCE, Tables};
use super::{leftovers, outbox};
use crate::destinations::postgres::Postgres;
use crate::destinations::sqlite::Sqlite;
use crate::destinations::url::LEDGER_KEY;
use crate::error::{Error, Result};
use crate::sql::Connector;
use crate::sql::names::LEDGER_SCHEMA;
use crate::transactional::{Access, Session, TableLedger, TableRecord, TransactionalDestination};

pub struct DeltaDestination(Arc<Tables>);

impl DeltaDestination {
    /// `url` is the pipeline's, resolved. It makes no connection.
    pub fn new(url: &str, pipeline: &Pipeline, resolver: &Resolver) -> Result<Self, Fault> {
        let settings = &pipeline.destination;
        let lake = Lake::open(url, settings, resolver)?;
        let (mut place, mut scratch_access) = (format!("{} ", lake.identity()), Access::Read);
        let connector: Box<dyn Connector> = match (&settings.ledger, lake.folder()) {
            (Some(ledger), _) => {
                let url = resolver.secret_url(ledger, LEDGER_KEY)?;
                match DestinationKind::of_url(url.expose_secret()) {
                    Some(DestinationKind::Postgres) => {
                        scratch_access = Access::Scratch;
                        Box::new(Postgres::new(ledger, LEDGER_KEY, settings, resolver)?)
                    }
                    Some(DestinationKind::Sqlite) => {
                        Box::new(Sqlite::new(url.expose_secret(), LEDGER_KEY, resolver)?)
                    }
                    _ => {
                        let cause = format!("`{LEDGER_KEY}` names no known database");
                        return Err(Fault::needs_person(cause, "start it with `postgres://` or `sqlite:`"));
                    }
                }
            }
            (None, Some(folder)) => {
                // This ledger moves with its lake.
                place.clear();
                Box::new(Sqlite::in_own_folder(folder.join(LEDGER_SCHEMA).join("ledger.db")))
            }
            (None, None) => {
                // A name that comes from `--from` is the same for every `--to`.
                let name = &pipeline.name;
                let file = if is_implied_name(name) {
                    format!("{name}-{}", &digest([lake.identity()])[..8])
                } else {
                    name.clone()
                };
                Box::new(Sqlite::new(&format!("sqlite:{file}.db"), LEDGER_KEY, resolver)?)
            }
        };
        let (options, pipeline) = (Options::of(settings), pipeline.name.clone());
        let (known, published, troubled) = Default::default();
        Ok(Self(Arc::new(Tables {
            lake,
            options,
            pipeline,
            connector,
            scratch_access,
            place,
            known,
            published,
            troubled,
        })))
    }

    fn troubled(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.troubled.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The pipeline's tables that have not been dropped.
    async fn records(&self, query: &TableQuery) -> Result<Vec<TableRecord>> {
        let mut records = self.0.ledger(Access::Read).await?.tables(query).await?;
        records.retain(|record| !record.is_dropped());
        Ok(records)
    }

    async fn keep_up_table(&self, record: TableRecord) -> Result<()> {
        let (table, marker) = (self.0.get(&record.table.name), record.required_marker()?);
        let view = self.0.catch_up(&table, marker).await?;
        // It must not fail, or the `resync` that mends the table could not start. `probe` tells of it.
        if view.require_writable(&record.table.name).is_err() {
            self.troubled().insert(record.table.key.id());
        }
        self.0.keep_up(&table, marker, &view).await;
        Ok(())
    }

    /// The record that the table at this name bears, if it is one of this pipeline's.
    async fn record_in_log(&self, name: TableName) -> Result<Option<TableRecord>> {
        let mut snapshot = None;
        match log::refresh(&self.0.folder(&name), &mut snapshot).await {
            Err(fault) if fault.class == Class::Passing => return Err(fault.into()),
            // Other programs' tables need not be readable.
            Err(_) => return Ok(None),
            Ok(()) => {}
        }
        let record = snapshot.and_then(|snapshot| properties::record(&snapshot).ok().flatten());
        Ok(record.filter(|it| it.pipeline == self.0.pipeline && it.table.name == name && !it.is_dropped()))
    }
}

#[async_trait]
impl TransactionalDestination for DeltaDestination {
    async fn open(&self, access: Access) -> Result<Box<dyn Session>> {
        Ok(Box::new(DeltaSession::open(self.0.clone(), access).await?))
    }

    async fn require_writable(&self) -> Result<()> {
        self.0.connector.require_writable().await?;
        Ok(self.0.lake.require_writable(DATA).await?)
    }

    async fn delete_leftovers(&self) -> Result<()> {
        leftovers::delete_all(&self.0).await
    }

    async fn probe(&self) -> Result<()> {
        self.0.lake.probe().await?;
        let ids = Vec::from_iter(self.troubled().clone());
        if ids.is_empty() {
            return Ok(());
        }
        for record in self.records(&TableQuery::Ids(ids.clone())).await? {
            let name = &record.table.name;
            self.0.catch_up(&self.0.get(name), record.required_marker()?).await?.require_writable(name)?;
        }
        self.troubled().retain(|id| !ids.contains(id));
        Ok(())
    }

    async fn publish(&self) -> Result<()> {
        let numbers = outbox::last_numbers(&mut self.0.ledger(Access::Read).await?).await?;
        let behind = numbers.into_iter().filter(|(_, marker, last)| !self.0.is_published(marker, *last));
        let ids: Vec<_> = behind.map(|(id, ..)| id).collect();
        if ids.is_empty() {
            return Ok(());
        }
        for record in self.records(&TableQuery::Ids(ids)).await? {
            self.0.publish(&self.0.get(&record.table.name), record.required_marker()?).await?;
        }
        Ok(())
    }

    async fn keep_up(&self) -> Result<()> {
        let upkeep =
            stream::iter(self.records(&TableQuery::All).await?).map(|record| self.keep_up_table(record));
        upkeep.buffer_unordered(AT_ONCE).try_collect().await
    }

    async fn unrecorded_tables(&self) -> Result<Vec<TableRecord>> {
        self.delete_leftovers().await?;
        let recorded: HashSet<_> =
            self.records(&TableQuery::All).await?.into_iter().map(|it| it.table.name).collect();
        let mut names = Vec::new();
        for schema in self.0.lake.list("").await?.folders {
            let tables = self.0.lake.list(&format!("{schema}/")).await?.folders;
            names.extend(tables.into_iter().map(|name| TableName { schema: schema.clone(), name }));
        }
        names.retain(|name| !recorded.contains(name));
        let found = stream::iter(names).map(|name| self.record_in_log(name)).buffer_unordered(AT_ONCE);
        found.try_filter_map(|record| std::future::ready(Ok::<_, Error>(record))).try_collect().await
    }
}
