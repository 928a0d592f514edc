//! The folder of one table in a lake.

use std::time::Instant;

use blobsluice_model::table::TableName;
use blobsluice_model::{Fault, Result};
use blobsluice_storage::lake::Lake;
use percent_encoding::percent_decode_str;

use super::options::Options;

/// Holds the data files that blobsluice writes. Another program's VACUUM spares a folder that starts with `_`, so it
/// cannot take a file that is staged and not yet published.
pub const DATA: &str = "_blobsluice/";
pub const LOG: &str = "_delta_log/";

#[derive(Clone)]
pub struct Folder {
    pub lake: Lake,
    pub name: TableName,
    pub options: Options,
}

impl Folder {
    /// The path in the lake of something in this folder.
    pub fn path(&self, relative: &str) -> String {
        format!("{}/{}/{relative}", self.name.schema, self.name.name)
    }

    /// The path in the lake of a file that the log names.
    pub fn path_of(&self, logged: &str) -> Result<String> {
        let relative = percent_decode_str(logged).decode_utf8_lossy();
        if logged.contains(':') || relative.split('/').any(|part| matches!(part, "" | "..")) {
            return Err(self.damaged("its log names a file outside its folder"));
        }
        Ok(self.path(&relative))
    }

    /// Fails with [`Self::gone`] unless the data file is there.
    pub async fn require(&self, logged: String) -> Result<()> {
        if self.lake.exists(&self.path_of(&logged)?).await? { Ok(()) } else { Err(self.gone(&logged)) }
    }

    /// Someone may have replaced and deleted the file since the log was read, so the caller reads the log again.
    pub fn gone(&self, logged: &str) -> Fault {
        Fault::moved(format!("its data file {logged} is gone"))
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::needs_person(
            format!("cannot read table {}: {cause}", self.name),
            "restore the table's folder, or delete it so that its files are loaded again",
        )
    }
}

/// A name that no other file has had.
pub fn new_data_path() -> String {
    format!("{DATA}part-{}.parquet", uuid::Uuid::new_v4())
}

/// Files that nothing refers to yet. Dropping this deletes them, and clean-up gets any that are missed.
pub struct Scrap {
    folder: Folder,
    paths: Vec<String>,
    since: Instant,
}

impl Scrap {
    pub fn new(folder: &Folder) -> Self {
        Self { folder: folder.clone(), paths: Vec::new(), since: Instant::now() }
    }

    pub fn extend(&mut self, paths: impl IntoIterator<Item = String>) {
        self.paths.extend(paths);
    }

    /// Takes charge of the other's files.
    pub fn absorb(&mut self, mut other: Self) {
        self.paths.append(&mut other.paths);
    }

    /// Gives the files up, as a commit is about to name them. Fails if clean-up may soon take them for orphans.
    pub fn release(&mut self) -> Result<Vec<String>> {
        if !self.paths.is_empty() && self.since.elapsed() > self.folder.options.orphan_age() / 2 {
            return Err(Fault::needs_person(
                format!("writing to {} took more than half of `retention`", self.folder.name),
                "raise `destination.retention`",
            ));
        }
        Ok(std::mem::take(&mut self.paths))
    }

    pub async fn delete(mut self) {
        delete(self.folder.clone(), std::mem::take(&mut self.paths)).await;
    }
}

impl Drop for Scrap {
    fn drop(&mut self) {
        if !self.paths.is_empty() && tokio::runtime::Handle::try_current().is_ok() {
            let paths = std::mem::take(&mut self.paths);
            blobsluice_tasks::spawn("deletion of unused data files", delete(self.folder.clone(), paths));
        }
    }
}

async fn delete(folder: Folder, paths: Vec<String>) {
    for path in paths {
        if let Err(fault) = folder.lake.delete(&folder.path(&path)).await {
            return tracing::debug!("leaving unused files of {} to clean-up: {fault}", folder.name);
        }
    }
}
