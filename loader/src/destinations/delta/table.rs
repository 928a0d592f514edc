//! One table of a lake, as a process knows it. It publishes the table's changes from the outbox.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_model::{Class, Fault};
use blobsluice_tasks::Backoff;
use futures::future::try_join_all;

use super::change::{Change, Start};
use super::data::{PRECISION, deletion_vector};
use super::draft::Draft;
use super::folder::{DATA, Folder, Scrap};
use super::heartbeat;
use super::log::actions::{self, Action};
use super::log::{self, Snapshot, checkpoint, commit_path};
use super::outbox::{self, Backlog};
use super::state::View;
use crate::error::Result;
use crate::sql::SqlSession;
use crate::transactional::{TableRecord, TableState};

/// How often a commit is tried again after another writer has taken its version.
pub const RACES: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(200)).at_most(100);
/// The process that made a merge has it ready, so another waits a little before it does that work again.
const HEAD_START: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(100)).at_most(6);

/// The latest snapshot that is known, or `None` if there is no log or it has not been read.
pub type Known = Option<Arc<Snapshot>>;

pub struct DeltaTable {
    pub folder: Folder,
    /// Whoever reads or writes the log holds this, so one publisher in a process takes all the changes that wait.
    pub log: tokio::sync::Mutex<Known>,
    /// A change's id, and the draft that its session has already worked it into.
    prepared: Mutex<Option<(String, Draft)>>,
    /// Held during a compaction.
    pub compacting: tokio::sync::Mutex<()>,
    pub cleaned_at: Mutex<Option<Instant>>,
}

impl DeltaTable {
    pub fn new(folder: Folder) -> Self {
        Self {
            folder,
            log: Default::default(),
            prepared: Mutex::default(),
            compacting: Default::default(),
            cleaned_at: Mutex::default(),
        }
    }

    /// Reads the latest version, and publishes nothing.
    pub async fn snapshot(&self) -> Result<Known, Fault> {
        let mut known = self.log.lock().await;
        log::refresh(&self.folder, &mut known).await?;
        Ok(known.clone())
    }

    /// Spares the publisher of this change the work that is in the draft.
    pub fn offer(&self, change: &Change, draft: Draft) {
        *self.prepared.lock().unwrap_or_else(PoisonError::into_inner) = Some((change.id.clone(), draft));
    }

    fn take_prepared(&self, change: &Change) -> Option<Draft> {
        let mut prepared = self.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        prepared.take_if(|(id, _)| *id == change.id).map(|(_, draft)| draft)
    }

    /// Publishes all that the ledger had committed when it was called, as far as the table's state allows.
    pub async fn catch_up(&self, ledger: &mut SqlSession, marker: &str) -> Result<View> {
        let mut known = heartbeat::during(ledger, self.log.lock()).await?;
        let (mut races, mut head_start) = (RACES.start(), HEAD_START.start());
        let (mut goal, mut doubted): (_, Option<View>) = (None, None);
        heartbeat::during(ledger, log::refresh(&self.folder, &mut known)).await??;
        loop {
            let published = known.as_ref().map_or(0, |snapshot| snapshot.published(marker));
            let backlog = outbox::backlog(ledger, marker, published).await?;
            let goal = *goal.get_or_insert(backlog.last);
            let mut view = View::new(known.clone(), marker, &backlog)?;
            // Another publisher may have overtaken the log as it was read, so trouble counts only if it has not moved.
            if let Some(doubted) = doubted.take().filter(|doubted| doubted.is_at(known.as_deref())) {
                return Ok(doubted);
            }
            if published >= goal && view.state == TableState::Intact {
                return Ok(View { is_behind: false, ..view });
            }
            if !view.takes(&backlog) {
                doubted = Some(view);
            } else {
                let first = &backlog.changes[0].1;
                let prepared = self.take_prepared(first);
                let is_merge = first.table.is_keyed() && !first.staged.is_empty();
                if !(prepared.is_none() && is_merge && head_start.pause().await) {
                    let publishing = self.publish(&mut known, &view, prepared, marker, &backlog);
                    match heartbeat::during(ledger, publishing).await? {
                        Ok(true) => continue,
                        Ok(false) if races.pause().await => {}
                        Ok(false) => return Err(self.contended().into()),
                        Err(fault) if fault.class == Class::Moved => {
                            view.state = TableState::Altered(fault.cause);
                            doubted = Some(view);
                        }
                        Err(fault) => return Err(fault.into()),
                    }
                }
            }
            heartbeat::during(ledger, log::refresh(&self.folder, &mut known)).await??;
        }
    }

