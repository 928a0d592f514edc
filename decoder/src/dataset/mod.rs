//! Brings one dataset as far forward as its files allow, a timestamp at a time.
//!
//! Every load is guarded by the sum of the revisions of all the dataset's files, so decoders that plan at once
//! cannot both commit.

mod plan;

use std::collections::HashMap;

use blobsluice_config::{ExportPart, Pipeline};
use blobsluice_model::event::SMALL_FILE_BYTES;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{Group, RowAction, Write, WriteModeKind, all_files};
use blobsluice_model::report::Summary;
use blobsluice_model::{Class, Fault, Result};
use futures::{StreamExt, TryStreamExt, stream};

use self::plan::{FileFacts, State, Step, next_step};
use crate::decoder::Decoder;
use crate::item::{Action, Item, Location};
use crate::job::{Job, Stop};

/// A file of the ledger, and where it lies if the pipeline still takes it.
pub struct LedgerFile {
    pub item: Item,
    pub location: Option<Location>,
}

impl LedgerFile {
    pub fn new(pipeline: &Pipeline, file: FileId, entry: LedgerEntry) -> Self {
        let location = pipeline.locate(&file).map(|(shard, object, route)| Location { shard, object, route });
        Self {
            item: Item::new(Write { file, id: String::new() }, entry, location.as_ref().map(|it| &it.route)),
            location,
        }
    }

    fn export_part(&self) -> Option<ExportPart> {
        export_part(&self.item.write.file)
    }

    /// What planning needs to know of the file. `None` if the file has no bearing on the plan.
    fn facts(&self) -> Option<FileFacts<'_>> {
        let Item { entry, action, write, .. } = &self.item;
        let is_applied = entry.contents.is_in_place();
        let state = match (action, entry.status) {
            (Action::Read(reading), _) if entry.is_current(&reading.rows.version, &self.item.fingerprint) => {
                State::Current
            }
            (Action::Read(_), _) => State::Changed,
            (Action::Defer, _) => State::Unsettled,
            (Action::Record { outcome: Outcome::Failed { .. }, .. }, _) => State::Failed,
            (Action::Record { outcome: Outcome::Absent, .. }, _) | (_, FileStatus::Deleted)
                if !is_applied =>
            {
                (entry.revision > 0 && self.export_part()?.part.is_some()).then_some(State::Withdrawn)?
            }
            (Action::Record { outcome: Outcome::Absent, .. }, _) => State::Gone,
            (_, FileStatus::Skipped) if !is_applied => State::Skipped,
            (_, FileStatus::Loaded) if self.location.is_some() => State::Current,
            (_, FileStatus::Failed) if self.location.is_some() => State::Failed,
            _ => is_applied.then_some(State::Gone)?,
        };
        Some(FileFacts { path: &write.file.path, export_part: self.export_part()?, state, is_applied })
    }
}

/// Where the file stands in its dataset, going by its name.
pub fn export_part(file: &FileId) -> Option<ExportPart> {
    Some(ExportPart::parse(file.path.rsplit('/').next()?)?.1)
}

/// Opens each file that has a location. Many files are opened without their first bytes, to spare memory.
async fn open_all(decoder: &Decoder, files: Vec<&mut LedgerFile>, always: bool) -> Result<()> {
    let head = if files.len() <= 8 { SMALL_FILE_BYTES } else { 0 };
    let opening: Vec<_> = files
        .into_iter()
        .filter_map(|LedgerFile { item, location }| {
            Some(item.open(&decoder.pipeline, &*decoder.storage, location.as_ref()?, head, always))
        })
        .collect();
    stream::iter(opening).buffer_unordered(64).try_collect().await
}

struct Dataset<'a> {
    decoder: &'a Decoder,
    id: &'a str,
    /// The dataset's files, in the order in which they apply.
    files: Vec<LedgerFile>,
    /// The revision of each file that the ledger counts as the dataset's.
    revisions: HashMap<FileId, u64>,
}

