//! One event: claim its files, open them, load them, and try again as each fault's class says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use blobsluice_config::{Pipeline, Route};
use blobsluice_model::event::{FileChange, FileEvent, SMALL_FILE_BYTES};
use blobsluice_model::file::FileId;
use blobsluice_model::load::{Claimed, Lease, LeaseAction, Write};
use blobsluice_model::report::Summary;
use blobsluice_model::{Class, Fault, Result};
use blobsluice_tasks::Backoff;
use futures::future::try_join_all;

use crate::decoder::Decoder;
use crate::folder::GuardedFolder;
use crate::growth;
use crate::hold::hold;
use crate::item::{Action, Item, Location};
use crate::job::{Job, Stop};

/// How passing faults are retried. Once that is given up, a later scan finds the work again.
const PASSING: Backoff =
    Backoff::new(Duration::from_millis(100), Duration::from_secs(3)).within(Duration::from_secs(60));
/// A service that is slow to fail would draw out those retries, so they also end after so many and so long.
const SLOW_FAILURES: (u32, Duration) = (5, Duration::from_secs(60));
/// How a load starts again when its file or table has changed under it. The limit keeps a file that is rewritten
/// faster than it can be read from holding a decoder for ever.
const MOVED: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(16)).at_most(100);
/// How often a decoder asks again for files that another has claimed. The jitter parts two that want the same.
const BUSY: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(200));
/// A lease that is not released within this time is left to lapse.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);
const HOLD_TIMEOUT: Duration = Duration::from_secs(10);
/// The time between renewals of a lease.
const RENEWAL: Duration = Duration::from_secs(2);

/// A file of an event that is not finished.
struct EventFile {
    write: Write,
    location: Location,
    size: u64,
}

/// What is left to do of an event.
struct Pending {
    files: Vec<EventFile>,
    folders: Vec<GuardedFolder>,
}

impl Pending {
    fn of(pipeline: &Pipeline, event: &FileEvent) -> Self {
        let (mut files, mut by_marker) = (Vec::new(), BTreeMap::<String, BTreeSet<_>>::new());
        for change in &event.files {
            let (shard, object) = (event.shard.clone(), change.object.clone());
            let write = Write { file: shard.file_id(&object), id: change.write.clone() };
            match pipeline.locate(&write.file) {
                Some((.., Route { marker: Some(marker), .. })) => {
                    _ = by_marker.entry(marker).or_default().insert(write.file)
                }
                Some((.., route)) => files.push(EventFile {
                    write,
                    location: Location { shard, object, route },
                    size: change.size,
                }),
                None if pipeline.is_marker(&object.name) => _ = by_marker.entry(object.name).or_default(),
                None => {}
            }
        }
        // Locking one entry twice in a load would fail it.
        files.sort_by(|a, b| a.write.file.cmp(&b.write.file));
        files.dedup_by(|other, kept| {
            let is_same_file = other.write.file == kept.write.file;
            // One write may be done and the other not, so the idempotency key of neither can stand for both.
            if is_same_file && other.write.id != kept.write.id {
                kept.write.id.clear();
            }
            is_same_file
        });
        let folder = |(marker, announced)| GuardedFolder { shard: event.shard.clone(), marker, announced };
        Self { files, folders: by_marker.into_iter().map(folder).collect() }
    }

    fn is_empty(&self) -> bool {
        self.files.is_empty() && self.folders.is_empty()
    }

    fn file_ids(&self) -> Vec<FileId> {
        let announced = self.folders.iter().flat_map(|folder| &folder.announced);
        self.files.iter().map(|file| &file.write.file).chain(announced).cloned().collect()
    }

    fn writes(&self) -> impl Iterator<Item = Write> {
        self.files.iter().map(|file| file.write.clone()).chain(self.folders.iter().map(GuardedFolder::write))
    }
}

#[derive(Clone, Copy)]
pub struct Handling<'a> {
    /// With it, the files are not read, and fail with this fault instead.
    pub forced_failure: Option<&'a Fault>,
    /// Whether to leave out a file that the event gives as small, and that turns out to be large.
    pub sets_large_aside: bool,
    /// Set while the event only waits for files that another decoder has claimed.
    pub is_busy: &'a AtomicBool,
}

