//! Rule 5: the ledger records the pipeline's newest settings, and refuses commits under others.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use blobsluice_model::load::Plan;
use blobsluice_model::{Class, Fault};
use blobsluice_tasks::Backoff;

use super::locks;
use super::newest::{NewestPipeline, agrees_with};
use super::sessions::Sessions;
use crate::error::{Error, Result};
use crate::transactional::{Session, Settings};

/// A repair outwaits a short transaction, but not a long load.
const REPAIR_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(200), Duration::from_millis(400)).at_most(2);

pub struct SettingsRecorder {
    /// The generation that the coordinator gave these settings. `None` in a single process, whose settings count as
    /// the newest when it starts.
    generation: Option<u64>,
    has_recorded: AtomicBool,
    is_repair_over: AtomicBool,
}

impl SettingsRecorder {
    pub fn new(generation: Option<u64>) -> Self {
        Self { generation, has_recorded: AtomicBool::new(false), is_repair_over: AtomicBool::new(false) }
    }

    /// Makes or repairs the ledger, and records the pipeline's settings. Fails if the ledger has newer ones.
    pub async fn record(&self, sessions: &Sessions) -> Result<()> {
        sessions.retry_while_locked(|| self.try_record(sessions)).await?;
        self.has_recorded.store(true, Ordering::Relaxed);
        self.repair_once(sessions).await
    }

    /// Most loads work without the repair, so none waits for it. If the ledger is busy, the next call tries again.
    async fn repair_once(&self, sessions: &Sessions) -> Result<()> {
        if self.is_repair_over.load(Ordering::Relaxed) {
            return Ok(());
        }
        match REPAIR_BACKOFF.retry(|error| matches!(error, Error::Locked), || sessions.repair()).await {
            Ok(()) => {}
            Err(Error::Locked) => {
                let pipeline = &sessions.pipeline.name;
                tracing::warn!(
                    pipeline,
                    "another transaction uses the ledger, so the next scan brings it up to date"
                );
                return Ok(());
            }
            Err(Error::Fault(fault)) if fault.class == Class::Passing => return Err(fault.into()),
            Err(Error::Fault(fault)) => {
                tracing::warn!(
                    pipeline = sessions.pipeline.name,
                    "cannot bring the ledger up to date: {fault}"
                );
            }
        }
        self.is_repair_over.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Fails if the ledger has a later generation. It holds back every load's commit until the transaction ends.
    pub async fn lock_out_loads(&self, session: &mut dyn Session) -> Result<()> {
        let stored = session.settings().await?.ok_or_else(outdated)?;
        if self.generation.is_some_and(|own| own < stored.generation) {
            return Err(outdated().into());
        }
        session.put_settings(&stored).await
    }

    async fn try_record(&self, sessions: &Sessions) -> Result<()> {
        let digest = sessions.pipeline.settings();
        let is_recorded = |stored: &Settings| {
            stored.digest == digest && self.generation.is_none_or(|given| stored.generation >= given)
        };
        if let Some(mut reader) = sessions.read_migrated().await?
            && reader.settings().await?.as_ref().is_some_and(is_recorded)
        {
            return Ok(());
        }
        let mut session = sessions.write().await?;
        session.lock(&locks::exclusive(locks::LEDGER)).await?;
        if session.format().await?.is_none() {
            session.create_ledger().await?;
        }
        let generation = match (session.settings().await?, self.generation) {
            (Some(stored), _) if is_recorded(&stored) => return Ok(()),
            (Some(stored), _) if sessions.pipeline.yields_to(&stored.digest) => {
                return Err(taken_over().into());
            }
            (None, given) => given.unwrap_or(1),
            (Some(stored), Some(given)) if given > stored.generation => given,
            // Ledger 1 may have the same settings without the mark of a takeover.
            (Some(stored), Some(given)) if given == stored.generation && digest.ends_with(&stored.digest) => {
                given
            }
            (Some(stored), None) if !self.has_recorded.load(Ordering::Relaxed) => stored.generation + 1,
            (Some(_), _) => return Err(outdated().into()),
        };
        session.put_settings(&Settings { generation, digest }).await?;
        session.commit().await
    }
}

/// Fails unless the ledger has the plan's settings, or newer ones that are known to agree with it. They then cannot
/// change before the transaction ends.
pub async fn require_current(session: &mut dyn Session, plan: &Plan, newest: &NewestPipeline) -> Result<()> {
    let stored = session.settings().await?.ok_or_else(outdated)?;
    if stored.digest == plan.settings {
        return Ok(());
    }
    let newest = newest.get();
    if stored.digest == newest.settings() && agrees_with(&newest, plan) {
        Ok(())
    } else {
        Err(outdated().into())
    }
}

pub fn taken_over() -> Fault {
    Fault::needs_person(
        "a pipeline file has taken over from this `--from`, and loading without it would undo its rules",
        "give that file in place of `--from` and `--to`",
    )
}

pub fn outdated() -> Fault {
    Fault::needs_person(
        "the Destination has newer settings for this pipeline than this process has",
        "stop or restart whatever runs the older ones; in a cluster, `apply` the pipeline again",
    )
}
