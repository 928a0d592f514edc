//! Rebuilds a table from its files, in one transaction.
//!
//! Files that make one page are one job. With more, a first pass surveys each page and keeps only what the tables
//! need, and a second opens each page again and sends it.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, Outcome};
use blobsluice_model::load::{FileQuery, Group, RowAction, TableQuery, WriteModeKind, pages};
use blobsluice_model::report::Summary;
use blobsluice_model::table::{Needs, Table};
use blobsluice_model::{Fault, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::files::{Files, PAGE_FILES, dataset_files, open};
use crate::decoder::Decoder;
use crate::item::{Action, Item};
use crate::job::pages::{PageSender, condensed};
use crate::job::run::count_in_metrics;
use crate::job::{Job, Stop};
use crate::messages::Messages;

/// The paths of the table's files all start with `prefix`.
pub async fn rebuild(decoder: &Decoder, table: &Table, prefix: &str, force: bool) -> Result<Summary> {
    let (group, subjects) = match table.key.dataset.as_str() {
        "" => {
            let group = Group::FeedingUnder { table: table.key.id(), prefix: prefix.to_owned() };
            (group, BTreeSet::from([table.key.id()]))
        }
        dataset => {
            let tables = decoder.loader.tables(TableQuery::All).await?;
            let subjects = tables.iter().filter(|it| it.key.dataset == dataset).map(|it| it.key.id());
            (Group::Dataset(dataset.to_owned()), subjects.collect())
        }
    };
    let rebuild = Rebuild { decoder, table, group, subjects, force };
    let mut pages = rebuild.pages();
    let first = pages.try_next().await?.unwrap_or_default();
    let is_all = pages.try_next().await?.is_none_or(|second| second.is_empty());
    drop(pages);
    if is_all { rebuild.in_one_page(first).await } else { rebuild.in_pages().await }
}

struct Rebuild<'a> {
    decoder: &'a Decoder,
    table: &'a Table,
    group: Group,
    /// The ids of the tables that are rebuilt. A dataset's go together.
    subjects: BTreeSet<String>,
    force: bool,
}

/// The files that passed their survey and then could not be decoded, each with its fault.
type BadFiles = HashMap<FileId, Fault>;

/// Why an attempt in pages committed nothing.
enum Setback {
    BadFiles(BadFiles),
    Fault(Fault),
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl<'a> Rebuild<'a> {
    fn pages(&self) -> BoxStream<'_, Result<Files>> {
        let Group::Dataset(id) = &self.group else {
            let query = FileQuery { limit: PAGE_FILES as u32, ..FileQuery::of(self.group.clone()) };
            return pages(&*self.decoder.loader, query);
        };
        let in_pages = |files: Files| stream::iter(files).chunks(PAGE_FILES).map(Ok);
        dataset_files(self.decoder, id).map_ok(in_pages).try_flatten_stream().boxed()
    }

    async fn in_one_page(&self, files: Files) -> Result<Summary> {
        let guard = Some((self.group.clone(), sum_of_revisions(&files)));
        let mut job = Job { guard, ..self.job(files, &BadFiles::new()).await? };
        let mut summary = Summary::default();
        loop {
            self.drop_unreadable(&mut job)?;
            match job.run(&mut summary).await {
                Ok(_) => break,
                Err(stop) => fail_bad_files(&mut job, stop)?,
            }
        }
        self.decoder.messages.log_all();
        Ok(summary)
    }

    async fn in_pages(&self) -> Result<Summary> {
        let (started, pipeline) = (Instant::now(), &self.decoder.pipeline.name);
        let (messages, mut bad) = (Messages::new(pipeline), BadFiles::new());
        loop {
            let setback = match self.attempt(&bad, &messages).await {
                Ok(summary) => {
                    count_in_metrics(pipeline, &summary);
                    self.decoder.time("load", started);
                    messages.log_all();
                    return Ok(summary);
                }
                Err(setback) => setback,
            };
            messages.discard();
            match setback {
                Setback::BadFiles(more) => bad.extend(more),
                Setback::Fault(fault) => return Err(fault),
            }
        }
    }

    async fn attempt(&self, bad: &BadFiles, messages: &Messages) -> Result<Summary, Setback> {
        let (tables, sum) = self.survey(bad).await?;
        let no_files = Job { guard: Some((self.group.clone(), sum)), ..self.job(Vec::new(), bad).await? };
        let (sender, load) = PageSender::start(self.decoder, no_files.plan(&tables));
        let (summary, ()) = tokio::try_join!(self.send(sender, &tables, bad, messages), load.err_into())?;
        Ok(summary)
    }

    /// The first pass. Gives the tables as the files need them, and the sum of the files' revisions.
    async fn survey(&self, bad: &BadFiles) -> Result<(Vec<Table>, u64)> {
        let (mut tables, mut earlier_needs, mut sum) = (Vec::new(), Vec::new(), 0);
        let mut pages = self.pages();
        while let Some(files) = pages.try_next().await? {
            sum += sum_of_revisions(&files);
            let mut job = Job { earlier_needs, ..self.job(files, bad).await? };
            let known = tables.iter().map(|table: &Table| table.key.id()).collect();
            tables.extend(job.existing(&job.likely_tables() - &known).await?);
            let needs = self.find_needs(&mut job, &mut tables).await?;
            job.meet(&needs, &mut tables).await.map_err(first_fault)?;
            earlier_needs = self.of_subjects(needs)?;
        }
        Ok((tables, sum))
    }

