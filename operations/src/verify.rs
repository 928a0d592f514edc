//! `verify`: proves that the storage, the ledger and the tables agree.

use std::collections::{BTreeMap, HashMap, HashSet};

use blobsluice_config::DeletedFiles;
use blobsluice_model::Result;
use blobsluice_model::file::{FileId, member_path};
use blobsluice_model::ledger::{Contents, FileStatus, LedgerEntry};
use blobsluice_model::load::{REJECTS, TableQuery, Tally};
use blobsluice_model::report::{Difference, counted};
use blobsluice_model::table::Table;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::operator::Operator;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Verify)]
pub struct VerifyOptions {
    /// Read the files again, and compare every value.
    pub deep: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Verdict)]
pub struct VerifyReport {
    pub files: u64,
    pub tables: u64,
    pub rows: u64,
    /// Every record that was read is either loaded, rejected or skipped.
    #[serde(default)]
    pub rows_rejected: u64,
    #[serde(default)]
    pub rows_skipped: u64,
    pub differences: Vec<Difference>,
    /// Files whose rows are in the tables, but could not be compared with the storage.
    pub not_checked: Vec<Difference>,
}

impl VerifyReport {
    fn add_difference(&mut self, file: &str, difference: String) {
        self.differences.push(Difference { file: file.to_owned(), difference });
    }
}

/// Numbers of rows, by `__file` and `__version`.
type RowCounts = BTreeMap<(String, String), u64>;

fn row_counts(tallies: Vec<Tally>) -> RowCounts {
    tallies.into_iter().map(|tally| ((tally.file, tally.row_version), tally.rows)).collect()
}

/// What a complete listing found.
#[derive(Default)]
struct StoredFiles {
    all: HashSet<FileId>,
    /// The state of each file whose current version is not loaded.
    unloaded: HashMap<FileId, FileStatus>,
}

impl Operator {
    pub(crate) async fn verify(&self, options: VerifyOptions) -> Result<VerifyReport> {
        let stored = self.list_stored_files().await?;
        let mut report = VerifyReport { files: stored.all.len() as u64, ..VerifyReport::default() };
        let expected_rows = self.verify_ledger(stored, &mut report).await?;
        self.verify_tables(expected_rows, options.deep, &mut report).await?;
        report.differences.sort();
        report.differences.dedup();
        report.not_checked.sort();
        report.not_checked.dedup_by(|a, b| a.file == b.file);
        Ok(report)
    }

    async fn list_stored_files(&self) -> Result<StoredFiles> {
        let mut stored = StoredFiles::default();
        let mut pages = self.storage_pages();
        while let Some(page) = pages.try_next().await? {
            let unloaded = self.unloaded_files(&page).await?;
            stored.unloaded.extend(unloaded.into_iter().map(|file| (file.id, file.state)));
            stored.all.extend(page.matched.iter().map(|file| page.shard.file_id(&file.object)));
        }
        Ok(stored)
    }

    /// Compares the ledger with the listing and with the rejects. Returns the rows that the ledger expects in each
    /// table, by table id.
    async fn verify_ledger(
        &self,
        mut stored: StoredFiles,
        report: &mut VerifyReport,
    ) -> Result<HashMap<String, RowCounts>> {
        let mut expected_rows: HashMap<String, RowCounts> = HashMap::new();
        let rejects = row_counts(self.loader.tally(REJECTS).await?);
        let mut pages = self.ledger_pages();
        while let Some(page) = pages.try_next().await? {
            for (file, entry) in page {
                self.compare_with_listing(&file, &entry, &mut stored, report);
                compare_with_rejects(&file, &entry.contents, &rejects, report);
                for rows in entry.contents.fed.iter().filter(|rows| rows.rows > 0) {
                    let key = (member_path(&file.path, &rows.member), entry.contents.row_version.clone());
                    expected_rows.entry(rows.table.clone()).or_default().insert(key, rows.rows);
                }
            }
        }
        for (file, state) in stored.unloaded {
            report.add_difference(&file.path, format!("not loaded yet ({state})"));
        }
        Ok(expected_rows)
    }

