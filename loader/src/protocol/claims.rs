//! Before a load: which files need one, and which decoder does it.

use std::sync::Arc;

use blobsluice_model::digest::digest;
use blobsluice_model::event::listed_write;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{Claimed, Lease, MatchedFile, PendingFile, PlannedFile, Write};

use super::sessions::Sessions;
use crate::error::Result;
use crate::keys::{IdempotencyKeys, KeyState};

/// One pipeline's idempotency keys.
pub struct Claims {
    pipeline: String,
    keys: Arc<dyn IdempotencyKeys>,
}

impl Claims {
    pub fn new(pipeline: &str, keys: Arc<dyn IdempotencyKeys>) -> Self {
        Self { pipeline: pipeline.to_owned(), keys }
    }

    /// The listed files that differ from the ledger.
    pub async fn pending_files(
        &self,
        sessions: &Sessions,
        page: &[MatchedFile],
        retry_failed: bool,
    ) -> Result<Vec<PendingFile>> {
        let files: Vec<_> = page.iter().map(|listed| &listed.file).collect();
        let entries = read_entries(sessions, &files).await?;
        let mut pending = Vec::new();
        let mut keys = Vec::new();
        for (position, (listed, entry)) in page.iter().zip(&entries).enumerate() {
            if entry.is_behind(&listed.version, &listed.fingerprint, retry_failed) {
                let write = listed_write(&listed.fingerprint, &listed.version, entry.revision);
                keys.push(self.key(&listed.file, &write));
                pending.push(PendingFile { position, write, status: pending_status(listed, entry) });
            }
        }
        // The ledger says that these writes are still to do, even if a key says that one is done.
        for (file, state) in pending.iter_mut().zip(self.keys.undo(&keys).await) {
            if state == KeyState::Claimed {
                file.status = FileStatus::Loading;
            }
        }
        Ok(pending)
    }

    /// Claims the lease's writes, and reads the entries of those that were free.
    pub async fn claim(&self, sessions: &Sessions, lease: &Lease) -> Result<Vec<Claimed>> {
        let mut key_states = self.keys.claim(&self.keys_of(&lease.writes), &lease.holder).await.into_iter();
        let mut states = Vec::new();
        let mut free_files = Vec::new();
        for write in &lease.writes {
            let state = if has_key(write) { key_states.next().unwrap_or_default() } else { KeyState::Free };
            if state == KeyState::Free {
                free_files.push(&write.file);
            }
            states.push(state);
        }
        let entries =
            if free_files.is_empty() { Vec::new() } else { read_entries(sessions, &free_files).await? };
        // The decoder may find a file loaded and acknowledge it, so its rows must be visible by then.
        if entries.iter().any(|entry| entry.revision > 0) {
            sessions.destination().await?.publish().await?;
        }
        let mut entries = entries.into_iter();
        let answer = |state| match state {
            KeyState::Free => Claimed::Granted(entries.next().unwrap_or_default().into()),
            KeyState::Claimed => Claimed::Busy,
            KeyState::Done => Claimed::Done,
        };
        Ok(states.into_iter().map(answer).collect())
    }

    pub async fn renew(&self, lease: &Lease) {
        self.keys.claim(&self.keys_of(&lease.writes), &lease.holder).await;
    }

    pub async fn release(&self, lease: &Lease) {
        self.keys.release(&self.keys_of(&lease.writes), &lease.holder).await;
    }

    /// Sets the keys of committed writes to done.
    pub async fn finish(&self, writes: &[Write]) {
        self.keys.finish(&self.keys_of(writes)).await;
    }

    fn keys_of<'a>(&self, writes: impl IntoIterator<Item = &'a Write>) -> Vec<String> {
        writes
            .into_iter()
            .filter(|write| has_key(write))
            .map(|write| self.key(&write.file, &write.id))
            .collect()
    }

    fn key(&self, file: &FileId, write_id: &str) -> String {
        format!("blobsluice:{}:{}", self.pipeline, digest([&file.path, &file.version_id, write_id]))
    }
}

/// The files' writes that these outcomes complete. Work that was held back or has failed is left out, so that it is
/// tried again when its event comes again.
pub fn completed_writes(files: &[PlannedFile], outcomes: &[Outcome]) -> Vec<Write> {
    let is_complete = |outcome: &Outcome| {
        matches!(outcome, Outcome::Loaded { .. } | Outcome::Unchanged { .. } | Outcome::Absent)
    };
    let files = files.iter().zip(outcomes);
    files.filter(|(_, outcome)| is_complete(outcome)).map(|(planned, _)| planned.write.clone()).collect()
}

fn has_key(write: &Write) -> bool {
    !write.id.is_empty()
}

/// A pending file is queued, unless the ledger has a failure for this very version.
fn pending_status(listed: &MatchedFile, entry: &LedgerEntry) -> FileStatus {
    // A file that could not even be opened has no version in the ledger.
    let is_same_version = entry.version.etag.is_empty() || entry.version.same_as(&listed.version);
    if entry.failure.is_some() && is_same_version { entry.status } else { FileStatus::Queued }
}

pub async fn read_entries(sessions: &Sessions, files: &[&FileId]) -> Result<Vec<LedgerEntry>> {
    match sessions.read().await? {
        Some(mut session) => session.entries(files).await,
        None => Ok(vec![LedgerEntry::default(); files.len()]),
    }
}