    /// The second pass. A survey also says how each file spells its values, so each page is surveyed as it was before.
    async fn send(
        &self,
        mut sender: PageSender,
        tables: &[Table],
        bad: &BadFiles,
        messages: &Messages,
    ) -> Result<Summary, Setback> {
        let (mut summary, mut earlier_needs) = (Summary::default(), Vec::new());
        let mut pages = self.pages();
        while let Some(files) = pages.try_next().await? {
            let mut job = Job { earlier_needs, ..self.job(files, bad).await? };
            earlier_needs = self.of_subjects(self.find_needs(&mut job, &mut tables.to_vec()).await?)?;
            match sender.send(&job, tables).await {
                Ok(outcomes) => summary.add(job.summarise(outcomes, messages)),
                Err(Stop::BadFiles(found)) => {
                    let by_file =
                        found.into_iter().map(|(index, fault)| (job.items[index].write.file.clone(), fault));
                    return Err(Setback::BadFiles(by_file.collect()));
                }
                Err(stop) => return Err(first_fault(stop).into()),
            }
        }
        sender.commit().await;
        Ok(summary)
    }

    async fn job(&self, files: Files, bad: &BadFiles) -> Result<Job<'a>> {
        let mut items = open(self.decoder, files).await?;
        for item in &mut items {
            refuse_if_unmarked(item)?;
            if let Some(fault) = bad.get(&item.write.file) {
                item.fail(fault.clone());
            }
        }
        let (mode, subjects) = (WriteModeKind::Rebuild, self.subjects.clone());
        Ok(Job { mode, subjects, force: self.force, ..Job::new(self.decoder, items) })
    }

    async fn find_needs(&self, job: &mut Job<'_>, tables: &mut Vec<Table>) -> Result<Vec<Needs>> {
        loop {
            self.drop_unreadable(job)?;
            match job.find_needs(tables).await {
                Ok(needs) => return Ok(needs),
                Err(stop) => fail_bad_files(job, stop)?,
            }
        }
    }

    /// What the next page has to know of these needs.
    fn of_subjects(&self, needs: Vec<Needs>) -> Result<Vec<Needs>> {
        needs.into_iter().filter(|needs| self.subjects.contains(&needs.key.id())).map(condensed).collect()
    }

    /// Has the job drop the rows of the files that cannot be read. Without `force`, it refuses to.
    fn drop_unreadable(&self, job: &mut Job<'_>) -> Result<()> {
        let refusal = |whose: &str| {
            let cause = format!("rebuilding {} would drop the rows of {whose}", self.table.name);
            Fault::needs_person(cause, "put back what is missing, or add `--force`")
        };
        for item in job.items.iter_mut().filter(|item| item.reading().is_none()) {
            let file = &item.write.file.path;
            let outcome = match &item.action {
                Action::Record { outcome: Outcome::Failed { fault, .. }, .. } if !self.force => {
                    let (cause, remedy) =
                        (fault.located_cause(), fault.remedy.as_deref().unwrap_or("fix it"));
                    return Err(refusal(&format!("{file}, which can no longer be read: {cause}"))
                        .with_remedy(format!("{remedy}; or add `--force` to drop its rows")));
                }
                _ if !self.force => return Err(refusal(&format!("{file}, which can no longer be read"))),
                Action::Record { outcome, .. } => outcome.clone(),
                _ if item.entry.status == FileStatus::Deleted => Outcome::Absent,
                _ => Outcome::Skipped { version: Default::default() },
            };
            item.action = Action::Record { outcome, rows: RowAction::Purge };
        }
        Ok(())
    }
}

/// Only a load of its whole folder may take a new version of a file that a marker guards.
fn refuse_if_unmarked(item: &Item) -> Result<()> {
    let Some(reading) = item.reading().filter(|it| it.source.location.route.marker.is_some()) else {
        return Ok(());
    };
    let is_loaded = matches!(item.entry.status, FileStatus::Loaded | FileStatus::Queued);
    if is_loaded && item.entry.version.same_as(&reading.rows.version) {
        return Ok(());
    }
    let cause = format!("{} has changed, and its folder has not been loaded since", item.write.file.path);
    Err(Fault::needs_person(
        cause,
        "sync once the folder has its marker and no failing file, and then rebuild",
    ))
}

fn sum_of_revisions(files: &Files) -> u64 {
    files.iter().map(|(_, entry)| entry.revision).sum()
}

/// Marks the files that stopped the job as failed. Any other reason to stop ends the rebuild.
fn fail_bad_files(job: &mut Job<'_>, stop: Stop) -> Result<()> {
    let Stop::BadFiles(bad) = stop else { return Err(first_fault(stop)) };
    for (index, fault) in bad {
        job.items[index].fail(fault);
    }
    Ok(())
}

fn first_fault(stop: Stop) -> Fault {
    match stop {
        Stop::BadFiles(faults) | Stop::Blocked(faults) => faults
            .into_iter()
            .next()
            .map_or_else(|| Fault::bug("a job stopped for no file"), |(_, fault)| fault),
        Stop::Fault(fault) => fault,
    }
}
