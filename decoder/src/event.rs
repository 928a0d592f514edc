//! One event: claim its files, open them, load them, and try again as each fault's class says.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use blobsluice_model::event::{FileEvent, SMALL_FILE_BYTES};
use blobsluice_model::ledger::Outcome;
use blobsluice_model::load::{Claimed, Lease, LeaseAction, Write};
use blobsluice_model::report::Summary;
use blobsluice_model::{Class, Fault, Result};
use blobsluice_tasks::Backoff;
use futures::future::try_join_all;

use crate::decoder::Decoder;
use crate::item::{Action, Item, Location};
use crate::job::{Job, Stop};

/// How passing faults are retried. Once that is given up, a later scan finds the work again.
const PASSING: Backoff =
    Backoff::new(Duration::from_millis(100), Duration::from_secs(3)).within(Duration::from_secs(60));
/// How a load starts again when its file or table has changed under it. The limit keeps a file that is rewritten
/// faster than it can be read from holding a decoder for ever.
const MOVED: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(16)).at_most(100);
/// The time between renewals of a lease.
const RENEWAL: Duration = Duration::from_secs(2);

/// A file of an event that is not finished.
struct EventFile {
    write: Write,
    location: Location,
    size: u64,
}

impl Decoder {
    /// Loads the event's files. With `forced_failure`, they are not read, and fail with that fault instead.
    pub async fn handle(&self, event: &FileEvent, forced_failure: Option<&Fault>) -> Summary {
        let mut pending: Vec<_> = event
            .files
            .iter()
            .filter_map(|change| {
                let (shard, object) = (event.shard.clone(), change.object.clone());
                let write = Write { file: shard.file_id(&object), id: change.write.clone() };
                let route = self.pipeline.locate(&write.file)?.2;
                Some(EventFile { write, location: Location { shard, object, route }, size: change.size })
            })
            .collect();
        // Locking one entry twice in a load would fail it.
        pending.sort_by(|a, b| a.write.file.cmp(&b.write.file));
        pending.dedup_by(|other, kept| {
            let is_same_file = other.write.file == kept.write.file;
            // One write may be done and the other not, so the idempotency key of neither can stand for both.
            if is_same_file && other.write.id != kept.write.id {
                kept.write.id.clear();
            }
            is_same_file
        });

        let lease = Lease {
            holder: format!("{:032x}", fastrand::u128(..)),
            writes: pending.iter().map(|it| it.write.clone()).collect(),
        };
        let mut summary = Summary::default();
        let renewing = async {
            loop {
                tokio::time::sleep(RENEWAL).await;
                self.loader.hold(&lease, LeaseAction::Renew).await;
            }
        };
        let ended = tokio::select! {
            ended = self.load_with_retries(&lease.holder, &mut pending, forced_failure, &mut summary) => ended,
            never = renewing => never,
        };
        self.loader.hold(&lease, LeaseAction::Release).await;
        if let Err(fault) = ended {
            let cause = match pending.first() {
                Some(first) if fault.class == Class::Moved => {
                    format!("{}: {}", first.write.file.path, fault.cause)
                }
                _ => fault.cause,
            };
            summary.add_error(Fault { cause, ..fault });
        }
        summary
    }

    async fn load_with_retries(
        &self,
        holder: &str,
        pending: &mut Vec<EventFile>,
        forced_failure: Option<&Fault>,
        summary: &mut Summary,
    ) -> Result<()> {
        let (mut retries, mut restarts) = (PASSING.start(), MOVED.start());
        let Some(has_given_up) =
            pending.first().and_then(|it| self.has_given_up.get(&it.location.shard.source))
        else {
            return Ok(());
        };
        while !pending.is_empty() {
            let fault = match self.attempt(holder, pending, forced_failure, summary).await {
                Ok(()) if pending.is_empty() => break,
                Ok(()) => {
                    // Another decoder has claimed the files that are left. It will finish them, or its claim will lapse.
                    tokio::time::sleep(Duration::from_millis(250)).await;
                    continue;
                }
                Err(fault) => fault,
            };
            let delay = match fault.class {
                Class::Moved => restarts.next_pause(),
                Class::Passing if !has_given_up.load(Ordering::Relaxed) => retries.next_pause(),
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

    /// Tries once to load the files, and takes those that it finishes out of `pending`.
    async fn attempt(
        &self,
        holder: &str,
        pending: &mut Vec<EventFile>,
        forced_failure: Option<&Fault>,
        summary: &mut Summary,
    ) -> Result<()> {
        // The ledger is read before the object, which is why no file's rows go back to an older version.
        let lease =
            Lease { holder: holder.to_owned(), writes: pending.iter().map(|it| it.write.clone()).collect() };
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
            // All of a dataset's files are planned together, so none can be left to another decoder.
            if granted.len() == pending.len() {
                let items =
                    granted.into_iter().map(|(_, item)| item).filter(|item| item.dataset == id).collect();
                crate::dataset::advance(self, &id, items, forced_failure, summary).await?;
                pending.clear();
            }
            return Ok(());
        }

        let started = Instant::now();
        let (items, left): (Vec<_>, Vec<_>) =
            self.open(granted, forced_failure).await?.into_iter().partition(Item::is_written);
        self.time("open", started);
        summary.files_deferred +=
            left.iter().filter(|item| matches!(item.action, Action::Defer)).count() as u64;
        finish(pending, &left);

        let mut loads = if items.is_empty() { Vec::new() } else { vec![items] };
        while let Some(items) = loads.pop() {
            let mut job = Job::new(self, items);
            match job.run(summary).await {
                Ok(_) => finish(pending, &std::mem::take(&mut job.items)),
                Err(Stop::BadFiles(bad)) => {
                    for (index, fault) in bad {
                        job.items[index].fail(fault);
                    }
                }
                Err(Stop::Blocked(blocked)) => {
                    for (index, fault) in blocked {
                        let version = job.items[index].version();
                        job.items[index].record(Outcome::Held { version, fault });
                    }
                }
                // The Destination refused a row. Halving the load again and again finds the file that holds it.
                Err(Stop::Fault(fault)) if fault.class == Class::BadFile => match &mut job.items[..] {
                    [only] if only.reading().is_some() => only.fail(fault),
                    [_] => return Err(fault),
                    _ => loads.push(job.items.split_off(job.items.len() / 2)),
                },
                Err(Stop::Fault(fault)) => return Err(fault),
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
            let head = file.size.saturating_mul(2).clamp(64 << 10, SMALL_FILE_BYTES);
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

/// Takes the files of `items` out of `pending`. Both are sorted by file.
fn finish(pending: &mut Vec<EventFile>, items: &[Item]) {
    pending.retain(|file| items.binary_search_by(|item| item.write.file.cmp(&file.write.file)).is_err());
}
