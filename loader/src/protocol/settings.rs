//! Rule 5: the ledger records the pipeline's newest settings, and refuses commits under others.

use std::sync::atomic::{AtomicBool, Ordering};

use blobsluice_model::Fault;

use super::locks;
use super::sessions::Sessions;
use crate::error::Result;
use crate::transactional::{Session, Settings};

pub struct SettingsRecorder {
    /// The generation that the coordinator gave these settings. `None` in a single process, whose settings count as
    /// the newest when it starts.
    generation: Option<u64>,
    has_recorded: AtomicBool,
}

impl SettingsRecorder {
    pub fn new(generation: Option<u64>) -> Self {
        Self { generation, has_recorded: AtomicBool::new(false) }
    }

    /// Makes the ledger if there is none, and records the pipeline's settings. Fails if the ledger has newer ones.
    pub async fn record(&self, sessions: &Sessions) -> Result<()> {
        sessions.retry_while_locked(|| self.try_record(sessions)).await?;
        self.has_recorded.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn try_record(&self, sessions: &Sessions) -> Result<()> {
        let digest = sessions.pipeline.settings();
        let is_recorded = |stored: &Settings| {
            stored.digest == digest && self.generation.is_none_or(|given| stored.generation >= given)
        };
        if let Some(mut reader) = sessions.read().await?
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
            (None, given) => given.unwrap_or(1),
            (Some(stored), Some(given)) if given > stored.generation => given,
            (Some(stored), None) if !self.has_recorded.load(Ordering::Relaxed) => stored.generation + 1,
            (Some(_), _) => return Err(outdated().into()),
        };
        session.put_settings(&Settings { generation, digest }).await?;
        session.commit().await
    }
}

/// Fails unless the ledger has the settings with this digest. They then cannot change before the transaction ends.
pub async fn require_current(session: &mut dyn Session, digest: &str) -> Result<()> {
    match session.settings().await? {
        Some(stored) if stored.digest == digest => Ok(()),
        _ => Err(outdated().into()),
    }
}

fn outdated() -> Fault {
    Fault::needs_person(
        "the Destination has newer settings for this pipeline than this process has",
        "stop or restart whatever runs the older ones; in a cluster, `apply` the pipeline again",
    )
}
