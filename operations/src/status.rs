//! `status`: tables and files with their states, from the ledger and a listing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use blobsluice_config::{Arrivals, Pipeline};
use blobsluice_model::alert::Late;
use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::TableQuery;
use blobsluice_model::report::{HistoryEntry, RejectReport};
use blobsluice_model::table::{Column, Table};
use blobsluice_model::{Fault, Result};
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::health::PipelineView;
use crate::ledger::FileState;
use crate::operator::Operator;

/// The list of files may overshoot by this many before it is cut back, so that it is seldom sorted.
const SPARE_FILES: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StatusQuery {
    /// The most files, rejected rows and lines of history to return.
    pub limit: u32,
    pub state: Option<FileStatus>,
    pub file: Option<String>,
    /// Do not list the storage. Files that no scan has seen yet are then left out.
    pub ledger_only: bool,
}

impl Default for StatusQuery {
    fn default() -> Self {
        Self { limit: 20, state: None, file: None, ledger_only: false }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Status)]
pub struct StatusReport {
    /// Present only when the report comes from a coordinator or `run`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<PipelineView>,
    pub tables: Vec<TableState>,
    pub file_counts: BTreeMap<FileStatus, u64>,
    /// The files that need attention come first, and then the latest.
    pub files: Vec<FileState>,
    pub rows_rejected: u64,
    pub rejects: Vec<RejectReport>,
    pub history: Vec<HistoryEntry>,
    pub errors: Vec<Fault>,
    /// The rules and partners that do not keep to their `expect`.
    #[serde(default)]
    pub late: Vec<Late>,
    /// Why receivers of `notify` did not take their alerts at the last attempt.
    #[serde(default)]
    pub alert_faults: Vec<Fault>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TableState {
    pub table: String,
    /// The most urgent state among the table's files.
    pub state: Option<FileStatus>,
    pub files: u64,
    /// The rows of the latest loaded version of each file. For a keyed table, the rows that it holds.
    pub rows: u64,
    pub columns: Vec<Column>,
}

/// What a listing shows of a file whose current version is not loaded.
struct ListedState {
    state: FileStatus,
    modified_at: DateTime<Utc>,
}

impl ListedState {
    fn apply_to(self, entry: &mut LedgerEntry) {
        entry.status = self.state;
        entry.version.modified_at = self.modified_at;
    }
}

impl Operator {
    pub(crate) async fn status(&self, query: StatusQuery) -> Result<StatusReport> {
        let tables = self.loader.tables(TableQuery::All).await?;
        let mut builder = ReportBuilder::new(&self.pipeline, &query, &tables);
        let mut unloaded = HashMap::new();
        if !query.ledger_only {
            (unloaded, builder.report.errors) = self.list_unloaded().await?;
        }
        let mut pages = self.ledger_pages();
        while let Some(page) = pages.try_next().await? {
            for (file, mut entry) in page {
                // A file that failed before its version was known always differs from the listing, yet is failed.
                let failed_unopened = entry.failure.is_some() && entry.version.etag.is_empty();
                if let Some(listed) = unloaded.remove(&file)
                    && !failed_unopened
                {
                    listed.apply_to(&mut entry);
                }
                builder.add(file, entry);
            }
        }
        for (file, listed) in unloaded {
            let mut entry = LedgerEntry::default();
            listed.apply_to(&mut entry);
            builder.add(file, entry);
        }
        for table in tables.iter().filter(|table| table.is_keyed()) {
            let rows = self.loader.holdings(&table.key.id()).await?.iter().map(|tally| tally.rows).sum();
            builder.tables_by_id.entry(table.key.id()).and_modify(|state| state.rows = rows);
        }
        let report = builder.finish();
        let mut journal = self.loader.journal(query.limit, query.file.clone()).await?;
        journal.history.truncate(query.limit as usize);
        let alert_faults = blobsluice_alerts::recorded_faults(&self.pipeline, &*self.loader).await?;
        Ok(StatusReport { alert_faults, history: journal.history, rejects: journal.rejects, ..report })
    }