#[derive(Default)]
pub struct Handled {
    pub summary: Summary,
    /// The files that were set aside, with their real sizes.
    pub large: Vec<FileChange>,
}

/// One decoder's hold on the writes of one event.
struct Claim {
    holder: String,
    /// Whether the decoder has let go of its writes, and waits to get them all.
    has_yielded: AtomicBool,
}

impl Decoder {
    /// Loads the event's files. With `forced_failure`, they are not read, and fail with that fault instead.
    pub async fn handle(&self, event: &FileEvent, forced_failure: Option<&Fault>) -> Summary {
        let handling = Handling { forced_failure, sets_large_aside: false, is_busy: &AtomicBool::new(false) };
        self.handle_until(event, handling, std::future::pending()).await.unwrap_or_default().summary
    }

    /// If `recalled` ends first, the load rolls back, and this gives `None`.
    pub(crate) async fn handle_until(
        &self,
        event: &FileEvent,
        handling: Handling<'_>,
        recalled: impl Future<Output = ()>,
    ) -> Option<Handled> {
        let mut pending = Pending::of(&self.pipeline, event);
        let claim =
            Claim { holder: format!("{:032x}", fastrand::u128(..)), has_yielded: AtomicBool::new(false) };
        let lease = claim.lease(&pending.files);
        let whole_lease = Lease { holder: claim.holder.clone(), writes: pending.writes().collect() };
        let mut handled = Handled::default();
        let renewing = async {
            loop {
                tokio::time::sleep(RENEWAL).await;
                if !claim.has_yielded.load(Ordering::Relaxed) {
                    self.loader.hold(&lease, LeaseAction::Renew).await;
                }
            }
        };
        let ended = tokio::select! {
            ended = self.load_with_retries(&event.shard.source, &claim, &mut pending, handling, &mut handled) => Some(ended),
            () = recalled => None,
            never = renewing => never,
        };
        if let Some(Err(fault @ Fault { class: Class::NeedsPerson, .. })) = &ended {
            // What has stopped the files may stop this too, and the fault is reported either way.
            let _ = tokio::time::timeout(HOLD_TIMEOUT, hold(self, pending.file_ids(), fault)).await;
        }
        let _ =
            tokio::time::timeout(RELEASE_TIMEOUT, self.loader.hold(&whole_lease, LeaseAction::Release)).await;
        if let Err(fault) = ended? {
            let cause = match pending.writes().next() {
                Some(first) if fault.class == Class::Moved => {
                    format!("{}: {}", first.file.path, fault.cause)
                }
                _ => fault.cause,
            };
            handled.summary.add_error(Fault { cause, ..fault });
        }
        Some(handled)
    }

