//! What a decoder does on request: previews, deep verification, and rebuilding a table.

use std::collections::{BTreeSet, HashSet};

use async_trait::async_trait;
use blobsluice_model::event::SMALL_FILE_BYTES;
use blobsluice_model::file::{ObjectName, Shard, member_path};
use blobsluice_model::ledger::{FileStatus, Outcome};
use blobsluice_model::load::{Group, TableQuery, WriteModeKind, all_files};
use blobsluice_model::report::{Comparison, Difference, Inspector, Preview, Summary, counted};
use blobsluice_model::table::Table;
use blobsluice_model::{Fault, Result};

use crate::dataset::{LedgerFile, open_all};
use crate::decoder::Decoder;
use crate::item::{Action, Item, Location, OpenedFile, blocking};
use crate::job::{Job, Stop};
use crate::read;

impl Decoder {
    /// A job with every file that has rows in the table, or in its dataset, opened and in order.
    async fn job_for(&self, table: &Table, mode: WriteModeKind) -> Result<Job<'_>> {
        let (group, subjects) = match table.key.dataset.as_str() {
            "" => (Group::Feeding(table.key.id()), BTreeSet::from([table.key.id()])),
            dataset => {
                let tables = self
                    .loader
                    .tables(TableQuery::All)
                    .await?
                    .into_iter()
                    .filter(|it| it.key.dataset == dataset);
                (Group::Dataset(dataset.to_owned()), tables.map(|it| it.key.id()).collect())
            }
        };
        let ledger = all_files(&*self.loader, group.clone()).await?;
        let guard = Some((group, ledger.iter().map(|(_, entry)| entry.revision).sum()));
        let in_place = ledger.into_iter().filter(|(_, entry)| entry.contents.is_in_place());
        let mut files: Vec<_> =
            in_place.map(|(file, entry)| LedgerFile::new(&self.pipeline, file, entry)).collect();
        if !table.key.dataset.is_empty() {
            files.sort_by_cached_key(LedgerFile::export_part);
        }
        open_all(self, files.iter_mut().collect(), true).await?;
        Ok(Job {
            guard,
            mode,
            subjects,
            ..Job::new(self, files.into_iter().map(|known| known.item).collect())
        })
    }

    /// Whether the table has rows of earlier versions of its files, which a rebuild could not bring back.
    async fn has_old_versions(&self, table: &Table, items: &[Item]) -> Result<bool> {
        if !table.layout.version {
            return Ok(false);
        }
        let current =
            items.iter().flat_map(|Item { write, entry, .. }| {
                entry.contents.fed.iter().map(|fed| {
                    (member_path(&write.file.path, &fed.member), entry.contents.row_version.clone())
                })
            });
        let current: HashSet<_> = current.collect();
        Ok(self
            .loader
            .tally(&table.key.id())
            .await?
            .into_iter()
            .any(|it| !current.contains(&(it.file, it.row_version))))
    }
}

/// A record that is now rejected or skipped, and was not before, would leave no row to compare.
fn miscounted_records((item, outcome): (&Item, &Outcome)) -> Option<Difference> {
    let Outcome::Loaded { contents: now, .. } = outcome else { return None };
    let before = &item.entry.contents;
    let is_same = (now.rows_loaded(), now.rows_rejected) == (before.rows_loaded(), before.rows_rejected);
    (!is_same).then(|| Difference {
        file: item.write.file.path.clone(),
        difference: format!(
            "it now gives {} and {} rejected, and the ledger says {} and {}; run `resync`",
            counted(now.rows_loaded(), "row"),
            now.rows_rejected,
            before.rows_loaded(),
            before.rows_rejected
        ),
    })
}

#[async_trait]
impl Inspector for Decoder {
    async fn preview(&self, shard: &Shard, object: &ObjectName) -> Result<Vec<Preview>> {
        let opened = self.storage.open(shard, object, SMALL_FILE_BYTES).await?;
        let Some((opened, route)) = opened.zip(self.pipeline.route(shard, &object.name)) else {
            return Ok(Vec::new());
        };
        let source =
            OpenedFile { location: Location { shard: shard.clone(), object: object.clone(), route }, opened };
        let pipeline = self.pipeline.clone();
        blocking(move |abandoned| source.read(&pipeline, abandoned, read::preview)).await?
    }

