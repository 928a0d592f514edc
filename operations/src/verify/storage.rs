//! Compares the storage with the ledger.
//!
//! The listing and the ledger are read at different times, and files land and load in between. So a file on which they
//! disagree is only a suspect, until both have been asked about that file again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use blobsluice_config::Pipeline;
use blobsluice_model::Result;
use blobsluice_model::file::{FileId, FileVersion};
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::entries;
use blobsluice_model::report::Comparison;
use blobsluice_tasks::Backoff;
use futures::{StreamExt, TryStreamExt, stream};

use crate::operator::Operator;

/// Once there are this many suspects, they are judged without waiting for their loads.
const MAX_SUSPECTS: usize = 1000;
/// How long a running pipeline gets to load the files that have just landed.
const GRACE: Backoff =
    Backoff::new(Duration::from_millis(50), Duration::from_millis(400)).within(Duration::from_secs(3));
const OPENED_AT_ONCE: usize = 32;

#[derive(Default)]
pub struct Totals {
    /// The listed files that a rule takes.
    pub files: u64,
    /// Those of them that someone chose not to load.
    pub files_skipped: u64,
    pub rows_rejected: u64,
    pub rows_skipped: u64,
}

struct Suspect {
    file: FileId,
    state: FileStatus,
    /// The version that the storage was last seen to have, if it had the file.
    stored: Option<FileVersion>,
    /// The ledger's entry as it was last seen.
    entry: LedgerEntry,
    /// Whether the storage, and whether the ledger, has changed since the file became a suspect.
    was_rewritten: bool,
    was_committed: bool,
}

impl Suspect {
    fn new(file: FileId, state: FileStatus, stored: Option<FileVersion>, entry: LedgerEntry) -> Self {
        Self { file, state, stored, entry, was_rewritten: false, was_committed: false }
    }

    fn difference(&self, pipeline: &Pipeline) -> Option<String> {
        let Self { file, state, entry, .. } = self;
        let Some(version) = &self.stored else {
            let is_missed = should_be_stored(pipeline, file, entry);
            return is_missed.then(|| match &entry.failure {
                Some(fault) if entry.contents.missed_among.is_some() => fault.to_string(),
                _ if pipeline.locate(file).is_some_and(|(.., route)| route.marker.is_some()) => {
                    "gone from the storage, and its rows stay until a sync finds its folder's marker"
                        .to_owned()
                }
                _ => "gone from the storage, and no sync has recorded that yet".to_owned(),
            });
        };
        let (.., route) = pipeline.locate(file)?;
        entry.is_behind(version, &route.fingerprint, true).then(|| match &entry.failure {
            Some(fault) => format!("not loaded: {fault}"),
            None if entry.contents.is_in_place() => {
                format!("the file or its rule has changed since it was loaded ({state})")
            }
            None => format!("not loaded yet ({state})"),
        })
    }

    fn may_load_soon(&self) -> bool {
        matches!(self.state, FileStatus::Queued | FileStatus::Loading)
    }
}

impl Operator {
    pub(super) async fn verify_storage(&self, comparison: &mut Comparison) -> Result<Totals> {
        let (mut totals, mut suspects) = (Totals::default(), Vec::new());
        let (hasher, mut listed) = (RandomState::new(), Vec::new());
        let mut pages = self.storage_pages();
        while let Some(page) = pages.try_next().await? {
            listed.extend(page.matched.iter().map(|file| hasher.hash_one(page.shard.file_id(&file.object))));
            let unloaded = self.unloaded_files(&page).await?;
            let known = self.entries(unloaded.iter().map(|file| file.id.clone()).collect()).await?;
            for (file, entry) in unloaded.into_iter().zip(known) {
                suspects.push(Suspect::new(file.id, file.state, Some(file.listed.version.clone()), entry));
            }
            self.make_room(&mut suspects, comparison).await?;
        }
        totals.files = listed.len() as u64;
        listed.sort_unstable();

        let mut pages = self.ledger_pages();
        while let Some(page) = pages.try_next().await? {
            for (file, entry) in page {
                totals.rows_rejected += entry.contents.rows_rejected;
                totals.rows_skipped += entry.contents.rows_skipped;
                if listed.binary_search(&hasher.hash_one(&file)).is_ok() {
                    totals.files_skipped += u64::from(entry.status == FileStatus::Skipped);
                    continue;
                }
                if should_be_stored(&self.pipeline, &file, &entry) {
                    suspects.push(Suspect::new(file, FileStatus::Queued, None, entry));
                } else if entry.contents.is_in_place() && self.pipeline.locate(&file).is_none() {
                    let reason = "its rows stay, though no source or rule takes it any more";
                    comparison.add_not_checked(&file.path, reason.to_owned());
                }
            }
            self.make_room(&mut suspects, comparison).await?;
        }

        let mut retries = GRACE.start();
        self.look_again(&mut suspects).await?;
        while suspects.iter().any(Suspect::may_load_soon) && retries.pause().await {
            self.look_again(&mut suspects).await?;
        }
        self.report(suspects, comparison);
        Ok(totals)
    }

