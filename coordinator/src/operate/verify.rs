//! Proves that the storage, the ledger and the tables agree.

use std::collections::{BTreeMap, HashMap, HashSet};

use blobsluice_config::DeletedFiles;
use blobsluice_model::Result;
use blobsluice_model::file::{FileId, member_path};
use blobsluice_model::ledger::{Contents, FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group, REJECTS, TableQuery, Tally, pages};
use blobsluice_model::report::{Difference, counted};
use blobsluice_model::table::Table;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Operator;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verify {
    /// Read the files again, and compare every value.
    pub deep: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    pub files: u64,
    pub tables: u64,
    pub rows: u64,
    /// With these two, the files' loaded rows are all the records that were read.
    #[serde(default)]
    pub rows_rejected: u64,
    #[serde(default)]
    pub rows_skipped: u64,
    pub differences: Vec<Difference>,
    /// Files whose rows are in the tables, and could not be held against the storage.
    pub not_checked: Vec<Difference>,
}

/// Rows by `__file` and `__version`.
type Counts = BTreeMap<(String, String), u64>;

fn counts(tallies: Vec<Tally>) -> Counts {
    tallies.into_iter().map(|it| ((it.file, it.row_version), it.rows)).collect()
}

impl Operator {
    pub(super) async fn verify(&self, deep: bool) -> Result<Verdict> {
        let mut verdict = Verdict::default();
        let mut differ = |file: &str, difference: String| {
            verdict.differences.push(Difference { file: file.to_owned(), difference })
        };
        let (mut listed, mut behind, mut listing) = (HashSet::new(), HashMap::new(), self.listing());
        while let Some(page) = listing.try_next().await? {
            behind.extend(self.behind(&page).await?.into_iter().map(|(taken, state)| (taken.file(), state)));
            listed.extend(page.iter().map(|taken| taken.file()));
        }
        let mut promised: HashMap<String, Counts> = HashMap::new();
        let rejects = counts(self.loader.tally(REJECTS).await?);
        let mut pages = pages(&*self.loader, FileQuery::of(Group::Under(String::new())));
        while let Some(page) = pages.try_next().await? {
            for (file, entry) in page {
                match (behind.remove(&file), &entry.failure) {
                    (Some(_), Some(fault)) => differ(&file.path, format!("not loaded: {fault}")),
                    (Some(state), None) => differ(
                        &file.path,
                        format!("the file or its rule has changed since it was loaded ({state})"),
                    ),
                    (None, _) if !listed.contains(&file) && self.should_be_listed(&file, &entry) => {
                        differ(
                            &file.path,
                            "gone from the storage, which no sync has dealt with yet".to_owned(),
                        );
                    }
                    (None, _) if entry.contents.is_in_place() && self.pipeline.locate(&file).is_none() => {
                        let difference =
                            "its rows stay, though no source or rule takes it any more".to_owned();
                        verdict.not_checked.push(Difference { file: file.path.clone(), difference });
                    }
                    (None, _) => {}
                }
                let Contents { rows_rejected, rows_skipped, row_version, .. } = &entry.contents;
                verdict.rows_rejected += rows_rejected;
                verdict.rows_skipped += rows_skipped;
                let found = rejects.get(&(file.key(), row_version.clone())).copied().unwrap_or(0);
                if found != *rows_rejected {
                    let found = counted(found, "row");
                    differ(
                        &file.path,
                        format!("the rejects have {found} of it, and the ledger says {rows_rejected}"),
                    );
                }
                for fed in entry.contents.fed.iter().filter(|fed| fed.rows > 0) {
                    let rows = (member_path(&file.path, &fed.member), entry.contents.row_version.clone());
                    promised.entry(fed.table.clone()).or_default().insert(rows, fed.rows);
                }
            }
        }
        behind.into_iter().for_each(|(file, state)| differ(&file.path, format!("not loaded yet ({state})")));
        verdict.files = listed.len() as u64;

        let mut compared = HashSet::new();
        for table in self.loader.tables(TableQuery::All).await? {
            let id = table.key.id();
            let promised = match table.is_keyed() {
                true => counts(self.loader.holdings(&id).await?),
                false => promised.remove(&id).unwrap_or_default(),
            };
            let found = counts(self.loader.tally(&id).await?);
            (verdict.tables, verdict.rows) = (verdict.tables + 1, verdict.rows + found.values().sum::<u64>());
            verdict.differences.extend(miscounts(&table, &promised, &found));
            // A dataset's tables are compared together.
            if deep
                && !found.is_empty()
                && (table.key.dataset.is_empty() || compared.insert(table.key.dataset.clone()))
            {
                let comparison = self.inspector.compare(&table).await?;
                verdict.differences.extend(comparison.differences);
                verdict.not_checked.extend(comparison.not_checked);
            }
        }
        verdict.differences.sort();
        verdict.differences.dedup();
        verdict.not_checked.sort();
        verdict.not_checked.dedup_by(|a, b| a.file == b.file);
        Ok(verdict)
    }

    fn should_be_listed(&self, file: &FileId, entry: &LedgerEntry) -> bool {
        self.pipeline.locate(file).is_some_and(|(shard, object, route)| {
            let removes = self.pipeline.deleted_files == DeletedFiles::Remove && route.dataset().is_empty();
            let is_taken =
                self.pipeline.sources[&shard.source].filter().takes(&object.name, entry.version.modified_at);
            is_taken && entry.contents.is_in_place() && (entry.status != FileStatus::Deleted || removes)
        })
    }
}

fn miscounts(table: &Table, promised: &Counts, found: &Counts) -> Vec<Difference> {
    let is_known = |file: &String| {
        promised.range((file.clone(), String::new())..).next().is_some_and(|((known, _), _)| known == file)
    };
    // The ledger counts only the latest version of a file.
    let strays = found.keys().filter(|(file, _)| {
        !(table.layout.version && !table.is_keyed() && (is_known(file) || promised.is_empty()))
    });
    let differing = promised.keys().chain(strays).filter(|rows| promised.get(rows) != found.get(rows));
    let difference = |rows: &(String, String)| {
        let [promised, found] = [promised, found].map(|counts| counts.get(rows).copied().unwrap_or(0));
        Difference {
            file: rows.0.clone(),
            difference: format!(
                "{} has {} of it, and the ledger says {promised}",
                table.name,
                counted(found, "row")
            ),
        }
    };
    differing.map(difference).collect()
}
