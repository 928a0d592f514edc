//! `verify`: proves that the storage, the ledger and the tables agree.

mod storage;

use std::collections::HashSet;

use blobsluice_model::Result;
use blobsluice_model::load::TableQuery;
use blobsluice_model::report::{Comparison, Difference};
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
    /// Those of `files` whose present version was skipped, and so is in no table.
    #[serde(default)]
    pub files_skipped: u64,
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
    /// How many differences there are beyond the 10,000 that are listed.
    #[serde(default)]
    pub more_differences: u64,
    /// How many files were not checked, beyond the 10,000 that are listed.
    #[serde(default)]
    pub more_not_checked: u64,
}

impl Operator {
    pub(crate) async fn verify(&self, options: VerifyOptions) -> Result<VerifyReport> {
        let mut comparison = Comparison::default();
        let totals = self.verify_storage(&mut comparison).await?;
        let audit = self.loader.audit().await?;
        comparison.add(audit.comparison);
        let mut tables = self.loader.tables(TableQuery::All).await?;
        let table_count = tables.len() as u64;
        if options.deep {
            let filled: HashSet<_> = audit.filled_tables.into_iter().collect();
            tables.retain(|table| filled.contains(&table.key.id()));
            comparison.add(self.inspector.compare_all(&tables).await?);
        }
        let Comparison { mut differences, mut not_checked, more_differences, more_not_checked } = comparison;
        differences.sort();
        differences.dedup();
        not_checked.sort();
        not_checked.dedup_by(|a, b| a.file == b.file);
        Ok(VerifyReport {
            files: totals.files,
            files_skipped: totals.files_skipped,
            tables: table_count,
            rows: audit.rows,
            rows_rejected: totals.rows_rejected,
            rows_skipped: totals.rows_skipped,
            differences,
            not_checked,
            more_differences,
            more_not_checked,
        })
    }
}
