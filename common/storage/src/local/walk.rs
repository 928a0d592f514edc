//! Lists a local folder a page at a time, following links.

use std::fs::{self, DirEntry, ReadDir};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use blobsluice_model::file::{FileVersion, ObjectName};
use blobsluice_model::storage::Listed;
use blobsluice_model::{Fault, Result};

use super::{Folder, is_absent, name, stamp};
use crate::store::Names;

/// As many as a page from Azure holds.
pub const PAGE_FILES: usize = 5000;

pub struct Walk {
    folder: Folder,
    names: Names,
    started: bool,
    /// The device and inode of each folder above the listed one.
    above: Vec<(u64, u64)>,
    levels: Vec<Level>,
    /// The first folder that could not be read. It ends the listing once all the others are through.
    fault: Option<Fault>,
}

struct Level {
    path: PathBuf,
    /// Empty, or ending in `/`.
    name: String,
    identity: (u64, u64),
    entries: ReadDir,
}

impl Walk {
    pub fn new(folder: Folder, names: Names) -> Self {
        Self { folder, names, started: false, above: Vec::new(), levels: Vec::new(), fault: None }
    }

    pub fn next_page(&mut self) -> Result<Option<Vec<Listed>>> {
        if !std::mem::replace(&mut self.started, true) {
            self.start()?;
        }
        let mut page = Vec::new();
        while page.len() < PAGE_FILES
            && let Some(level) = self.levels.last_mut()
        {
            match level.entries.next() {
                Some(Ok(entry)) => {
                    let name = format!("{}{}", level.name, name::shown(&entry.file_name()));
                    page.extend(self.visit(&entry, name));
                }
                Some(Err(error)) => {
                    self.fault.get_or_insert(unlisted(&level.path, &error));
                    self.levels.pop();
                }
                None => drop(self.levels.pop()),
            }
        }
        if page.is_empty() {
            self.folder.check_root()?;
            return self.fault.take().map_or(Ok(None), Err);
        }
        page.sort_unstable_by(|a, b| a.object.cmp(&b.object));
        Ok(Some(page))
    }

    fn start(&mut self) -> Result<()> {
        self.folder.check_root()?;
        let (root, prefix) = (&self.folder.root, &self.names.prefix);
        match prefix.rsplit_once('/') {
            None => self.enter(root.clone(), String::new()),
            Some((below, _)) if name::stays_inside(below) => {
                let parents = Path::new(below).ancestors().skip(1);
                self.above = parents.filter_map(|parent| identity(&root.join(parent)).ok()).collect();
                self.enter(root.join(below), format!("{below}/"));
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn visit(&mut self, entry: &DirEntry, name: String) -> Option<Listed> {
        if !name.starts_with(&self.names.prefix) {
            return None;
        }
        // A broken link is listed as itself, and fails when it is opened.
        let followed =
            |own: fs::Metadata| if own.is_symlink() { entry.path().metadata().unwrap_or(own) } else { own };
        let version = match entry.metadata().map(followed) {
            Ok(metadata) if metadata.is_dir() => {
                if self.names.nested {
                    self.enter(entry.path(), name + "/");
                }
                return None;
            }
            Ok(metadata) => stamp::version(&metadata),
            Err(error) if is_absent(&error) => return None,
            Err(_) if entry.file_type().is_ok_and(|kind| kind.is_file()) => FileVersion::default(),
            Err(error) => {
                self.fault.get_or_insert(unlisted(&entry.path(), &error));
                return None;
            }
        };
        Some(Listed { object: ObjectName::current(name), version })
    }

    fn enter(&mut self, path: PathBuf, name: String) {
        match identity(&path).and_then(|identity| Ok((identity, fs::read_dir(&path)?))) {
            Ok((identity, entries)) => {
                let mut ancestors = self.above.iter().chain(self.levels.iter().map(|level| &level.identity));
                // A link to a folder above it leads only to files that have a shorter path.
                if !ancestors.any(|ancestor| *ancestor == identity) {
                    self.levels.push(Level { path, name, identity, entries });
                }
            }
            Err(error) if is_absent(&error) => {}
            Err(error) => _ = self.fault.get_or_insert(unlisted(&path, &error)),
        }
    }
}

fn identity(folder: &Path) -> io::Result<(u64, u64)> {
    folder.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn unlisted(path: &Path, error: &io::Error) -> Fault {
    Fault::needs_person(
        format!("cannot list {}: {error}", path.display()),
        "let this user read it, or move it out of the source",
    )
}
