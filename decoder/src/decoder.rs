//! One event: claim its files, open them, load them, and try again as each fault's class says.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use blobsluice_config::Pipeline;
use blobsluice_model::event::{FileEvent, SMALL_FILE_BYTES};
use blobsluice_model::ledger::Outcome;
use blobsluice_model::load::{Claimed, Lease, LeaseAction, Loader, Write};
use blobsluice_model::report::Summary;
use blobsluice_model::storage::Storage;
use blobsluice_model::{Class, Fault, Result};
use futures::future::try_join_all;

use crate::Messages;
use crate::item::{Action, Item, Location};
use crate::job::{Job, Stop};

/// How long passing faults are retried. After that, a later scan finds the work again.
const PATIENCE: Duration = Duration::from_secs(60);
/// A file that is rewritten faster than it can be read must not hold a decoder for ever.
const MOST_RESTARTS: u64 = 100;
const RENEWAL: Duration = Duration::from_secs(2);

/// Decodes one pipeline's files.
pub struct Decoder {
    pub pipeline: Arc<Pipeline>,
    /// The warnings and failures of files wait here until someone has them logged.
    pub messages: Messages,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) loader: Arc<dyn Loader>,
    pub(crate) rows_decoded: Arc<AtomicU64>,
    /// By source: patience has run out, so until something succeeds each event gets one attempt.
    has_given_up: BTreeMap<String, AtomicBool>,
}

/// A file of an event that is not finished.
pub struct Pending {
    pub write: Write,
    pub location: Location,
    pub size: u64,
}

impl Decoder {
    pub fn new(pipeline: Arc<Pipeline>, storage: Arc<dyn Storage>, loader: Arc<dyn Loader>) -> Self {
        let has_given_up =
            pipeline.sources.keys().map(|name| (name.clone(), AtomicBool::new(false))).collect();
        let messages = Messages::new(&pipeline.name);
        Self { pipeline, messages, storage, loader, rows_decoded: Arc::default(), has_given_up }
    }

    /// Committed or not, for a progress bar.
    pub fn rows_decoded(&self) -> u64 {
        self.rows_decoded.load(Ordering::Relaxed)
    }

