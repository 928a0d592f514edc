//! `resync`: queues files for the next scan to load again, or rebuilds their tables at once.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{FileQuery, Group, TableQuery, all_files, pages};
use blobsluice_model::report::{Summary, counted};
use blobsluice_model::status_change::{StatusChange, change_statuses};
use blobsluice_model::table::Table;
use blobsluice_model::{Class, Fault, Result};
use blobsluice_tasks::Backoff;
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::change::{has_name, no_such_table};
use crate::operator::Operator;
use crate::repair::{RepairReport, refers_to};

/// A rebuild starts again when another load commits to its table first.
const REBUILD_BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(50)).at_most(4);

/// With no option set, every file is loaded again.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Resync)]
pub struct ResyncOptions {
    pub table: Option<String>,
    pub file: Option<String>,
    pub since: Option<DateTime<Utc>>,
    pub rebuild: bool,
    pub force: bool,
}

impl ResyncOptions {
    fn narrows_files(&self) -> bool {
        self.file.is_some() || self.since.is_some()
    }

    /// `table_ids` are the ids of the tables that `self.table` names.
    fn selects(&self, file: &FileId, entry: &LedgerEntry, table_ids: &BTreeSet<String>) -> bool {
        self.file.as_ref().is_none_or(|path| refers_to(path, file))
            && self.since.is_none_or(|since| entry.version.modified_at >= since)
            && (self.table.is_none() || entry.contents.fed.iter().any(|rows| table_ids.contains(&rows.table)))
    }

    fn requeues(&self, entry: &LedgerEntry) -> bool {
        match entry.status {
            FileStatus::Deleted | FileStatus::Superseded => false,
            FileStatus::Skipped => self.narrows_files(),
            _ => entry.contents.missed_among.is_none(),
        }
    }
}

impl Operator {
    pub(crate) async fn resync(&self, options: ResyncOptions) -> Result<RepairReport> {
        if options.rebuild && options.since.is_some() {
            let cause = "a rebuild loads all of a table's files, so it cannot keep to `--since`";
            return Err(Fault::needs_person(cause, "leave out one of the two; `--table` narrows a rebuild"));
        }
        let mut tables = self.loader.tables(TableQuery::All).await?;
        self.prepare().await?;
        // Preparing takes dropped tables out of the ledger, and adds those that a new ledger finds in a lake.
        tables.extend(self.loader.tables(TableQuery::All).await?);
        let mut table_ids = ids_of_tables_named(&tables, options.table.as_deref())?;

        let mut report = RepairReport::default();
        let mut found_a_file = false;
        let mut tables_of_files = BTreeSet::new();
        let mut checked_datasets = BTreeSet::new();
        let mut prefixes = Prefixes::default();
        let mut pages = self.ledger_pages();
        while let Some(mut page) = pages.try_next().await? {
            if options.rebuild {
                page.iter().for_each(|(file, entry)| prefixes.add(file, entry));
            }
            page.retain(|(file, entry)| options.selects(file, entry, &table_ids));
            found_a_file |= !page.is_empty();
            if options.rebuild {
                let table_rows = page.into_iter().flat_map(|(_, entry)| entry.contents.fed);
                tables_of_files.extend(table_rows.map(|rows| rows.table));
            } else {
                report.files_marked += self.requeue(page, &options, &mut checked_datasets).await?;
            }
        }

        if let Some(path) = &options.file {
            if !found_a_file {
                let cause = format!("the ledger has no file {path}");
                return Err(Fault::needs_person(cause, "give the path as the `__file` column has it"));
            }
            if !options.rebuild && report.files_marked == 0 {
                let cause = format!("{path} is deleted or superseded, or no rule takes it any more");
                return Err(Fault::needs_person(cause, "`status --file` shows its state"));
            }
        }
        if options.rebuild {
            if options.narrows_files() {
                table_ids.retain(|id| tables_of_files.contains(id));
            }
            report.summary = self.rebuild(table_ids, &prefixes, options.force).await?;
        } else {
            self.loader.note(&format!("a resync queued {}", counted(report.files_marked, "file"))).await?;
        }
        Ok(report)
    }

    /// Returns how many files it queued.
    async fn requeue(
        &self,
        files: Vec<(FileId, LedgerEntry)>,
        options: &ResyncOptions,
        checked_datasets: &mut BTreeSet<String>,
    ) -> Result<u64> {
        let mut changes = Vec::new();
        for (file, _) in files {
            let Some((.., route)) = self.pipeline.locate(&file) else { continue };
            let dataset = route.dataset().to_owned();
            if !dataset.is_empty() && checked_datasets.insert(dataset.clone()) {
                self.require_whole_dataset(&dataset).await?;
            }
            changes.push(StatusChange {
                file,
                fingerprint: route.fingerprint,
                dataset,
                outcome: Outcome::Requeued,
            });
        }
        change_statuses(&*self.loader, &self.pipeline.settings(), &changes, |entry| options.requeues(entry))
            .await
    }