    /// Takes the file out of `stored.unloaded`, which in the end holds only the files that the ledger lacks.
    fn compare_with_listing(
        &self,
        file: &FileId,
        entry: &LedgerEntry,
        stored: &mut StoredFiles,
        report: &mut VerifyReport,
    ) {
        if let Some(state) = stored.unloaded.remove(file) {
            let difference = match &entry.failure {
                Some(fault) => format!("not loaded: {fault}"),
                None => format!("the file or its rule has changed since it was loaded ({state})"),
            };
            report.add_difference(&file.path, difference);
        } else if !stored.all.contains(file) && self.should_be_listed(file, entry) {
            let difference = "gone from the storage, and no sync has recorded that yet";
            report.add_difference(&file.path, difference.to_owned());
        } else if entry.contents.is_in_place() && self.pipeline.locate(file).is_none() {
            let difference = "its rows stay, though no source or rule takes it any more".to_owned();
            report.not_checked.push(Difference { file: file.path.clone(), difference });
        }
    }

    fn should_be_listed(&self, file: &FileId, entry: &LedgerEntry) -> bool {
        let Some((shard, object, route)) = self.pipeline.locate(file) else { return false };
        let removes_rows = self.pipeline.deleted_files == DeletedFiles::Remove && route.dataset().is_empty();
        let passes_filter =
            self.pipeline.sources[&shard.source].filter().takes(&object.name, entry.version.modified_at);
        passes_filter && entry.contents.is_in_place() && (entry.status != FileStatus::Deleted || removes_rows)
    }

    async fn verify_tables(
        &self,
        mut expected_rows: HashMap<String, RowCounts>,
        deep: bool,
        report: &mut VerifyReport,
    ) -> Result<()> {
        let mut compared_datasets = HashSet::new();
        for table in self.loader.tables(TableQuery::All).await? {
            let id = table.key.id();
            let expected = if table.is_keyed() {
                row_counts(self.loader.holdings(&id).await?)
            } else {
                expected_rows.remove(&id).unwrap_or_default()
            };
            let found = row_counts(self.loader.tally(&id).await?);
            report.tables += 1;
            report.rows += found.values().sum::<u64>();
            compare_row_counts(&table, &expected, &found, report);
            // Comparing one table of a dataset compares them all.
            if deep
                && !found.is_empty()
                && (table.key.dataset.is_empty() || compared_datasets.insert(table.key.dataset.clone()))
            {
                let comparison = self.inspector.compare(&table).await?;
                report.differences.extend(comparison.differences);
                report.not_checked.extend(comparison.not_checked);
            }
        }
        Ok(())
    }
}

fn compare_with_rejects(file: &FileId, contents: &Contents, rejects: &RowCounts, report: &mut VerifyReport) {
    report.rows_rejected += contents.rows_rejected;
    report.rows_skipped += contents.rows_skipped;
    let expected = contents.rows_rejected;
    let found = rejects.get(&(file.key(), contents.row_version.clone())).copied().unwrap_or(0);
    if found != expected {
        let found = counted(found, "row");
        report.add_difference(
            &file.path,
            format!("the rejects have {found} of it, and the ledger says {expected}"),
        );
    }
}

fn compare_row_counts(table: &Table, expected: &RowCounts, found: &RowCounts, report: &mut VerifyReport) {
    // A table that keeps every version has rows of earlier versions, which the ledger does not count.
    let keeps_versions = table.layout.version && !table.is_keyed();
    let expected_files: HashSet<&String> = expected.keys().map(|(file, _)| file).collect();
    let may_be_earlier_version =
        |file: &String| keeps_versions && (expected.is_empty() || expected_files.contains(file));
    let other_keys = found.keys().filter(|(file, _)| !may_be_earlier_version(file));
    for key in expected.keys().chain(other_keys) {
        let (expected, found) = (expected.get(key), found.get(key));
        if expected != found {
            let (file, _) = key;
            let found = counted(found.copied().unwrap_or(0), "row");
            let expected = expected.unwrap_or(&0);
            report.add_difference(
                file,
                format!("{} has {found} of it, and the ledger says {expected}", table.name),
            );
        }
    }
}