    /// Folds the backlog into one commit. Returns `false` if another writer has taken its version.
    async fn publish(
        &self,
        known: &mut Known,
        view: &View,
        prepared: Option<Draft>,
        marker: &str,
        backlog: &Backlog,
    ) -> Result<bool, Fault> {
        let folder = &self.folder;
        folder.lake.require_put_if_absent(&folder.path(DATA)).await?;
        let prepared = prepared.filter(|draft| view.is_at(draft.base.as_deref()));
        let applied = usize::from(prepared.is_some());
        let mut draft =
            prepared.unwrap_or_else(|| Draft::new(folder, view.snapshot.clone(), view.shape.clone()));
        // A table's first version is empty, so that its folder is never taken for another's while rows are written.
        let count = if backlog.changes[0].1.start == Start::Created { 1 } else { backlog.changes.len() };
        let changes = &backlog.changes[..count];
        let staged = || changes.iter().flat_map(|(_, change)| &change.staged).map(|it| it.file.path.clone());
        // A table that was restored from a backup lacks them.
        try_join_all(staged().map(|path| folder.require(path))).await?;
        for (_, change) in &changes[applied..] {
            draft.apply(change).await?;
        }
        draft.write().await?;

        let (number, last) = &changes[count - 1];
        let record = TableRecord {
            pipeline: last.pipeline.clone(),
            table: last.table.clone(),
            marker: Some(marker.to_owned()),
        };
        let actions = draft.actions(&record, *number)?;
        let files = actions.iter().filter_map(|action| action.add.as_ref());
        let vectors = files.clone().filter_map(|file| deletion_vector::path(file.deletion_vector.as_ref()?));
        let used: HashSet<_> = files.map(|file| file.path.clone()).chain(vectors).collect();
        let spilled = &draft.shape.decimals_as_strings() - &view.shape.decimals_as_strings();
        let written = draft.scrap.release()?;
        drop(draft);

        let is_committed = self.commit(known, actions).await?;
        let mut unused = Scrap::new(folder);
        if is_committed {
            for name in spilled {
                tracing::warn!(
                    pipeline = record.pipeline,
                    "column {name} of {} is now a string, since its numbers need more than {PRECISION} digits; for numbers, \
                     correct them or declare it a `float`, and run `resync --rebuild`",
                    folder.name
                );
            }
            unused.extend(written.into_iter().chain(staged()).filter(|path| !used.contains(path)));
        } else {
            unused.extend(written);
        }
        unused.delete().await;
        Ok(is_committed)
    }

    /// Writes the version after `known`, and moves on to it. Returns `false` if another writer has taken it.
    pub async fn commit(&self, known: &mut Known, actions: Vec<Action>) -> Result<bool, Fault> {
        let folder = &self.folder;
        let version = known.as_ref().map_or(0, |snapshot| snapshot.version + 1);
        let commit = bytes::Bytes::from(actions::to_lines(&actions).map_err(Fault::bug)?);
        if !folder.lake.put_if_absent(&folder.path(&commit_path(version)), commit.clone()).await? {
            return Ok(false);
        }
        let snapshot = Arc::make_mut(known.get_or_insert_default());
        snapshot.advance(version, &commit, actions);
        if let Err(fault) = checkpoint::write_if_due(folder, snapshot).await {
            tracing::warn!(
                "cannot write a checkpoint of {}, so the next version tries again: {fault}",
                folder.name
            );
        }
        Ok(true)
    }

    pub fn contended(&self) -> Fault {
        Fault::passing(format!("other writers keep committing to table {} first", self.folder.name))
    }
}
