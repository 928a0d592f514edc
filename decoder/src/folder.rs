//! Brings a folder that a marker guards up to date, in one transaction.
//!
//! Its writer takes the marker away, changes the files, and puts the marker back. So if the marker and the listing
//! are the same after the files have been opened as before, the opened versions belong together. The load is guarded
//! by the sum of the revisions of the folder's files, so of two decoders that saw different listings only one commits.

use std::collections::{BTreeMap, BTreeSet};

use blobsluice_config::{OnDeletion, Route};
use blobsluice_model::event::SMALL_FILE_BYTES;
use blobsluice_model::file::{FileId, FileVersion, ObjectName, Shard};
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{FileQuery, Group, RowAction, Write, pages};
use blobsluice_model::report::Summary;
use blobsluice_model::storage::Scope;
use blobsluice_model::{Class, Fault, Result};
use futures::{StreamExt, TryStreamExt, stream};

use crate::decoder::Decoder;
use crate::item::{Action, Item, Location};
use crate::job::{Job, Stop};

/// A load holds all of its folder's files in memory.
const MAX_FILES: usize = 100_000;
/// Small files are fetched as they are opened, up to this many bytes in all.
const FETCHED_BYTES: u64 = 16 << 20;
const OPENED_AT_ONCE: usize = 64;

pub struct GuardedFolder {
    pub shard: Shard,
    /// The marker's path.
    pub marker: String,
    /// The files that the event names. If they failed before, they are tried again.
    pub announced: BTreeSet<FileId>,
}

type Listing = BTreeMap<FileId, (ObjectName, FileVersion, Route)>;

/// A file that differs from the ledger.
struct Change {
    item: Item,
    location: Location,
    /// `None` for a file that is gone.
    listed: Option<FileVersion>,
}

impl GuardedFolder {
    /// Claiming it spares other decoders reading the same files.
    pub fn write(&self) -> Write {
        Write { file: self.shard.file_id(&ObjectName::current(&self.marker)), id: "folder".to_owned() }
    }

    /// With `forced_failure`, the files that have changed fail with that fault.
    pub async fn advance(
        &self,
        decoder: &Decoder,
        forced_failure: Option<&Fault>,
        summary: &mut Summary,
    ) -> Result<()> {
        // The ledger is read before the objects, which is why no file's rows go back to an older version.
        let (group, ledger) = self.ledger(decoder).await?;
        let guard = Some((group, ledger.values().map(|entry| entry.revision).sum()));
        let marker = decoder.storage.version_of(&self.shard, &self.marker).await?;
        let listing = self.list(decoder).await?;
        let (mut changes, failed) = self.changes(decoder, &listing, ledger);
        let new_files = changes.iter().filter(|change| change.listed.is_some()).count() as u64;
        let mut is_ready = marker.is_some();
        if !is_ready {
            changes.retain(|change| {
                change.listed.is_none() && change.on_deletion(decoder) == OnDeletion::KeepRows
            });
        } else if let Some(failed) = failed {
            let waiting = changes.into_iter().filter_map(|Change { item, listed, .. }| Some((item, listed?)));
            let items = waiting.filter_map(|(item, version)| held(item, version, &failed)).collect();
            return commit(Job { guard, ..Job::new(decoder, items) }, summary).await;
        }
        open(decoder, &mut changes).await?;
        if changes.iter().any(|change| matches!(change.item.action, Action::Defer)) {
            (is_ready, changes) = (false, Vec::new());
        }
        if !changes.is_empty() && is_ready {
            let versions = |listing: Listing| {
                Vec::from_iter(listing.into_values().map(|(object, version, _)| (object, version.etag)))
            };
            let is_same_listing = versions(self.list(decoder).await?) == versions(listing);
            if !is_same_listing || decoder.storage.version_of(&self.shard, &self.marker).await? != marker {
                return Err(moved());
            }
        }
        let mut items: Vec<_> =
            changes.into_iter().map(|change| change.item).filter(Item::is_written).collect();
        if let Some(fault) = forced_failure {
            items
                .iter_mut()
                .filter(|item| item.reading().is_some())
                .for_each(|item| item.fail(fault.clone()));
        }
        commit(Job { guard, ..Job::new(decoder, items) }, summary).await?;
        summary.files_deferred += if is_ready { 0 } else { new_files };
        Ok(())
    }

