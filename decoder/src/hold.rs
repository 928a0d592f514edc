//! Records on files the fault that has stopped them and that is not their own, so that `status` shows it there.

use blobsluice_model::file::{FileId, FileVersion};
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::load::entries;
use blobsluice_model::status_change::{StatusChange, change_statuses_as_seen};
use blobsluice_model::{Fault, Result};

use crate::decoder::Decoder;

/// Every scan tries a held file again.
pub async fn hold(decoder: &Decoder, files: Vec<FileId>, fault: &Fault) -> Result<()> {
    let entries = entries(&*decoder.loader, files.clone()).await?;
    let mut changes = Vec::new();
    for (file, entry) in files.into_iter().zip(entries) {
        let Some((.., route)) = decoder.pipeline.locate(&file) else { continue };
        if entry.failure.as_ref() == Some(fault) || !may_be_held(&entry, route.dataset_id().is_some()) {
            continue;
        }
        // The file may not have been opened, so its version is not known.
        let modified_at = if entry.revision == 0 { chrono::Utc::now() } else { entry.version.modified_at };
        let version = FileVersion { etag: String::new(), modified_at, ..entry.version };
        let (dataset, outcome) =
            (route.dataset().to_owned(), Outcome::Held { version, fault: fault.clone() });
        changes
            .push((StatusChange { file, fingerprint: entry.fingerprint, dataset, outcome }, entry.revision));
    }
    change_statuses_as_seen(&*decoder.loader, &decoder.pipeline.settings(), changes).await.map(drop)
}

/// A held file is read again, which must not undo a skip, a counted deletion or a dataset's progress.
fn may_be_held(entry: &LedgerEntry, is_of_dataset: bool) -> bool {
    let has_rows = entry.contents.is_in_place();
    match entry.status {
        FileStatus::Skipped | FileStatus::Superseded => false,
        FileStatus::Deleted => !has_rows,
        _ => entry.contents.missed_among.is_none() && !(is_of_dataset && has_rows),
    }
}
