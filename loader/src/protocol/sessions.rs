//! Opens sessions with a pipeline's Destination.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use blobsluice_config::{Pipeline, Resolver};
use blobsluice_model::{Class, Fault};
use blobsluice_tasks::Backoff;
use tokio::sync::{OnceCell, watch};

use super::locks;
use crate::destinations;
use crate::error::{Error, Result};
use crate::transactional::{Access, LEDGER_FORMAT, Session, TransactionalDestination};

/// The pauses are short, since each attempt does its waiting in the Destination.
const LOCK_BACKOFF: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_millis(50));
/// A wait for a lock is logged once it has lasted this long, and from then on it fails the probe.
const LONG_WAIT: Duration = Duration::from_secs(15);

pub struct Sessions {
    pub pipeline: Arc<Pipeline>,
    resolver: Resolver,
    destination: OnceCell<Box<dyn TransactionalDestination>>,
    /// Has a receiver for each wait for a lock that has lasted long.
    long_waits: watch::Sender<()>,
    /// Whether the ledger had this release's format when it was last read.
    is_migrated: AtomicBool,
}

impl Sessions {
    pub fn new(pipeline: Arc<Pipeline>, resolver: Resolver) -> Self {
        Self {
            pipeline,
            resolver,
            destination: OnceCell::new(),
            long_waits: watch::Sender::default(),
            is_migrated: AtomicBool::new(false),
        }
    }

    /// A session that only reads, or `None` while there is no ledger. A ledger in a newer format is refused.
    pub async fn read(&self) -> Result<Option<Box<dyn Session>>> {
        Ok(self.read_with_format().await?.map(|(session, _)| session))
    }

    /// Like [`Self::read`], but also `None` while the ledger has an earlier format.
    pub async fn read_migrated(&self) -> Result<Option<Box<dyn Session>>> {
        Ok(self
            .read_with_format()
            .await?
            .and_then(|(session, format)| (format == LEDGER_FORMAT).then_some(session)))
    }

    async fn read_with_format(&self) -> Result<Option<(Box<dyn Session>, u64)>> {
        let mut session = self.destination().await?.open(Access::Read).await?;
        let format = session.format().await?;
        self.is_migrated.store(format == Some(LEDGER_FORMAT), Ordering::Relaxed);
        match format {
            Some(format) if format > LEDGER_FORMAT => {
                let cause = format!(
                    "the ledger has format {format}, and this release knows formats up to {LEDGER_FORMAT}"
                );
                Err(Fault::needs_person(cause, "upgrade blobsluice").into())
            }
            _ => Ok(format.map(|format| (session, format))),
        }
    }

    /// Brings a ledger of an earlier format up to this one.
    async fn migrate(&self) -> Result<()> {
        if self.read_with_format().await?.is_none_or(|(_, format)| format == LEDGER_FORMAT) {
            return Ok(());
        }
        // Only a ledger in a publication needs its repair first, so one that is in use does not wait for it.
        match self.repair().await {
            Ok(()) | Err(Error::Locked) => {}
            Err(error) => return Err(error),
        }
        match self.migrate_once().await {
            Err(Error::Fault(fault)) if fault.class == Class::NeedsPerson => {
                let cause = format!("cannot bring the ledger to format {LEDGER_FORMAT}: {}", fault.cause);
                Err(Fault::needs_person(
                    cause,
                    "sync once as the user that owns the ledger; `check` names what this one lacks",
                )
                .into())
            }
            result => result,
        }
    }

    async fn migrate_once(&self) -> Result<()> {
        let mut session = self.lock_ledger().await?;
        if session.format().await?.is_some_and(|format| format < LEDGER_FORMAT) {
            session.migrate_ledger().await?;
            session.commit().await?;
            tracing::info!(pipeline = self.pipeline.name, "the ledger now has format {LEDGER_FORMAT}");
        }
        Ok(())
    }

    /// Adds what a ledger from an earlier release lacks, and keeps its format.
    pub async fn repair(&self) -> Result<()> {
        let Some(mut reader) = self.read().await? else { return Ok(()) };
        if !reader.needs_repair().await? {
            return Ok(());
        }
        drop(reader);
        let mut session = self.lock_ledger().await?;
        session.repair_ledger().await?;
        session.commit().await
    }

    async fn lock_ledger(&self) -> Result<Box<dyn Session>> {
        let mut session = self.destination().await?.open(Access::Write).await?;
        session.lock(&locks::exclusive(locks::LEDGER)).await?;
        Ok(session)
    }

    /// A short transaction, which is rolled back if it is dropped.
    pub async fn write(&self) -> Result<Box<dyn Session>> {
        self.open(Access::Write).await
    }

    pub async fn open(&self, access: Access) -> Result<Box<dyn Session>> {
        if access.commits() && !self.is_migrated.load(Ordering::Relaxed) {
            self.migrate().await?;
        }
        self.destination().await?.open(access).await
    }

    /// Fails if the Destination takes no writes, or if one has waited long for a lock.
    pub async fn probe(&self) -> Result<()> {
        if self.open(Access::Read).await?.is_read_only().await? {
            let remedy = "check that `destination.url` names the primary, and that its disk has room";
            return Err(Fault::passing("the Destination is read-only").with_remedy(remedy).into());
        }
        if self.long_waits.receiver_count() > 0 {
            let cause = "a load is waiting for a lock that another transaction in the Destination holds";
            return Err(Fault::passing(cause).with_remedy("unless that is a long load, end it").into());
        }
        self.destination().await?.probe().await
    }

    /// Repeats `attempt` for as long as it finds a lock taken. There is no limit, since a load that holds it either
    /// makes progress or is ended once it has stalled (rule 10), and another program's transaction is not ours to end.
    pub async fn retry_while_locked<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut retries = LOCK_BACKOFF.start();
        let (started, mut long_wait) = (Instant::now(), None);
        loop {
            match attempt().await {
                Err(Error::Locked) => {}
                result => return result,
            }
            if long_wait.is_none() && started.elapsed() > LONG_WAIT {
                tracing::warn!(
                    pipeline = self.pipeline.name,
                    "waiting for another transaction in the Destination"
                );
                long_wait = Some(self.long_waits.subscribe());
            }
            if !retries.pause().await {
                return Err(Error::Locked);
            }
        }
    }

    pub async fn destination(&self) -> Result<&dyn TransactionalDestination> {
        let open = || async { destinations::open(&self.pipeline, &self.resolver) };
        Ok(self.destination.get_or_try_init(open).await?.as_ref())
    }
}
