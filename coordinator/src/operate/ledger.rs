//! Parts of the ledger that are quick to read however many files it has.

use blobsluice_model::Result;
use blobsluice_model::ledger::FileStatus;
use blobsluice_model::load::{FileQuery, Group, TableQuery};
use blobsluice_model::report::Journal;
use blobsluice_model::table::{Column, Table};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{FileState, Operator};

fn limit(asked: Option<u32>) -> u32 {
    asked.unwrap_or(50).clamp(1, 1000)
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FilesQuery {
    pub state: Option<FileStatus>,
    /// Text that the path holds, in any letter case.
    pub search: Option<String>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// 50 by default, and 1,000 at most.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FilePage {
    pub files: Vec<FileState>,
    /// Null on the last page.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TablesQuery {
    /// Text that `schema.name` holds.
    pub search: Option<String>,
    /// 50 by default, and 1,000 at most.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TableShape {
    pub schema: String,
    pub name: String,
    /// The columns that it upserts by, if any.
    pub key: Vec<String>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JournalQuery {
    /// Only this file's rejected rows.
    pub file: Option<String>,
    /// Of each list: 50 by default, and 1,000 at most.
    pub limit: Option<u32>,
}

impl Operator {
    pub(super) async fn files(&self, query: FilesQuery) -> Result<FilePage> {
        let (limit, after) = (limit(query.limit), query.after.unwrap_or_default());
        let (status, containing) = (query.state, query.search.unwrap_or_default());
        let group = Group::Under(String::new());
        let mut page =
            self.loader.files(FileQuery { group, after, limit: limit + 1, status, containing }).await?;
        let has_more = page.len() > limit as usize;
        page.truncate(limit as usize);
        let next = page.last().filter(|_| has_more).map(|(file, _)| file.key());
        Ok(FilePage {
            files: page.into_iter().map(|(file, entry)| FileState::of(file, entry)).collect(),
            next,
        })
    }

    pub(super) async fn tables(&self, query: TablesQuery) -> Result<Vec<TableShape>> {
        let (mut tables, search) =
            (self.loader.tables(TableQuery::All).await?, query.search.unwrap_or_default().to_lowercase());
        tables.retain(|table| table.name.to_string().contains(&search));
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        let shape = |table: Table| TableShape {
            key: table
                .bind(&table.layout.key)
                .into_iter()
                .flatten()
                .map(|at| table.columns[at].name.clone())
                .collect(),
            schema: table.name.schema,
            name: table.name.name,
            columns: table.columns,
        };
        Ok(tables.into_iter().take(limit(query.limit) as usize).map(shape).collect())
    }

    pub(super) async fn journal(&self, query: JournalQuery) -> Result<Journal> {
        self.loader.journal(limit(query.limit), query.file).await
    }
}
