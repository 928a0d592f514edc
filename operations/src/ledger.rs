//! Queries of the ledger that stay quick however many files it has: a page of files, the tables, and the journal.

use blobsluice_model::file::FileId;
use blobsluice_model::ledger::{FileStatus, LedgerEntry};
use blobsluice_model::load::{FileQuery, Group, TableQuery};
use blobsluice_model::report::{Journal, RejectQuery, RejectReport};
use blobsluice_model::table::{Column, Table};
use blobsluice_model::{Fault, Result};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::operator::Operator;

const DEFAULT_LIMIT: u32 = 50;
const HIGHEST_LIMIT: u32 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FilesQuery {
    pub state: Option<FileStatus>,
    /// Text that the path contains, in any letter case.
    pub search: Option<String>,
    /// The `next` of the previous page.
    pub after: Option<String>,
    /// The most files to return: 50 by default, and 1,000 at most.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FilePage {
    pub files: Vec<FileState>,
    /// Null on the last page.
    pub next: Option<String>,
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
    /// `fault` as one line of text.
    pub error: Option<String>,
    pub fault: Option<Fault>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TablesQuery {
    /// Text that `schema.name` contains.
    pub search: Option<String>,
    /// The most tables to return: 50 by default, and 1,000 at most.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TableShape {
    pub schema: String,
    pub name: String,
    /// The columns by which rows are upserted, if any.
    pub key: Vec<String>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JournalQuery {
    /// Return only the rejected rows of this file.
    pub file: Option<String>,
    /// The most entries in each list: 50 by default, and 1,000 at most.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RejectsQuery {
    /// Return only the rejected rows of this file.
    pub file: Option<String>,
    /// Text that the path, the reason or the raw row contains, in any letter case.
    pub search: Option<String>,
    /// How many rows to pass over.
    pub skip: Option<u32>,
    /// The most rows to return: 50 by default, and 1,000 at most.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RejectPage {
    pub rejects: Vec<RejectReport>,
    pub has_more: bool,
}

impl FileState {
    pub(crate) fn new(file: FileId, entry: LedgerEntry) -> Self {
        let fault = match entry.status {
            FileStatus::Failed | FileStatus::Held => entry.failure,
            _ => None,
        };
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

impl TableShape {
    fn new(table: Table) -> Self {
        let key_columns = table.bind(&table.layout.key).into_iter().flatten();
        let key = key_columns.map(|index| table.columns[index].name.clone()).collect();
        Self { schema: table.name.schema, name: table.name.name, key, columns: table.columns }
    }
}

impl Operator {
    pub(crate) async fn files(&self, query: FilesQuery) -> Result<FilePage> {
        let limit = bounded(query.limit);
        let ledger_query = FileQuery {
            group: Group::Under(String::new()),
            after: query.after.unwrap_or_default(),
            // The extra file shows whether there is another page.
            limit: limit + 1,
            status: query.state,
            containing: query.search.unwrap_or_default(),
        };
        let mut page = self.loader.files(ledger_query).await?;
        let has_more = page.len() > limit as usize;
        page.truncate(limit as usize);
        let next = if has_more { page.last().map(|(file, _)| file.key()) } else { None };
        let files = page.into_iter().map(|(file, entry)| FileState::new(file, entry)).collect();
        Ok(FilePage { files, next })
    }

    pub(crate) async fn tables(&self, query: TablesQuery) -> Result<Vec<TableShape>> {
        let search = query.search.unwrap_or_default().to_lowercase();
        let mut tables = self.loader.tables(TableQuery::All).await?;
        tables.retain(|table| table.name.to_string().contains(&search));
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tables.into_iter().take(bounded(query.limit) as usize).map(TableShape::new).collect())
    }

    pub(crate) async fn rejects(
        &self,
        RejectsQuery { file, search, skip, limit }: RejectsQuery,
    ) -> Result<RejectPage> {
        let (containing, skip, limit) = (search.unwrap_or_default(), skip.unwrap_or(0), bounded(limit));
        let mut rejects =
            self.loader.rejects(RejectQuery { file, containing, skip, limit: limit + 1 }).await?;
        let has_more = rejects.len() > limit as usize;
        rejects.truncate(limit as usize);
        Ok(RejectPage { rejects, has_more })
    }

    pub(crate) async fn journal(&self, query: JournalQuery) -> Result<Journal> {
        self.loader.journal(bounded(query.limit), query.file).await
    }
}

fn bounded(limit: Option<u32>) -> u32 {
    limit.unwrap_or(DEFAULT_LIMIT).clamp(1, HIGHEST_LIMIT)
}