/// Loads all of the dataset that can be loaded. `announced` are the event's files. With `forced_failure`, the
/// files that have changed fail with that fault.
pub async fn advance(
    decoder: &Decoder,
    id: &str,
    announced: Vec<Item>,
    forced_failure: Option<&Fault>,
    summary: &mut Summary,
) -> Result<()> {
    let ledger = all_files(&*decoder.loader, Group::Dataset(id.to_owned())).await?;
    let revisions = ledger.iter().map(|(file, entry)| (file.clone(), entry.revision)).collect();
    let others = ledger
        .into_iter()
        .filter(|(file, _)| announced.binary_search_by(|item| item.write.file.cmp(file)).is_err());
    let mut files: Vec<_> =
        others.map(|(file, entry)| LedgerFile::new(&decoder.pipeline, file, entry)).collect();
    for known in files.iter_mut().filter(|known| known.item.dataset != id) {
        (known.location, known.item.dataset) = (None, id.to_owned());
    }
    let first_announced = files.len();
    for item in announced {
        files.push(LedgerFile {
            item: item.clone(),
            ..LedgerFile::new(&decoder.pipeline, item.write.file, item.entry)
        });
    }
    let is_due = |index, entry: &LedgerEntry| {
        index >= first_announced || matches!(entry.status, FileStatus::Queued | FileStatus::Held)
    };
    let due = files.iter_mut().enumerate().filter(|(index, known)| is_due(*index, &known.item.entry));
    open_all(decoder, due.map(|(_, known)| known).collect(), false).await?;
    if let Some(fault) = forced_failure {
        for known in files.iter_mut().filter(|known| known.item.reading().is_some()) {
            known.item.fail(fault.clone());
        }
    }
    files.sort_by_cached_key(|known| (known.export_part(), known.item.write.file.clone()));

    let mut dataset = Dataset { decoder, id, files, revisions };
    while dataset.step(summary).await? {}
    Ok(())
}

