//! The folder that a local source names.

use std::path::{Path, PathBuf};

use blobsluice_config::{LocalSource, Resolver};
use blobsluice_model::{Fault, Result};

use crate::config_path::ConfigPath;

#[derive(Clone)]
pub struct Root {
    pub path: PathBuf,
    config_key: String,
}

impl Root {
    pub fn new(source: &LocalSource, config: &ConfigPath, resolver: &Resolver) -> Result<Self> {
        let config_key = config.key("path");
        let path = resolver.data_path(Path::new(&resolver.text(&source.path, &config_key)?), &config_key)?;
        Ok(Self { path, config_key })
    }

    /// Fails unless the folder can be read, so that a missing one, such as a lost mount, cannot pass for an empty one.
    pub fn check_readable(&self) -> Result<()> {
        let Err(error) = std::fs::read_dir(&self.path) else { return Ok(()) };
        let has_tilde = self.path.iter().any(|part| part == "~");
        let hint = if has_tilde { ", with `${HOME}` in place of `~`" } else { "" };
        Err(Fault::needs_person(
            format!("cannot read the folder {}: {error}", self.path.display()),
            format!("set `{}` to a folder that this user can read{hint}", self.config_key),
        ))
    }
}