    async fn load_with_retries(
        &self,
        source: &str,
        claim: &Claim,
        pending: &mut Pending,
        handling: Handling<'_>,
        handled: &mut Handled,
    ) -> Result<()> {
        let (mut retries, mut restarts, mut waits) = (PASSING.start(), MOVED.start(), BUSY.start());
        let Some(has_given_up) = self.has_given_up.get(source).filter(|_| !pending.is_empty()) else {
            return Ok(());
        };
        let (mut failures, mut first_failure) = (0, None);
        while !pending.is_empty() {
            let fault = match self.attempt(claim, pending, handling, handled).await {
                Ok(()) if pending.is_empty() => break,
                Ok(()) => {
                    // Another decoder has claimed the files that are left. It will finish them, or its claim will lapse.
                    handling.is_busy.store(true, Ordering::Relaxed);
                    tokio::time::sleep(waits.next_pause().unwrap_or(RENEWAL)).await;
                    handling.is_busy.store(false, Ordering::Relaxed);
                    continue;
                }
                Err(fault) => fault,
            };
            let delay = match fault.class {
                Class::Moved => restarts.next_pause(),
                Class::Passing if !has_given_up.load(Ordering::Relaxed) => {
                    failures += 1;
                    let failing_for = first_failure.get_or_insert_with(Instant::now).elapsed();
                    retries
                        .next_pause()
                        .filter(|_| failures <= SLOW_FAILURES.0 || failing_for < SLOW_FAILURES.1)
                }
                Class::Passing | Class::NeedsPerson | Class::BadFile => None,
            };
            let Some(delay) = delay else {
                has_given_up.fetch_or(fault.class == Class::Passing, Ordering::Relaxed);
                return Err(fault);
            };
            let class: &str = fault.class.into();
            metrics::counter!("blobsluice_retries_total", "pipeline" => self.pipeline.name.clone(), "class" => class).increment(1);
            tracing::debug!(pipeline = self.pipeline.name, "trying again: {fault}");
            tokio::time::sleep(delay).await;
        }
        has_given_up.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Tries everything once, and takes what it finishes out of `pending`.
    async fn attempt(
        &self,
        claim: &Claim,
        pending: &mut Pending,
        handling: Handling<'_>,
        handled: &mut Handled,
    ) -> Result<()> {
        for index in (0..pending.folders.len()).rev() {
            if self.attempt_folder(claim, &pending.folders[index], handling, &mut handled.summary).await? {
                pending.folders.remove(index);
            }
        }
        if pending.files.is_empty() {
            Ok(())
        } else {
            self.attempt_files(claim, &mut pending.files, handling, handled).await
        }
    }

    /// `false` if another decoder is at work on it. Its claim lasts only for the attempt, so that two decoders that
    /// want the same folders never wait for each other.
    async fn attempt_folder(
        &self,
        claim: &Claim,
        folder: &GuardedFolder,
        handling: Handling<'_>,
        summary: &mut Summary,
    ) -> Result<bool> {
        let lease = Lease { holder: claim.holder.clone(), writes: vec![folder.write()] };
        if self.loader.claim(&lease).await?.contains(&Claimed::Busy) {
            return Ok(false);
        }
        let renewing = async {
            loop {
                tokio::time::sleep(RENEWAL).await;
                self.loader.hold(&lease, LeaseAction::Renew).await;
            }
        };
        let advanced = tokio::select! {
            advanced = folder.advance(self, handling.forced_failure, summary) => advanced,
            never = renewing => never,
        };
        self.loader.hold(&lease, LeaseAction::Release).await;
        advanced.map(|()| true)
    }

    async fn attempt_files(
        &self,
        claim: &Claim,
        pending: &mut Vec<EventFile>,
        handling: Handling<'_>,
        handled: &mut Handled,
    ) -> Result<()> {
        let (forced_failure, summary) = (handling.forced_failure, &mut handled.summary);
        // The ledger is read before the object, which is why no file's rows go back to an older version.
        let lease = claim.lease(pending);
        let mut claims = self.loader.claim(&lease).await?;
        let mut undone = claims.iter().map(|claimed| *claimed != Claimed::Done);
        pending.retain(|_| undone.next().unwrap_or(true));
        claims.retain(|claimed| *claimed != Claimed::Done);
        let granted = pending.iter().zip(claims).filter_map(|(file, claimed)| match claimed {
            Claimed::Granted(entry) => {
                Some((file, Item::new(file.write.clone(), *entry, Some(&file.location.route))))
            }
            Claimed::Busy | Claimed::Done => None,
        });
        let granted: Vec<_> = granted.collect();

        if let Some(id) = pending.first().and_then(|first| first.location.route.dataset_id()) {
            let id = id.to_owned();
            // All of a dataset's files are planned together. Two decoders that each kept some would wait for ever.
            let is_partial = granted.len() < pending.len();
            claim.has_yielded.store(is_partial, Ordering::Relaxed);
            if is_partial {
                self.loader.hold(&lease, LeaseAction::Release).await;
            } else {
                let items =
                    granted.into_iter().map(|(_, item)| item).filter(|item| item.dataset == id).collect();
                crate::dataset::advance(self, &id, items, forced_failure, summary).await?;
                pending.clear();
            }
            return Ok(());
        }

        let started = Instant::now();
        let (mut items, left): (Vec<_>, Vec<_>) =
            self.open(granted, forced_failure).await?.into_iter().partition(Item::is_written);
        self.time("open", started);
        summary.files_deferred +=
            left.iter().filter(|item| matches!(item.action, Action::Defer)).count() as u64;
        finish(pending, &left);
        if handling.sets_large_aside {
            handled.large.extend(set_large_aside(pending, &mut items));
        }

        let mut loads = if items.is_empty() { Vec::new() } else { vec![items] };
        while let Some(items) = loads.pop() {
            let mut job = Job::new(self, items);
            match job.run(summary).await {
                Ok(_) => finish(pending, &std::mem::take(&mut job.items)),
                // The Destination refused a row. Halving the load again and again finds the file that holds it.
                Err(Stop::Fault(fault)) if fault.class == Class::BadFile => match &mut job.items[..] {
                    [only] if only.reading().is_some() => only.fail(fault),
                    [_] => return Err(fault),
                    _ => loads.push(job.items.split_off(job.items.len() / 2)),
                },
                Err(stop) => job.set_aside(stop)?,
            }
            if !job.items.is_empty() {
                loads.push(job.items);
            }
        }
        Ok(())
    }

    /// Opens the files. If storage refuses all of them, that is a fault of the source. If it refuses only some, as
    /// for an ACL or an encryption key of their own, just those files fail.
    async fn open(
        &self,
        granted: Vec<(&EventFile, Item)>,
        forced_failure: Option<&Fault>,
    ) -> Result<Vec<Item>> {
        let opening = granted.into_iter().map(async |(file, mut item)| {
            let is_resumed =
                item.entry.contents.progress.as_ref().is_some_and(|progress| progress.is_resumable);
            let most = if is_resumed { growth::HEAD_BYTES } else { SMALL_FILE_BYTES };
            let head = file.size.saturating_mul(2).clamp(64 << 10, most);
            match item.open(&self.pipeline, &*self.storage, &file.location, head, false).await {
                Err(fault) if fault.class != Class::NeedsPerson => Err(fault),
                opened => Ok((item, opened.err())),
            }
        });
        let opened = try_join_all(opening).await?;
        if let Some((_, Some(refusal))) = opened.first()
            && opened.iter().all(|(_, refusal)| refusal.is_some())
        {
            return Err(refusal.clone());
        }
        let judged = opened.into_iter().map(|(mut item, refusal)| {
            let forced = if item.reading().is_some() { forced_failure.cloned() } else { None };
            if let Some(fault) = refusal.or(forced) {
                item.fail(Fault { class: Class::BadFile, ..fault });
            }
            item
        });
        Ok(judged.collect())
    }
}

impl Claim {
    fn lease(&self, files: &[EventFile]) -> Lease {
        Lease { holder: self.holder.clone(), writes: files.iter().map(|file| file.write.clone()).collect() }
    }
}

/// Takes the files that are large, although their event said otherwise, out of `pending` and `items`.
fn set_large_aside(pending: &mut Vec<EventFile>, items: &mut Vec<Item>) -> Vec<FileChange> {
    let mut large = Vec::new();
    items.retain(|item| {
        let size = item.reading().map_or(0, |reading| reading.rows.version.size);
        if size <= SMALL_FILE_BYTES {
            return true;
        }
        let is_understated =
            |file: &EventFile| file.write.file == item.write.file && file.size <= SMALL_FILE_BYTES;
        let Some(index) = pending.iter().position(is_understated) else { return true };
        let EventFile { write, location, .. } = pending.remove(index);
        large.push(FileChange { object: location.object, size, write: write.id });
        false
    });
    large
}

/// Takes the files of `items` out of `pending`. Both are sorted by file.
fn finish(pending: &mut Vec<EventFile>, items: &[Item]) {
    pending.retain(|file| items.binary_search_by(|item| item.write.file.cmp(&file.write.file)).is_err());
}