    /// Fails if a loaded file of the dataset is gone from the storage. A dataset is replayed in order, so the queued
    /// files and all later ones would wait for the missing file for ever.
    async fn require_whole_dataset(&self, dataset: &str) -> Result<()> {
        for (file, entry) in all_files(&*self.loader, Group::Dataset(dataset.to_owned())).await? {
            if entry.contents.is_in_place()
                && let Some((shard, object, _)) = self.pipeline.locate(&file)
                && self.storage.open(&shard, &object, 0).await?.is_none()
            {
                return Err(Fault::needs_person(
                    format!("loading the dataset again needs {}, which is gone", file.path),
                    "put it back, resync other tables with `--table`, or use `--rebuild --force`",
                ));
            }
        }
        Ok(())
    }

    async fn rebuild(
        &self,
        table_ids: BTreeSet<String>,
        prefixes: &Prefixes,
        force: bool,
    ) -> Result<Summary> {
        let mut summary = Summary::default();
        let mut rebuilt_datasets = BTreeSet::new();
        let all = self.loader.tables(TableQuery::All).await?;
        for table in all.iter().filter(|table| table_ids.contains(&table.key.id())) {
            // Rebuilding one table of a dataset rebuilds them all.
            if !table.key.dataset.is_empty() && !rebuilt_datasets.insert(table.key.dataset.clone()) {
                continue;
            }
            // A file may come to feed the table from elsewhere, so only the first attempt trusts the prefix.
            let mut prefix = prefixes.of(table, force);
            let dataset = &table.key.dataset;
            let subjects = match dataset.as_str() {
                "" => vec![table.key.id()],
                _ => all.iter().filter(|it| it.key.dataset == *dataset).map(|it| it.key.id()).collect(),
            };
            let rows_before = self.count_rows(&subjects, prefixes).await;
            let attempt = || self.inspector.rebuild_under(table, std::mem::take(&mut prefix), force);
            let is_retried = |fault: &Fault| matches!(fault.class, Class::Moved | Class::Passing);
            match REBUILD_BACKOFF.retry(is_retried, attempt).await {
                Ok(mut rebuilt) => {
                    match (rows_before, self.count_rows(&subjects, prefixes).await) {
                        (Ok(before), Ok(after)) => rebuilt.rows_dropped = before.saturating_sub(after),
                        // A rebuild must be able to mend a table that cannot be read.
                        (Err(fault), _) | (_, Err(fault)) => {
                            tracing::warn!("cannot count the rows that {} lost: {fault}", table.name)
                        }
                    }
                    summary.add(rebuilt);
                }
                Err(fault) if fault.class == Class::Moved => {
                    summary.add_error(fault.with_remedy("pause the pipeline while it is rebuilt"));
                }
                Err(fault) => summary.add_error(fault),
            }
        }
        Ok(summary)
    }

    /// The rows that the tables with these ids have. It reads a table only where the ledger cannot tell.
    async fn count_rows(&self, ids: &[String], prefixes: &Prefixes) -> Result<u64> {
        let mut rows = 0;
        for table in self.loader.tables(TableQuery::Ids(ids.to_vec())).await? {
            let id = table.key.id();
            let tallies = match (table.is_keyed(), table.layout.version) {
                (true, _) => self.loader.holdings(&id).await?,
                (false, true) => self.loader.tally(&id).await?,
                (false, false) => {
                    let group = Group::FeedingUnder {
                        table: id.clone(),
                        prefix: prefixes.of(&table, false).to_owned(),
                    };
                    let mut pages = pages(&*self.loader, FileQuery::of(group));
                    while let Some(page) = pages.try_next().await? {
                        let fed = page.into_iter().flat_map(|(_, entry)| entry.contents.fed);
                        rows += fed.filter(|fed| fed.table == id).map(|fed| fed.rows).sum::<u64>();
                    }
                    continue;
                }
            };
            rows += tallies.iter().map(|tally| tally.rows).sum::<u64>();
        }
        Ok(rows)
    }
}

/// By a table's id, how the paths of all its files start. It spares reading the whole ledger for each table.
#[derive(Default)]
struct Prefixes(HashMap<String, String>);

impl Prefixes {
    fn add(&mut self, file: &FileId, entry: &LedgerEntry) {
        // With no `!` in it, no prefix takes in the members of an archive that lies outside it.
        let path = file.path.split('!').next().unwrap_or_default();
        for rows in &entry.contents.fed {
            let prefix = self.0.entry(rows.table.clone()).or_insert_with(|| path.to_owned());
            let shared = prefix.chars().zip(path.chars()).take_while(|(a, b)| a == b);
            prefix.truncate(shared.map(|(letter, _)| letter.len_utf8()).sum());
        }
    }

    /// A loader notices a file outside the prefix by its rows. In a keyed table a file may have lost them all to
    /// another, and would need them back if `force` drops that one.
    fn of(&self, table: &Table, force: bool) -> &str {
        self.0.get(&table.key.id()).filter(|_| !(force && table.is_keyed())).map_or("", String::as_str)
    }
}

/// With no name, the ids of all the tables.
fn ids_of_tables_named(tables: &[Table], name: Option<&str>) -> Result<BTreeSet<String>> {
    let named = tables.iter().filter(|table| name.is_none_or(|name| has_name(&table.name, name)));
    let ids: BTreeSet<_> = named.map(|table| table.key.id()).collect();
    match name {
        Some(name) if ids.is_empty() => Err(no_such_table(name)),
        _ => Ok(ids),
    }
}