    fn scope(&self, decoder: &Decoder) -> Scope {
        let folder = decoder.pipeline.file_name(&self.marker).folder.to_owned();
        Scope { folder, nested: decoder.pipeline.guards_subfolders(&self.marker) }
    }

    async fn ledger(&self, decoder: &Decoder) -> Result<(Group, BTreeMap<FileId, LedgerEntry>)> {
        let scope = self.scope(decoder);
        let prefix = self.shard.path(&scope.folder);
        let group = if scope.nested { Group::Under(prefix) } else { Group::Folder(prefix) };
        let (mut ledger, mut pages) =
            (BTreeMap::new(), pages(&*decoder.loader, FileQuery::of(group.clone())));
        while let Some(page) = pages.try_next().await? {
            // A tombstone counts only for its revision.
            ledger.extend(page.into_iter().map(|(file, entry)| {
                let is_tombstone = entry.status == FileStatus::Deleted && !entry.contents.is_in_place();
                (
                    file,
                    if is_tombstone {
                        LedgerEntry {
                            revision: entry.revision,
                            status: entry.status,
                            ..LedgerEntry::default()
                        }
                    } else {
                        entry
                    },
                )
            }));
        }
        Ok((group, ledger))
    }

    async fn list(&self, decoder: &Decoder) -> Result<Listing> {
        let (mut listing, mut pages) =
            (Listing::new(), decoder.storage.list(&self.shard, &self.scope(decoder)));
        while let Some(page) = pages.try_next().await? {
            for listed in page {
                if let Some(route) =
                    decoder.pipeline.route(&self.shard, &listed.object.name).filter(|it| self.guards(it))
                {
                    listing
                        .insert(self.shard.file_id(&listed.object), (listed.object, listed.version, route));
                }
            }
            if listing.len() > MAX_FILES {
                let cause = format!("{} guards more than {MAX_FILES} files", self.shard.path(&self.marker));
                return Err(Fault::needs_person(
                    cause,
                    "write them to several folders, each with a marker, or remove `ready_when`",
                ));
            }
        }
        Ok(listing)
    }

    fn guards(&self, route: &Route) -> bool {
        route.marker.as_ref() == Some(&self.marker)
    }

    /// Also gives the path of a file that has failed, and is not to be tried again.
    fn changes(
        &self,
        decoder: &Decoder,
        listing: &Listing,
        mut ledger: BTreeMap<FileId, LedgerEntry>,
    ) -> (Vec<Change>, Option<String>) {
        let change = |file: FileId, entry, object, route: Route, listed| Change {
            item: Item::new(Write { file, id: String::new() }, entry, Some(&route)),
            location: Location { shard: self.shard.clone(), object, route },
            listed,
        };
        let (mut changes, mut failed) = (Vec::new(), None);
        let is_retry = self
            .announced
            .iter()
            .any(|file| ledger.get(file).is_some_and(|it| it.status == FileStatus::Failed));
        for (file, (object, version, route)) in listing {
            let entry = ledger.remove(file).unwrap_or_default();
            if entry.is_behind(version, &route.fingerprint, is_retry) {
                changes.push(change(
                    file.clone(),
                    entry,
                    object.clone(),
                    route.clone(),
                    Some(version.clone()),
                ));
            } else if entry.status == FileStatus::Failed {
                failed = Some(file.path.clone());
            }
        }
        for (file, entry) in ledger {
            if let Some((_, object, route)) =
                decoder.pipeline.deletion_to_record(&file, &entry).filter(|it| self.guards(&it.2))
            {
                changes.push(change(file, entry, object, route, None));
            }
        }
        changes.sort_by(|a, b| a.item.write.file.cmp(&b.item.write.file));
        (changes, failed)
    }
}

