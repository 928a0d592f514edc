//! Commits a session's changes to the outbox, and publishes them.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use super::edit::Edit;
use super::open::DeltaSession;
use crate::destinations::delta::change::Start;
use crate::destinations::delta::tables::{AT_ONCE, Tables};
use crate::destinations::delta::{heartbeat, outbox, pending};
use crate::error::Result;
use crate::sql::SqlSession;
use crate::transactional::{LockMode, Locks, Session, TableState, Transaction};

/// A ledger that takes a table over numbers its changes from this far on. That is past any that the ledger before it
/// may still hold, which so finds itself older than the table.
const TAKEOVER_LEAP: u64 = 1 << 20;

impl Session for DeltaSession {}

#[async_trait]
impl Transaction for DeltaSession {
    async fn lock(&mut self, locks: &Locks) -> Result<()> {
        self.ledger.lock(locks).await
    }

    async fn try_lock(&mut self, locks: &Locks) -> Result<bool> {
        self.ledger.try_lock(locks).await
    }

    async fn heartbeat(&mut self) -> Result<()> {
        self.ledger.heartbeat().await
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        let Self { tables, mut ledger, edits, .. } = *self;
        let mut edits: Vec<_> = edits.into_values().collect();
        let endings: Vec<_> = edits.iter_mut().map(Edit::end_staging).collect();
        heartbeat::during(&mut ledger, stream::iter(endings).buffer_unordered(AT_ONCE).try_collect::<()>())
            .await??;
        edits.retain(Edit::changes_anything);

        // These come after all other locks, and are held only from here to the commit (rule 8).
        let locks: Locks =
            edits.iter().map(|edit| (format!("outbox {}", edit.marker), LockMode::Exclusive)).collect();
        while !ledger.try_lock(&locks).await? {
            tracing::debug!("waiting for another load's commit");
        }
        for edit in &mut edits {
            enqueue(&mut ledger, edit).await?;
        }
        // Even a commit that fails may have happened, and its files must then be there.
        for edit in &mut edits {
            edit.staged_files.release()?;
        }
        Box::new(ledger).commit().await?;

        let publications: Vec<_> = edits.into_iter().map(|edit| publish(&tables, edit)).collect();
        let results: Vec<_> = stream::iter(publications).buffer_unordered(AT_ONCE).collect().await;
        results.into_iter().collect()
    }
}

async fn enqueue(ledger: &mut SqlSession, edit: &mut Edit) -> Result<()> {
    let mut last = outbox::last_number(ledger, &edit.marker).await?;
    if edit.view.state == TableState::Ahead {
        last = edit.view.published + TAKEOVER_LEAP;
    }
    let done = if edit.change.start == Start::Rebuilt { last } else { edit.view.published };
    outbox::add(ledger, &edit.marker, last + 1, &edit.change, done).await?;
    let table = (ledger.pipeline.clone(), edit.table.folder.name.clone());
    if let Some(counts) = ledger.unwritten.changes.remove(&table) {
        pending::add(ledger, &edit.marker, last + 1, counts).await?;
    }
    if let Some(draft) = edit.draft.take() {
        edit.table.offer(&edit.change, draft);
    }
    Ok(())
}

async fn publish(tables: &Tables, edit: Edit) -> Result<()> {
    let Edit { table, marker, view, .. } = edit;
    drop(view);
    let view = tables.publish(&table, &marker).await?;
    tables.keep_up(&table, &marker, &view).await;
    Ok(())
}
