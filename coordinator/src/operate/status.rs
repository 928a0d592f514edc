//! Tables and files with their states, from the ledger and a listing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group, TableQuery, pages};
use blobsluice_model::report::{HistoryEntry, RejectReport};
use blobsluice_model::table::Column;
use blobsluice_model::{Fault, Result};
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Operator;
use crate::PipelineView;

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StatusQuery {
    /// The most files, rejected rows and lines of history.
    pub limit: u32,
    pub state: Option<FileStatus>,
    pub file: Option<String>,
    /// Leave the storage alone, and so the files that no scan has seen yet.
    pub ledger_only: bool,
}

impl Default for StatusQuery {
    fn default() -> Self {
        Self { limit: 20, state: None, file: None, ledger_only: false }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// Only from a coordinator or `run`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<PipelineView>,
    pub tables: Vec<TableState>,
    pub file_counts: BTreeMap<FileStatus, u64>,
    /// Those that need attention first, then the latest.
    pub files: Vec<FileState>,
    pub rows_rejected: u64,
    pub rejects: Vec<RejectReport>,
    pub history: Vec<HistoryEntry>,
    pub errors: Vec<Fault>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TableState {
    pub table: String,
    /// The most pressing state among its files.
    pub state: Option<FileStatus>,
    pub files: u64,
    /// Of the latest loaded version of each file, or for a keyed table those that it holds.
    pub rows: u64,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FileState {
    pub file: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version_id: String,
    pub state: FileStatus,
    pub modified_at: DateTime<Utc>,
    pub rows_loaded: u64,
    pub rows_rejected: u64,
    #[serde(default)]
    pub rows_skipped: u64,
    /// The fault as one line.
    pub error: Option<String>,
    pub fault: Option<Fault>,
    pub warnings: Vec<String>,
}

impl FileState {
    pub(super) fn of(file: FileId, entry: LedgerEntry) -> Self {
        let fault = entry.failure.filter(|_| entry.status <= FileStatus::Held);
        Self {
            file: file.path,
            version_id: file.version_id,
            state: entry.status,
            modified_at: entry.version.modified_at,
            rows_loaded: entry.contents.rows_loaded(),
            rows_rejected: entry.contents.rows_rejected,
            rows_skipped: entry.contents.rows_skipped,
            error: fault.as_ref().map(Fault::to_string),
            fault,
            warnings: entry.contents.warnings,
        }
    }
}

struct Survey<'a> {
    operator: &'a Operator,
    query: &'a StatusQuery,
    status: Status,
    /// By id.
    tables: HashMap<String, TableState>,
}

impl Operator {
    pub(super) async fn status(&self, query: StatusQuery) -> Result<Status> {
        let tables = self.loader.tables(TableQuery::All).await?;
        let states = tables.iter().map(|it| {
            (
                it.key.id(),
                TableState {
                    table: it.name.to_string(),
                    columns: it.columns.clone(),
                    ..TableState::default()
                },
            )
        });
        let mut survey =
            Survey { operator: self, query: &query, status: Status::default(), tables: states.collect() };
        let (mut waiting, mut listing) =
            (HashMap::new(), self.listing().take(if query.ledger_only { 0 } else { usize::MAX }));
        while let Some(page) = listing.next().await {
            let page = page.map_err(|fault| survey.status.errors.push(fault)).unwrap_or_default();
            waiting.extend(
                self.behind(&page)
                    .await?
                    .into_iter()
                    .map(|(it, state)| (it.file(), (state, it.listed.version.modified_at))),
            );
        }
        let mut pages = pages(&*self.loader, FileQuery::of(Group::Under(String::new())));
        while let Some(page) = pages.try_next().await? {
            for (file, entry) in page {
                let now = waiting
                    .remove(&file)
                    .filter(|_| entry.failure.is_none() || !entry.version.etag.is_empty());
                survey.add(file, entry, now);
            }
        }
        waiting.into_iter().for_each(|(file, now)| survey.add(file, LedgerEntry::default(), Some(now)));
        survey.trim();

        let Survey { mut status, tables: mut states, .. } = survey;
        for table in tables.iter().filter(|table| table.is_keyed()) {
            let rows = self.loader.holdings(&table.key.id()).await?.iter().map(|it| it.rows).sum();
            states.entry(table.key.id()).and_modify(|state| state.rows = rows);
        }
        status.tables = states.into_values().collect();
        status.tables.sort_by(|a, b| a.table.cmp(&b.table));
        let mut journal = self.loader.journal(query.limit, query.file.clone()).await?;
        journal.history.truncate(query.limit as usize);
        status.errors.dedup();
        Ok(Status { history: journal.history, rejects: journal.rejects, ..status })
    }
}

impl Survey<'_> {
    /// `now` is the file's state and time in storage, if the ledger is behind.
    fn add(&mut self, file: FileId, mut entry: LedgerEntry, now: Option<(FileStatus, DateTime<Utc>)>) {
        (entry.status, entry.version.modified_at) = now.unwrap_or((entry.status, entry.version.modified_at));
        let (state, contents) = (entry.status, &entry.contents);
        *self.status.file_counts.entry(state).or_default() += 1;
        self.status.rows_rejected += contents.rows_rejected;

        let mut ids: BTreeSet<_> = contents.fed.iter().map(|fed| fed.table.clone()).collect();
        if ids.is_empty()
            && state < FileStatus::Loaded
            && let Some(table) =
                self.operator.pipeline.locate(&file).and_then(|(.., route)| route.target).map(|it| it.table)
        {
            let unmade =
                || TableState { table: format!("{}.{}", table.schema, table.name), ..TableState::default() };
            self.tables.entry(table.id()).or_insert_with(unmade);
            ids.insert(table.id());
        }
        for id in ids {
            let Some(table) = self.tables.get_mut(&id) else { continue };
            table.files += 1;
            table.rows += contents.fed.iter().filter(|fed| fed.table == id).map(|fed| fed.rows).sum::<u64>();
            table.state = Some(table.state.map_or(state, |known| known.min(state)));
        }

        if self.query.state.is_none_or(|it| it == state)
            && self.query.file.as_ref().is_none_or(|it| *it == file.path)
        {
            self.status.files.push(FileState::of(file, entry));
        }
        if self.status.files.len() > 2 * self.query.limit as usize + 1000 {
            self.trim();
        }
    }

    fn trim(&mut self) {
        let rank = |it: &FileState| {
            (
                it.state,
                it.rows_rejected == 0,
                it.warnings.is_empty(),
                Reverse(it.modified_at),
                it.file.clone(),
            )
        };
        self.status.files.sort_by_cached_key(rank);
        self.status.files.truncate(self.query.limit as usize);
    }
}
