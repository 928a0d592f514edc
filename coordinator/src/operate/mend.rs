//! `resync` and `skip`. Both leave the rest to the next scan.

use std::collections::BTreeSet;

use blobsluice_model::file::{FileId, MEMBER_SEPARATOR};
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{FileQuery, Group, TableQuery, all_files, pages};
use blobsluice_model::report::{Summary, counted};
use blobsluice_model::status_change::{StatusChange, change_statuses};
use blobsluice_model::table::Table;
use blobsluice_model::{Class, Fault, Result};
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Operator;

/// A rebuild starts again when another load gets into its table first.
const REBUILD_ATTEMPTS: usize = 5;

/// With nothing set, every file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resync {
    pub table: Option<String>,
    pub file: Option<String>,
    pub since: Option<DateTime<Utc>>,
    pub rebuild: bool,
    pub force: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Skip {
    pub file: Option<String>,
    pub before: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Mended {
    /// Queued, or skipped.
    pub files_marked: u64,
    /// Of what was rebuilt.
    #[serde(flatten)]
    pub summary: Summary,
}

/// A member's path stands for its archive.
fn is_named(file: &FileId, path: &str) -> bool {
    path.strip_prefix(&file.path).is_some_and(|rest| rest.is_empty() || rest.starts_with(MEMBER_SEPARATOR))
}

impl Operator {
    pub(super) async fn resync(&self, resync: Resync) -> Result<Mended> {
        let known = self.loader.tables(TableQuery::All).await?;
        self.loader.prepare().await?;
        let is_called = |table: &&Table, name: &String| {
            [
                table.name.to_string(),
                table.name.name.clone(),
                format!("{}__{}", table.name.schema, table.name.name),
            ]
            .contains(name)
        };
        let ids: BTreeSet<_> = known
            .iter()
            .filter(|table| resync.table.iter().all(|name| is_called(table, name)))
            .map(|it| it.key.id())
            .collect();
        if let Some(name) = resync.table.as_ref().filter(|_| ids.is_empty()) {
            return Err(Fault::needs_person(
                format!("the pipeline has no table {name}"),
                "`status` lists its tables",
            ));
        }
        let (mut mended, mut fed, mut is_found) = (Mended::default(), BTreeSet::new(), false);
        let mut pages = pages(&*self.loader, FileQuery::of(Group::Under(String::new())));
        let mut replayable = BTreeSet::new();
        while let Some(mut page) = pages.try_next().await? {
            page.retain(|(file, entry)| {
                resync.file.iter().all(|path| is_named(file, path))
                    && resync.since.is_none_or(|since| entry.version.modified_at >= since)
                    && (resync.table.is_none()
                        || entry.contents.fed.iter().any(|fed| ids.contains(&fed.table)))
            });
            is_found |= !page.is_empty();
            fed.extend(page.iter().flat_map(|(_, entry)| &entry.contents.fed).map(|fed| fed.table.clone()));
            let mut changes = Vec::new();
            for (file, _) in page.into_iter().filter(|_| !resync.rebuild) {
                let Some((.., route)) = self.pipeline.locate(&file) else { continue };
                let dataset = route.dataset().to_owned();
                if !dataset.is_empty() && replayable.insert(dataset.clone()) {
                    self.refuse_if_gone(&dataset).await?;
                }
                changes.push(StatusChange {
                    file,
                    fingerprint: route.fingerprint,
                    dataset,
                    outcome: Outcome::Requeued,
                });
            }
            let applies = |entry: &LedgerEntry| match entry.status {
                FileStatus::Deleted | FileStatus::Superseded => false,
                FileStatus::Skipped => resync.file.is_some() || resync.since.is_some(),
                _ => true,
            };
            mended.files_marked +=
                change_statuses(&*self.loader, &self.pipeline.settings(), &changes, applies).await?;
        }
        if let Some(path) = resync.file.as_ref().filter(|_| !is_found) {
            return Err(Fault::needs_person(
                format!("the ledger has no file {path}"),
                "give the path as `__file` has it",
            ));
        }
        if let Some(path) = resync.file.as_ref().filter(|_| !resync.rebuild && mended.files_marked == 0) {
            let cause = format!("{path} is deleted or superseded, or no rule takes it any more");
            return Err(Fault::needs_person(cause, "`status --file` shows its state"));
        }
        if resync.rebuild {
            let ids = if resync.file.is_some() || resync.since.is_some() { &ids & &fed } else { ids };
            mended.summary = self.rebuild(ids, resync.force).await?;
        } else {
            self.loader.note(&format!("a resync queued {}", counted(mended.files_marked, "file"))).await?;
        }
        Ok(mended)
    }

    /// Otherwise the queued files would be held back, and all that come after them.
    async fn refuse_if_gone(&self, dataset: &str) -> Result<()> {
        for (file, _) in all_files(&*self.loader, Group::Dataset(dataset.to_owned()))
            .await?
            .iter()
            .filter(|it| it.1.contents.is_in_place())
        {
            let Some((shard, object, _)) = self.pipeline.locate(file) else { continue };
            if self.storage.open(&shard, &object, 0).await?.is_none() {
                let cause = format!("loading the dataset again needs {}, which is gone", file.path);
                return Err(Fault::needs_person(
                    cause,
                    "put it back, resync other tables with `--table`, or use `--rebuild --force`",
                ));
            }
        }
        Ok(())
    }

    async fn rebuild(&self, ids: BTreeSet<String>, force: bool) -> Result<Summary> {
        let (mut summary, mut datasets) = (Summary::default(), BTreeSet::new());
        for table in self.loader.tables(TableQuery::Ids(Vec::from_iter(ids))).await? {
            // A dataset's tables are rebuilt together.
            if !table.key.dataset.is_empty() && !datasets.insert(table.key.dataset.clone()) {
                continue;
            }
            let mut attempts = 1..REBUILD_ATTEMPTS;
            loop {
                match self.inspector.rebuild(&table, force).await {
                    Err(fault)
                        if matches!(fault.class, Class::Moved | Class::Passing)
                            && attempts.next().is_some() => {}
                    Err(fault) if fault.class == Class::Moved => {
                        break summary.add_error(fault.with_remedy("pause the pipeline while it is rebuilt"));
                    }
                    Err(fault) => break summary.add_error(fault),
                    Ok(rebuilt) => break summary.add(rebuilt),
                }
            }
        }
        Ok(summary)
    }

    /// A dataset's part that was deleted before it could load holds the other parts back.
    async fn skip_withdrawn(&self, path: &str) -> Result<u64> {
        let file = FileId { path: path.to_owned(), version_id: String::new() };
        let Some((.., route)) = self.pipeline.locate(&file).filter(|(.., route)| !route.dataset().is_empty())
        else {
            return Ok(0);
        };
        let (dataset, outcome) =
            (route.dataset().to_owned(), Outcome::Skipped { version: Default::default() });
        let change = StatusChange { file, fingerprint: route.fingerprint, dataset, outcome };
        let applies = |entry: &LedgerEntry| {
            matches!(entry.status, FileStatus::Deleted | FileStatus::Failed | FileStatus::Held)
                && !entry.contents.is_in_place()
        };
        change_statuses(&*self.loader, &self.pipeline.settings(), &[change], applies).await
    }

    pub(super) async fn skip(&self, skip: Skip) -> Result<Mended> {
        if skip.file.is_none() && skip.before.is_none() {
            return Err(Fault::needs_person("nothing says what to skip", "give `file` or `before`"));
        }
        self.loader.prepare().await?;
        let (mut mended, mut listing) = (Mended::default(), self.listing());
        while let Some(mut page) = listing.try_next().await? {
            page.retain(|it| {
                skip.file.iter().all(|path| is_named(&it.file(), path))
                    && skip.before.is_none_or(|time| it.listed.version.modified_at < time)
            });
            let changes = self.behind(&page).await?.into_iter().map(|(taken, _)| StatusChange {
                file: taken.file(),
                fingerprint: taken.route.fingerprint.clone(),
                dataset: taken.route.dataset().to_owned(),
                outcome: Outcome::Skipped { version: taken.listed.version.clone() },
            });
            mended.files_marked += change_statuses(
                &*self.loader,
                &self.pipeline.settings(),
                &changes.collect::<Vec<_>>(),
                |_| true,
            )
            .await?;
        }
        if let Some(path) = skip.file.as_ref().filter(|_| mended.files_marked == 0) {
            mended.files_marked = self.skip_withdrawn(path).await?;
        }
        if let Some(path) = skip.file.filter(|_| mended.files_marked == 0) {
            return Err(Fault::needs_person(
                format!("no file {path} is waiting to be loaded"),
                "give the path as `status` shows it",
            ));
        }
        self.loader.note(&format!("skipped {}", counted(mended.files_marked, "file"))).await?;
        Ok(mended)
    }
}
