//! `skip`: records that files which are not loaded yet are to stay out of the tables until they change.

use blobsluice_model::file::{FileId, FileVersion};
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::report::counted;
use blobsluice_model::status_change::{StatusChange, change_statuses};
use blobsluice_model::{Fault, Result};
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::operator::Operator;
use crate::repair::{RepairReport, refers_to};

/// At least one option must be set.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Skip)]
pub struct SkipOptions {
    pub file: Option<String>,
    pub before: Option<DateTime<Utc>>,
}

impl SkipOptions {
    fn selects(&self, file: &FileId, version: &FileVersion) -> bool {
        self.file.as_ref().is_none_or(|path| refers_to(path, file))
            && self.before.is_none_or(|time| version.modified_at < time)
    }
}

impl Operator {
    pub(crate) async fn skip(&self, options: SkipOptions) -> Result<RepairReport> {
        if options.file.is_none() && options.before.is_none() {
            return Err(Fault::needs_person(
                "the request does not say what to skip",
                "give `file` or `before`",
            ));
        }
        self.prepare().await?;
        let mut skipped = self.skip_listed(&options).await?;
        if let Some(path) = &options.file
            && skipped == 0
        {
            skipped = self.skip_deleted_dataset_file(path).await?;
            if skipped == 0 {
                let cause = format!("no file {path} is waiting to be loaded");
                return Err(Fault::needs_person(cause, "give the path as `status` shows it"));
            }
        }
        self.loader.note(&format!("skipped {}", counted(skipped, "file"))).await?;
        Ok(RepairReport { files_marked: skipped, ..RepairReport::default() })
    }

    /// Skips the selected files that are in the storage, and returns their number.
    async fn skip_listed(&self, options: &SkipOptions) -> Result<u64> {
        let mut skipped = 0;
        let mut pages = self.storage_pages();
        while let Some(mut page) = pages.try_next().await? {
            page.matched.retain(|file| options.selects(&page.shard.file_id(&file.object), &file.version));
            let mut changes = Vec::new();
            for file in self.unloaded_files(&page).await? {
                changes.push(StatusChange {
                    file: file.id,
                    fingerprint: file.listed.route.fingerprint.clone(),
                    dataset: file.listed.route.dataset().to_owned(),
                    outcome: Outcome::Skipped { version: file.listed.version.clone() },
                });
            }
            skipped += change_statuses(&*self.loader, &self.pipeline.settings(), &changes, |_| true).await?;
        }
        Ok(skipped)
    }

    /// A dataset's file that was deleted before it could load is in no listing, yet it holds back the rest of its
    /// export. Returns 1 if `path` is such a file and is now skipped, and 0 otherwise.
    async fn skip_deleted_dataset_file(&self, path: &str) -> Result<u64> {
        let file = FileId { path: path.to_owned(), version_id: String::new() };
        let Some((.., route)) = self.pipeline.locate(&file) else { return Ok(0) };
        let dataset = route.dataset().to_owned();
        if dataset.is_empty() {
            return Ok(0);
        }
        let outcome = Outcome::Skipped { version: FileVersion::default() };
        let change = StatusChange { file, fingerprint: route.fingerprint, dataset, outcome };
        let never_loaded = |entry: &LedgerEntry| {
            matches!(entry.status, FileStatus::Deleted | FileStatus::Failed | FileStatus::Held)
                && !entry.contents.is_in_place()
        };
        change_statuses(&*self.loader, &self.pipeline.settings(), &[change], never_loaded).await
    }
}