impl Change {
    fn on_deletion(&self, decoder: &Decoder) -> OnDeletion {
        let Location { shard, object, route } = &self.location;
        decoder.pipeline.on_deletion(shard, &object.name, route, &self.item.entry.contents)
    }

    /// Whether opening the file found what the listing had.
    fn is_as_listed(&self) -> bool {
        match (&self.item.action, &self.listed) {
            (Action::Leave | Action::Defer, _) => true,
            (Action::Record { outcome: Outcome::Absent, .. }, listed) => listed.is_none(),
            (Action::Read(reading), Some(listed)) => reading.rows.version.same_as(listed),
            (_, listed) => listed.is_some(),
        }
    }
}

fn moved() -> Fault {
    Fault::moved("the folder changed while it was being read")
}

async fn open(decoder: &Decoder, changes: &mut [Change]) -> Result<()> {
    let mut bytes_left = FETCHED_BYTES;
    let mut opening = Vec::new();
    for Change { item, location, listed } in changes.iter_mut() {
        let size = listed.as_ref().map_or(0, |version| version.size);
        let head = if size <= SMALL_FILE_BYTES.min(bytes_left) { size } else { 0 };
        bytes_left -= head;
        opening.push(item.open(&decoder.pipeline, &*decoder.storage, location, head, false));
    }
    stream::iter(opening).buffer_unordered(OPENED_AT_ONCE).try_collect::<()>().await?;
    if changes.iter().all(Change::is_as_listed) { Ok(()) } else { Err(moved()) }
}

/// If any file cannot load, that is recorded, and no row of the folder changes.
async fn commit(mut job: Job<'_>, summary: &mut Summary) -> Result<()> {
    loop {
        hold_back_others(&mut job.items);
        if job.items.is_empty() {
            return Ok(());
        }
        match job.run(summary).await {
            Ok(_) => return Ok(()),
            Err(Stop::Fault(fault))
                if fault.class == Class::BadFile && job.items.iter().any(|it| it.reading().is_some()) =>
            {
                // The Destination refused a row, and no part of the folder can be tried alone.
                job.items
                    .iter_mut()
                    .filter(|item| item.reading().is_some())
                    .for_each(|item| item.fail(fault.clone()));
            }
            Err(stop) => job.set_aside(stop)?,
        }
    }
}

fn hold_back_others(items: &mut Vec<Item>) {
    let is_stopped = |item: &Item| {
        matches!(item.action, Action::Record { outcome: Outcome::Failed { .. } | Outcome::Held { .. }, .. })
    };
    let Some(stopped) = items.iter().find(|item| is_stopped(item)).map(|item| item.write.file.path.clone())
    else {
        return;
    };
    let hold_back = |item: Item| match &item.action {
        Action::Read(reading) => {
            let version = reading.rows.version.clone();
            held(item, version, &stopped)
        }
        Action::Record { rows: RowAction::Purge | RowAction::Mark, .. } => None,
        _ => Some(item),
    };
    *items = std::mem::take(items).into_iter().filter_map(hold_back).collect();
}

/// `None` if the ledger says so already.
fn held(mut item: Item, version: FileVersion, failed: &str) -> Option<Item> {
    let cause = format!(
        "it waits for `{failed}`, which cannot load, since the files under one marker commit together"
    );
    let fault = Fault::bad_file(cause, "fix or delete that file, or `skip` it");
    let is_recorded = item.entry.failure.as_ref() == Some(&fault) && item.entry.version.same_as(&version);
    item.record(Outcome::Held { version, fault });
    (!is_recorded).then_some(item)
}