    async fn compare(&self, table: &Table) -> Result<Comparison> {
        let mut job = self.job_for(table, WriteModeKind::Compare).await?;
        let is_stale = |item: &mut Item| {
            item.reading().is_none_or(|it| !item.entry.is_current(&it.rows.version, &item.fingerprint))
        };
        let unchecked = |item: Item, why: &str| Difference {
            file: item.write.file.path,
            difference: format!("its values in {} were not compared, since {why}", table.name),
        };
        let stale = job.items.extract_if(.., is_stale);
        let mut not_checked: Vec<_> = stale.map(|item| unchecked(item, "it has changed or gone")).collect();
        if !not_checked.is_empty() && !table.key.dataset.is_empty() {
            not_checked.extend(
                job.items
                    .drain(..)
                    .map(|it| unchecked(it, "another file of its dataset has changed or gone")),
            );
        }
        let mut differences = Vec::new();
        while !job.items.is_empty() {
            match job.run(&mut Summary::default()).await {
                Ok(done) => {
                    differences.extend(job.items.iter().zip(&done.outcomes).filter_map(miscounted_records));
                    differences.extend(done.mismatches.into_iter().map(|tally| Difference {
                        file: tally.file,
                        difference: format!(
                            "{} missing from the table, or changed in it",
                            counted(tally.rows, "row")
                        ),
                    }));
                    break;
                }
                Err(Stop::BadFiles(bad) | Stop::Blocked(bad)) => {
                    for (index, fault) in bad {
                        job.items[index].action = Action::Leave;
                        differences.push(Difference {
                            file: job.items[index].write.file.path.clone(),
                            difference: fault.to_string(),
                        });
                    }
                    job.items.retain(|item| item.is_written() && table.key.dataset.is_empty());
                }
                Err(Stop::Fault(fault)) => return Err(fault),
            }
        }
        Ok(Comparison { differences, not_checked })
    }

    async fn rebuild(&self, table: &Table, force: bool) -> Result<Summary> {
        let mut job = Job { force, ..self.job_for(table, WriteModeKind::Rebuild).await? };
        let refusal = |whose: &str| {
            let cause = format!("rebuilding {} would drop the rows of {whose}", table.name);
            Fault::needs_person(cause, "put back what is missing, or add `--force`")
        };
        if !force && self.has_old_versions(table, &job.items).await? {
            return Err(refusal("earlier versions of its files"));
        }
        let mut summary = Summary::default();
        loop {
            for item in job.items.iter_mut().filter(|item| item.reading().is_none()) {
                let outcome = match &item.action {
                    Action::Record { outcome: Outcome::Failed { fault, .. }, .. } if !force => {
                        let (file, cause) = (&item.write.file.path, fault.located_cause());
                        let remedy = fault.remedy.as_deref().unwrap_or("fix it");
                        return Err(refusal(&format!("{file}, which can no longer be read: {cause}"))
                            .with_remedy(format!("{remedy}; or add `--force` to drop its rows")));
                    }
                    _ if !force => {
                        return Err(refusal(&format!(
                            "{}, which can no longer be read",
                            item.write.file.path
                        )));
                    }
                    Action::Record { outcome, .. } => outcome.clone(),
                    _ if item.entry.status == FileStatus::Deleted => Outcome::Absent,
                    _ => Outcome::Skipped { version: Default::default() },
                };
                item.action = Action::Record { outcome, purge: true };
            }
            match job.run(&mut summary).await {
                Ok(_) => {
                    self.messages.log_all();
                    return Ok(summary);
                }
                Err(Stop::Blocked(mut blocked)) => return Err(blocked.remove(0).1),
                Err(Stop::BadFiles(bad)) => {
                    for (index, fault) in bad {
                        job.items[index].fail(fault);
                    }
                }
                Err(Stop::Fault(fault)) => return Err(fault),
            }
        }
    }
}
