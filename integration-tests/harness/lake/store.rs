//! The place that holds Delta tables, and the files in it.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::tools::Tools;
use crate::harness::{Bucket, Container};

/// Where the tables lie in a container or a bucket.
const PREFIX: &str = "Tables";

/// Paths are relative to the Destination's URL.
#[derive(Clone)]
pub enum Lake {
    Folder(PathBuf),
    /// Of the shared Azurite.
    Azure(Container),
    /// Of moto.
    S3(Bucket),
}

impl Lake {
    pub fn url(&self) -> String {
        match self {
            Self::Folder(folder) => folder.display().to_string(),
            Self::Azure(container) => format!("az://{}/{PREFIX}", container.name),
            Self::S3(bucket) => format!("s3://{}/{PREFIX}", bucket.name),
        }
    }

    /// The `destination` of a pipeline, with the default ledger.
    pub fn destination(&self) -> Value {
        let url = format!("delta:{}", self.url());
        let mut storage = match self {
            Self::Folder(_) => return json!({"url": url}),
            Self::Azure(container) => container.source(),
            Self::S3(bucket) => bucket.source(),
        };
        storage.as_object_mut().unwrap().retain(|key, _| !["type", "container", "bucket"].contains(&&**key));
        json!({"url": url, "storage": storage})
    }

    /// Each as `schema.table`.
    pub fn tables(&self) -> Vec<String> {
        let files = self.files("");
        let folders = files.iter().filter_map(|path| Some(path.split_once("/_delta_log/")?.0));
        let mut names: Vec<_> = folders.map(|folder| folder.replace('/', ".")).collect();
        names.dedup();
        names
    }

    /// The paths that start with `prefix`, sorted.
    pub fn files(&self, prefix: &str) -> Vec<String> {
        let (root, found) = match self {
            Self::Folder(folder) => (self.url(), files_under(folder)),
            Self::Azure(container) => (PREFIX.to_owned(), container.list()),
            Self::S3(bucket) => (PREFIX.to_owned(), bucket.list()),
        };
        let mut paths: Vec<_> =
            found.iter().filter_map(|path| Some(path.strip_prefix(&root)?[1..].to_owned())).collect();
        paths.retain(|path| path.starts_with(prefix));
        paths.sort();
        paths
    }

    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        match self {
            Self::Folder(folder) => fs::read(folder.join(path)).ok(),
            Self::Azure(container) => container.read(&format!("{PREFIX}/{path}")),
            Self::S3(bucket) => bucket.read(&format!("{PREFIX}/{path}")),
        }
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        match self {
            Self::Folder(folder) => fs::write(folder.join(path), content).unwrap(),
            Self::Azure(container) => container.put(&format!("{PREFIX}/{path}"), content),
            Self::S3(bucket) => bucket.put(&format!("{PREFIX}/{path}"), content),
        }
    }

    pub fn remove(&self, path: &str) {
        match self {
            Self::Folder(folder) => fs::remove_file(folder.join(path)).unwrap(),
            Self::Azure(container) => container.remove(&format!("{PREFIX}/{path}")),
            Self::S3(bucket) => bucket.remove(&format!("{PREFIX}/{path}")),
        }
    }

    pub fn remove_folder(&self, path: &str) {
        match self {
            Self::Folder(folder) => fs::remove_dir_all(folder.join(path)).unwrap(),
            _ => self.files(&format!("{path}/")).iter().for_each(|path| self.remove(path)),
        }
    }

    pub(super) fn tools(&self) -> &'static Tools {
        match self {
            Self::Folder(_) => Tools::for_folders(),
            Self::Azure(_) => Tools::for_azurite(),
            Self::S3(_) => Tools::for_moto(),
        }
    }
}

fn files_under(folder: &Path) -> Vec<String> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path.display().to_string()] })
        .collect()
}