    /// With `verdict`, the event's files are not read, and fail with it.
    pub async fn handle(&self, event: &FileEvent, verdict: Option<&Fault>) -> Summary {
        let mut pending: Vec<_> = event
            .files
            .iter()
            .filter_map(|change| {
                let (shard, object) = (event.shard.clone(), change.object.clone());
                let write = Write { file: shard.file_id(&object), id: change.write.clone() };
                let route = self.pipeline.locate(&write.file)?.2;
                Some(Pending { write, location: Location { shard, object, route }, size: change.size })
            })
            .collect();
        // Locking one entry twice in a load would fail it.
        pending.sort_by(|a, b| a.write.file.cmp(&b.write.file));
        pending.dedup_by(|other, kept| {
            let is_same_file = other.write.file == kept.write.file;
            // One write may be done and the other not, so neither's key can stand for both.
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
            ended = self.persist(&lease.holder, &mut pending, verdict, &mut summary) => ended,
            never = renewing => never,
        };
        self.loader.hold(&lease, LeaseAction::Release).await;
        if let Err(fault) = ended {
            let files = pending.first().map(|first| first.write.file.path.clone());
            let cause = if fault.class == Class::Moved {
                format!("{}: {}", files.unwrap_or_default(), fault.cause)
            } else {
                fault.cause
            };
            summary.add_error(Fault { cause, ..fault });
        }
        summary
    }

    async fn persist(
        &self,
        holder: &str,
        pending: &mut Vec<Pending>,
        verdict: Option<&Fault>,
        summary: &mut Summary,
    ) -> Result<()> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(3));
        let mut delays = backoff.with_jitter().without_max_times().with_total_delay(Some(PATIENCE)).build();
        let mut restarts = 0..MOST_RESTARTS;
        let Some(has_given_up) =
            pending.first().and_then(|it| self.has_given_up.get(&it.location.shard.source))
        else {
            return Ok(());
        };
        while !pending.is_empty() {
            let fault = match self.attempt(holder, pending, verdict, summary).await {
                Ok(()) if pending.is_empty() => break,
                Ok(()) => {
                    // Another decoder has them. It finishes, or its claim lapses.
                    tokio::time::sleep(Duration::from_millis(250)).await;
                    continue;
                }
                Err(fault) => fault,
            };
            let delay = match fault.class {
                Class::Moved => restarts.next().map(|count| Duration::from_millis(fastrand::u64(..=count))),
                Class::Passing if !has_given_up.load(Ordering::Relaxed) => delays.next(),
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

    /// Takes the files that it finishes out of `pending`.
    async fn attempt(
        &self,
        holder: &str,
        pending: &mut Vec<Pending>,
        verdict: Option<&Fault>,
        summary: &mut Summary,
    ) -> Result<()> {
        // The ledger first and the object second: that order is why no file goes backwards.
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

        if let Some(id) =
            pending.first().map(|first| first.location.route.dataset().to_owned()).filter(|id| !id.is_empty())
        {
            // All of a dataset's files are planned together, so none can be left to another decoder.
            if granted.len() == pending.len() {
                let items =
                    granted.into_iter().map(|(_, item)| item).filter(|item| item.dataset == id).collect();
                crate::dataset::advance(self, &id, items, verdict, summary).await?;
                pending.clear();
            }
            return Ok(());
        }

        let started = Instant::now();
        let (items, left): (Vec<_>, Vec<_>) =
            self.open(granted, verdict).await?.into_iter().partition(Item::is_written);
        self.time("open", started);
        summary.files_deferred +=
            left.iter().filter(|item| matches!(item.action, Action::Defer)).count() as u64;
        finish(pending, &left);

        let mut loads = Vec::from_iter(Some(items).filter(|items| !items.is_empty()));
        while let Some(items) = loads.pop() {
            let mut job = Job::new(self, items);
            match job.run(summary).await {
                Ok(_) => finish(pending, &std::mem::take(&mut job.items)),
                Err(Stop::BadFiles(bad)) => {
                    bad.into_iter().for_each(|(place, fault)| job.items[place].fail(fault))
                }
                Err(Stop::Blocked(blocked)) => {
                    for (place, fault) in blocked {
                        let version = job.items[place].version();
                        job.items[place].record(Outcome::Held { version, fault });
                    }
                }
                // The Destination refused some row, and halving finds whose it is.
                Err(Stop::Fault(fault)) if fault.class == Class::BadFile => match &mut job.items[..] {
                    [only] if only.reading().is_some() => only.fail(fault),
                    [_] => return Err(fault),
                    _ => loads.push(job.items.split_off(job.items.len() / 2)),
                },
                Err(Stop::Fault(fault)) => return Err(fault),
            }
            loads.extend(Some(job.items).filter(|items| !items.is_empty()));
        }
        Ok(())
    }

    /// A refusal of every file is the source's fault. One of only some, by an ACL or a key of their own, is theirs.
    async fn open(&self, granted: Vec<(&Pending, Item)>, verdict: Option<&Fault>) -> Result<Vec<Item>> {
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
            if let Some(fault) = refusal.or(verdict.filter(|_| item.reading().is_some()).cloned()) {
                item.fail(Fault { class: Class::BadFile, ..fault });
            }
            item
        });
        Ok(judged.collect())
    }

    /// Whether a source is throttling, and has others beside it that its events would hold up.
    pub(crate) fn is_in_the_way(&self, source: &str) -> bool {
        self.pipeline.sources.len() > 1 && self.storage.throttles(source)
    }

    pub(crate) fn time(&self, stage: &'static str, started: Instant) {
        metrics::histogram!("blobsluice_stage_seconds", "pipeline" => self.pipeline.name.clone(), "stage" => stage).record(started.elapsed());
    }
}

/// `items` are in the order of their files, as `pending` is.
fn finish(pending: &mut Vec<Pending>, items: &[Item]) {
    pending.retain(|file| items.binary_search_by(|item| item.write.file.cmp(&file.write.file)).is_err());
}