impl Dataset<'_> {
    /// Gives the next step; for each file that the step counts, its index in `self.files`; and the indexes of the
    /// files that are gone, and whose parts other files now supply.
    fn plan(&self) -> (Step, Vec<usize>, Vec<usize>) {
        let known: Vec<_> = self
            .files
            .iter()
            .enumerate()
            .filter_map(|(index, known)| Some((index, known.facts()?)))
            .collect();
        let mut all = Vec::new();
        for parts in known.chunk_by(|a, b| a.1.is_with(&b.1)) {
            let present = || parts.iter().map(|(_, it)| it).filter(|it| it.state != State::Withdrawn);
            let waits = present().any(|it| it.state != State::Skipped) && present().all(|it| !it.is_applied);
            let is_missed =
                |part: &FileFacts| waits && present().all(|it| it.export_part != part.export_part);
            all.extend(parts.iter().filter(|(_, it)| it.state != State::Withdrawn || is_missed(it)).copied());
        }
        let (mut indexes, mut facts, mut moved) = (Vec::new(), Vec::new(), Vec::new());
        for alike in all.chunk_by(|a, b| a.1.export_part == b.1.export_part) {
            let is_replaced = alike.iter().any(|(_, it)| !matches!(it.state, State::Gone | State::Skipped));
            let is_applied = alike.iter().any(|(_, it)| it.is_applied);
            for &(index, file) in alike {
                if is_replaced && file.state == State::Gone {
                    moved.push(index);
                } else {
                    indexes.push(index);
                    facts.push(FileFacts { is_applied, ..file });
                }
            }
        }
        (next_step(&facts), indexes, moved)
    }

    /// The fault to report if a table was dropped, and filling it again needs a file that is gone.
    async fn lost_history(&self) -> Result<Option<Fault>> {
        let gone = self.files.iter().filter(|known| known.facts().is_some_and(|it| it.state == State::Gone));
        let mut fed = HashMap::new();
        for Item { write, entry, .. } in gone.map(|known| &known.item) {
            fed.extend(entry.contents.fed.iter().map(|it| (it.table.clone(), &write.file.path)));
        }
        for table in Job::new(self.decoder, Vec::new()).existing(fed.keys().cloned().collect()).await? {
            fed.remove(&table.key.id());
        }
        Ok(fed.into_values().min().map(|path| {
            let cause =
                format!("the dataset's table was dropped, and filling it again needs {path}, which is gone");
            Fault::bad_file(cause, "put that file back, or send a new `full`")
        }))
    }

    /// Takes the next step. Gives `false` once there is no more to do.
    async fn step(&mut self, summary: &mut Summary) -> Result<bool> {
        let (step, indexes, moved) = self.plan();
        let is_read = |index: &usize| self.files[*index].facts().is_some_and(|it| it.state != State::Skipped);
        let read: Vec<usize> = indexes[step.read.clone()].iter().copied().filter(is_read).collect();
        let unopened = self
            .files
            .iter_mut()
            .enumerate()
            .filter(|(index, known)| read.binary_search(index).is_ok() && known.item.reading().is_none());
        let unopened: Vec<_> = unopened.map(|(_, known)| known).collect();
        if !unopened.is_empty() {
            // Opening them may show that some are gone, so the step is planned again.
            return open_all(self.decoder, unopened, true).await.map(|()| true);
        }

        if !read.is_empty()
            && !step.refills
            && let Some(fault) = self.lost_history().await?
        {
            for index in &read {
                self.files[*index].item.fail(fault.clone());
            }
            return Ok(true);
        }

        let replaced = indexes[..step.base].iter().chain(moved.iter().filter(|_| step.refills));
        let mut items: Vec<(usize, Item)> =
            replaced.map(|&index| (index, superseded(&self.files[index].item))).collect();
        if read.is_empty() {
            let others = self
                .files
                .iter()
                .enumerate()
                .filter(|(index, _)| indexes[..step.base].binary_search(index).is_err());
            let others: Vec<_> =
                others.map(|(index, known)| (index, held(known, step.obstacle.as_ref()))).collect();
            summary.files_deferred +=
                others.iter().filter(|(_, item)| matches!(item.action, Action::Defer)).count() as u64;
            items.extend(others);
        }
        items.extend(read.iter().map(|&index| (index, self.files[index].item.clone())));
        let (written, items): (Vec<_>, Vec<_>) =
            items.into_iter().filter(|(_, item)| item.is_written()).unzip();
        if items.is_empty() {
            return Ok(false);
        }

        let mut job = Job {
            guard: Some((Group::Dataset(self.id.to_owned()), self.revisions.values().sum())),
            ..Job::new(self.decoder, items)
        };
        if step.refills {
            job.mode = WriteModeKind::Refill;
            let fed =
                self.files.iter().flat_map(|known| &known.item.entry.contents.fed).map(|it| it.table.clone());
            // A file may have fed another table under an earlier rule, and that one is not the dataset's to empty.
            let tables = job.existing(fed.collect()).await?;
            job.subjects = tables
                .iter()
                .filter(|table| table.key.dataset == self.id)
                .map(|table| table.key.id())
                .collect();
        }
        match job.run(summary).await {
            Ok(done) => {
                for ((index, item), outcome) in written.into_iter().zip(job.items).zip(done.outcomes) {
                    let entry = item.entry.clone().after(
                        outcome,
                        &item.fingerprint,
                        item.change() == RowAction::Purge,
                    );
                    self.revisions.insert(item.write.file.clone(), entry.revision);
                    self.files[index].item = Item { entry, action: Action::Leave, ..item };
                }
            }
            Err(Stop::BadFiles(bad)) => {
                for (at, fault) in bad {
                    self.files[written[at]].item.fail(fault);
                }
            }
            // With no version in the ledger, every scan tries again.
            Err(Stop::Blocked(blocked)) => {
                for (at, fault) in blocked {
                    self.files[written[at]]
                        .item
                        .record(Outcome::Failed { version: Default::default(), fault });
                }
            }
            Err(Stop::Fault(fault)) if fault.class == Class::BadFile && !read.is_empty() => {
                let changed = self.files.iter_mut().enumerate().filter(|(index, known)| {
                    read.binary_search(index).is_ok()
                        && known.facts().is_some_and(|it| it.state == State::Changed)
                });
                for (_, known) in changed {
                    known.item.fail(fault.clone());
                }
            }
            Err(Stop::Fault(fault)) => return Err(fault),
        }
        Ok(!read.is_empty())
    }
}

fn superseded(item: &Item) -> Item {
    let is_absent = matches!(item.action, Action::Record { outcome: Outcome::Absent, .. })
        || item.entry.status == FileStatus::Deleted;
    let outcome = if is_absent && item.reading().is_none() { Outcome::Absent } else { Outcome::Superseded };
    Item { action: Action::Record { outcome, rows: RowAction::Purge }, ..item.clone() }
}

/// What to record of a file once no more can be loaded.
fn held(known: &LedgerFile, obstacle: Option<&Fault>) -> Item {
    let mut item = known.item.clone();
    match (known.facts().map(|facts| facts.state), obstacle) {
        (Some(State::Changed), Some(fault)) => {
            item.record(Outcome::Held { version: item.version(), fault: fault.clone() })
        }
        (Some(State::Changed), None) => item.action = Action::Defer,
        _ if item.reading().is_some() => item.action = Action::Leave,
        _ => {}
    }
    item
}
