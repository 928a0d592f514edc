//! Lets the next scan remove the rows of the files that `max_deleted` holds.

use blobsluice_model::Result;
use blobsluice_model::ledger::{COUNTED, FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::{FileQuery, Group, pages};
use blobsluice_model::report::counted;
use blobsluice_model::status_change::{StatusChange, change_statuses};
use futures::TryStreamExt;

use crate::operator::Operator;
use crate::repair::RepairReport;

impl Operator {
    /// It allows only the deletions that a scan has reported, and none that comes later.
    pub(crate) async fn allow_deletes(&self) -> Result<RepairReport> {
        self.prepare().await?;
        let is_missed =
            |entry: &LedgerEntry| entry.status == FileStatus::Held && entry.contents.missed_among.is_some();
        let held = FileQuery { status: Some(FileStatus::Held), ..FileQuery::of(Group::Under(String::new())) };
        let (mut report, mut pages) = (RepairReport::default(), pages(&*self.loader, held));
        while let Some(page) = pages.try_next().await? {
            let deletion = |(file, _): (_, LedgerEntry)| StatusChange {
                file,
                fingerprint: COUNTED.to_owned(),
                dataset: String::new(),
                outcome: Outcome::Absent,
            };
            let changes: Vec<_> =
                page.into_iter().filter(|(_, entry)| is_missed(entry)).map(deletion).collect();
            report.files_marked +=
                change_statuses(&*self.loader, &self.pipeline.settings(), &changes, is_missed).await?;
        }
        if report.files_marked > 0 {
            self.loader
                .note(&format!("the deletion of {} was allowed", counted(report.files_marked, "file")))
                .await?;
        }
        Ok(report)
    }
}
