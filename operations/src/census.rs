//! What the ledger has, in a few numbers.

use std::collections::BTreeMap;

use blobsluice_model::Result;
use blobsluice_model::ledger::FileStatus;
use blobsluice_model::load::{FileQuery, Group, REJECTS, pages};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::operator::Operator;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Census {
    pub files: BTreeMap<FileStatus, u64>,
    pub rows_rejected: u64,
    /// How many of the held files are gone, and wait for a person to allow their deletion.
    pub deletions_held: u64,
}

impl Operator {
    pub(crate) async fn census(&self) -> Result<Census> {
        let files = self.loader.census().await?;
        let rows_rejected = self.loader.tally(REJECTS).await?.iter().map(|tally| tally.rows).sum();
        let mut deletions_held = 0;
        if files.contains_key(&FileStatus::Held) {
            let query =
                FileQuery { status: Some(FileStatus::Held), ..FileQuery::of(Group::Under(String::new())) };
            let mut held = pages(&*self.loader, query);
            while let Some(page) = held.try_next().await? {
                deletions_held +=
                    page.iter().filter(|(_, it)| it.contents.missed_among.is_some()).count() as u64;
            }
        }
        Ok(Census { files, rows_rejected, deletions_held })
    }
}
