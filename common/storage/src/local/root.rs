//! The folder that a local source names.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use blobsluice_config::{LocalSource, Resolver};
use blobsluice_model::{Fault, Result};

use crate::config_path::ConfigPath;
use crate::store::source_in_destination;

/// A folder's device and inode, which are the same by whatever link it is reached.
pub type FolderId = (u64, u64);

pub fn folder_id(folder: &Path) -> io::Result<FolderId> {
    folder.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

#[derive(Clone)]
pub struct Root {
    pub path: PathBuf,
    config: ConfigPath,
    /// The folder of the pipeline's Delta Destination, which need not exist yet.
    own_output: Option<PathBuf>,
    /// The folder that was last found to lie outside it.
    outside: Arc<Mutex<Option<FolderId>>>,
}

impl Root {
    pub fn new(
        source: &LocalSource,
        config: &ConfigPath,
        resolver: &Resolver,
        own_output: Option<PathBuf>,
    ) -> Result<Self> {
        let config_key = config.key("path");
        let path = resolver.data_path(Path::new(&resolver.text(&source.path, &config_key)?), &config_key)?;
        Ok(Self { path, config: config.clone(), own_output, outside: Arc::default() })
    }

    /// Whether the path leads into the Destination, by whatever links or mounts. This blocks.
    pub fn is_own_output(&self, path: &Path) -> bool {
        let Some(Ok(output)) = self.own_output.as_deref().map(folder_id) else { return false };
        let Ok(path) = path.canonicalize() else { return false };
        path.ancestors().any(|folder| folder_id(folder).is_ok_and(|id| id == output))
    }

    /// Like [`Self::is_own_output`] for a file, and quicker for one file after another of the same folder.
    pub fn is_own_file(&self, path: &Path) -> bool {
        if self.own_output.is_none() {
            return false;
        }
        let folder = path.parent().filter(|_| !path.is_symlink()).and_then(|folder| folder_id(folder).ok());
        let outside = || self.outside.lock().unwrap_or_else(PoisonError::into_inner);
        if folder.is_some() && *outside() == folder {
            return false;
        }
        let is_own = self.is_own_output(path);
        *outside() = folder.filter(|_| !is_own);
        is_own
    }

    /// Fails unless the folder can be read, so that a missing one, such as a lost mount, cannot pass for an empty one.
    pub fn check_readable(&self) -> Result<()> {
        if self.is_own_output(&self.path) {
            return Err(source_in_destination(&self.config));
        }
        let Err(error) = std::fs::read_dir(&self.path) else { return Ok(()) };
        let has_tilde = self.path.iter().any(|part| part == "~");
        let hint = if has_tilde { ", with `${HOME}` in place of `~`" } else { "" };
        Err(Fault::needs_person(
            format!("cannot read the folder {}: {error}", self.path.display()),
            format!("set `{}` to a folder that this user can read{hint}", self.config.key("path")),
        )
        .at_key(self.config.key("path")))
    }
}