    /// Also returns the faults of the sources that could not be listed, which do not stop the report.
    async fn list_unloaded(&self) -> Result<(HashMap<FileId, ListedState>, Vec<Fault>)> {
        let mut unloaded = HashMap::new();
        let mut faults = Vec::new();
        let mut pages = self.storage_pages();
        while let Some(page) = pages.next().await {
            match page {
                Ok(page) => {
                    for file in self.unloaded_files(&page).await? {
                        let modified_at = file.listed.version.modified_at;
                        unloaded.insert(file.id, ListedState { state: file.state, modified_at });
                    }
                }
                Err(fault) => faults.push(fault),
            }
        }
        faults.dedup();
        Ok((unloaded, faults))
    }
}

/// Adds up files one at a time, and keeps only those that the report will show.
struct ReportBuilder<'a> {
    pipeline: &'a Pipeline,
    query: &'a StatusQuery,
    report: StatusReport,
    tables_by_id: HashMap<String, TableState>,
    arrivals: Arrivals<'a>,
}

impl<'a> ReportBuilder<'a> {
    fn new(pipeline: &'a Pipeline, query: &'a StatusQuery, tables: &[Table]) -> Self {
        let state = |table: &Table| TableState {
            table: table.name.to_string(),
            columns: table.columns.clone(),
            ..TableState::default()
        };
        let tables_by_id = tables.iter().map(|table| (table.key.id(), state(table))).collect();
        Self {
            pipeline,
            query,
            report: StatusReport::default(),
            tables_by_id,
            arrivals: Arrivals::new(pipeline),
        }
    }

    fn add(&mut self, file: FileId, entry: LedgerEntry) {
        *self.report.file_counts.entry(entry.status).or_default() += 1;
        self.report.rows_rejected += entry.contents.rows_rejected;
        self.add_to_tables(&file, &entry);
        self.arrivals.add(&file, &entry);
        if self.query.state.is_none_or(|state| state == entry.status)
            && self.query.file.as_ref().is_none_or(|path| *path == file.path)
        {
            self.report.files.push(FileState::new(file, entry));
        }
        if self.report.files.len() > 2 * self.query.limit as usize + SPARE_FILES {
            self.keep_most_urgent_files();
        }
    }

    fn add_to_tables(&mut self, file: &FileId, entry: &LedgerEntry) {
        let table_rows = &entry.contents.fed;
        let mut ids: BTreeSet<_> = table_rows.iter().map(|rows| rows.table.clone()).collect();
        // A file that has yet to load counts for the table that its rule names, which may not exist.
        if ids.is_empty()
            && entry.status < FileStatus::Loaded
            && let Some((.., route)) = self.pipeline.locate(file)
            && let Some(target) = route.target
        {
            let key = target.table;
            self.tables_by_id.entry(key.id()).or_insert_with(|| TableState {
                table: format!("{}.{}", key.schema, key.name),
                ..TableState::default()
            });
            ids.insert(key.id());
        }
        for id in ids {
            let Some(table) = self.tables_by_id.get_mut(&id) else { continue };
            table.files += 1;
            table.rows +=
                table_rows.iter().filter(|rows| rows.table == id).map(|rows| rows.rows).sum::<u64>();
            table.state = Some(table.state.map_or(entry.status, |known| known.min(entry.status)));
        }
    }

    fn keep_most_urgent_files(&mut self) {
        self.report.files.sort_by_cached_key(|file| {
            let FileState { state, rows_rejected, warnings, modified_at, file: path, .. } = file;
            (*state, *rows_rejected == 0, warnings.is_empty(), Reverse(*modified_at), path.clone())
        });
        self.report.files.truncate(self.query.limit as usize);
    }

    fn finish(mut self) -> StatusReport {
        self.keep_most_urgent_files();
        let mut tables: Vec<_> = self.tables_by_id.into_values().collect();
        tables.sort_by(|a, b| a.table.cmp(&b.table));
        StatusReport { tables, late: self.arrivals.late(Utc::now()), ..self.report }
    }
}