    async fn make_room(&self, suspects: &mut Vec<Suspect>, comparison: &mut Comparison) -> Result<()> {
        if suspects.len() >= MAX_SUSPECTS {
            // What is only counted is not worth a request for each file.
            if !comparison.is_full() {
                self.look_again(suspects).await?;
            }
            self.report(std::mem::take(suspects), comparison);
        }
        Ok(())
    }

    /// Asks the ledger and then the storage about each suspect, and drops those on which they now agree.
    async fn look_again(&self, suspects: &mut Vec<Suspect>) -> Result<()> {
        let now = self.entries(suspects.iter().map(|suspect| suspect.file.clone()).collect()).await?;
        for (suspect, entry) in suspects.iter_mut().zip(now) {
            suspect.was_committed |= entry.revision != suspect.entry.revision;
            suspect.entry = entry;
        }
        suspects.retain(|suspect| suspect.difference(&self.pipeline).is_some());
        let looks: Vec<_> = suspects.iter_mut().map(|suspect| self.look_in_storage(suspect)).collect();
        stream::iter(looks).buffer_unordered(OPENED_AT_ONCE).collect::<()>().await;
        suspects.retain(|suspect| suspect.difference(&self.pipeline).is_some());
        Ok(())
    }

    async fn look_in_storage(&self, suspect: &mut Suspect) {
        let Some((shard, object, _)) = self.pipeline.locate(&suspect.file) else { return };
        // A file that cannot be opened stays as it was last seen, and so is reported.
        let Ok(opened) = self.storage.open(&shard, &object, 0).await else { return };
        let filter = self.pipeline.sources[&shard.source].filter();
        let taken = opened.filter(|it| !it.is_folder && filter.takes(&object.name, it.version.modified_at));
        let stored = taken.map(|opened| opened.version);
        suspect.was_rewritten |= match (&suspect.stored, &stored) {
            (Some(before), Some(now)) => !before.same_as(now),
            (before, now) => before.is_some() != now.is_some(),
        };
        suspect.stored = stored;
    }

    fn report(&self, suspects: Vec<Suspect>, comparison: &mut Comparison) {
        for suspect in suspects {
            let Some(difference) = suspect.difference(&self.pipeline) else { continue };
            if suspect.was_rewritten && suspect.was_committed && suspect.entry.failure.is_none() {
                let reason = "it kept being rewritten and loaded again";
                comparison.add_not_checked(&suspect.file.path, reason.to_owned());
            } else {
                comparison.add_difference(&suspect.file.path, difference);
            }
        }
    }

    async fn entries(&self, files: Vec<FileId>) -> Result<Vec<LedgerEntry>> {
        if files.is_empty() { Ok(Vec::new()) } else { entries(&*self.loader, files).await }
    }
}

/// Whether, going by its entry, a listing should have the file.
fn should_be_stored(pipeline: &Pipeline, file: &FileId, entry: &LedgerEntry) -> bool {
    entry.contents.is_in_place() && pipeline.deletion_to_record(file, entry).is_some()
}
