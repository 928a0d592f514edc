//! Lists a local folder a page at a time, following links.

use std::fs::{self, DirEntry, ReadDir};
use std::io;
use std::path::{Path, PathBuf};

use blobsluice_model::file::{FileVersion, ObjectName};
use blobsluice_model::storage::Listed;
use blobsluice_model::{Fault, Result};

use super::io::is_absent;
use super::name;
use super::root::{FolderId, Root, folder_id};
use super::version::version_of;
use crate::store::ListQuery;

/// The most files in one page of a listing. It is the same as Azure's limit.
pub const PAGE_FILES: usize = 5000;

pub struct Walk {
    root: Root,
    query: ListQuery,
    started: bool,
    /// The folders from the root down to, but without, the one where the walk starts.
    above_start: Vec<FolderId>,
    /// The folders that are being read, with the deepest last.
    stack: Vec<OpenFolder>,
    /// The fault of the first folder that could not be read. It is returned after all other files are listed.
    fault: Option<Fault>,
}

struct OpenFolder {
    path: PathBuf,
    /// The start of the names in this folder. It is empty for the root, and otherwise ends in `/`.
    prefix: String,
    id: FolderId,
    entries: ReadDir,
}

impl Walk {
    pub fn new(root: Root, query: ListQuery) -> Self {
        Self { root, query, started: false, above_start: Vec::new(), stack: Vec::new(), fault: None }
    }

    /// Returns `None` at the end of a complete listing. This blocks.
    pub fn next_page(&mut self) -> Result<Option<Vec<Listed>>> {
        if !self.started {
            self.started = true;
            self.start()?;
        }
        let mut page = Vec::new();
        while page.len() < PAGE_FILES
            && let Some(folder) = self.stack.last_mut()
        {
            match folder.entries.next() {
                Some(Ok(entry)) => {
                    let name = format!("{}{}", folder.prefix, name::escape(&entry.file_name()));
                    page.extend(self.visit(&entry, name));
                }
                Some(Err(error)) => {
                    self.fault.get_or_insert(listing_fault(&folder.path, &error));
                    self.stack.pop();
                }
                None => {
                    self.stack.pop();
                }
            }
        }
        if page.is_empty() {
            self.root.check_readable()?;
            return self.fault.take().map_or(Ok(None), Err);
        }
        page.sort_unstable_by(|a, b| a.object.cmp(&b.object));
        Ok(Some(page))
    }

    fn start(&mut self) -> Result<()> {
        self.root.check_readable()?;
        let (root, prefix) = (&self.root.path, &self.query.prefix);
        match prefix.rsplit_once('/') {
            None => self.enter(root.clone(), String::new()),
            Some((below, _)) if name::stays_inside_root(below) => {
                let parents = Path::new(below).ancestors().skip(1);
                self.above_start = parents.filter_map(|parent| folder_id(&root.join(parent)).ok()).collect();
                self.enter(root.join(below), format!("{below}/"));
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn visit(&mut self, entry: &DirEntry, name: String) -> Option<Listed> {
        if !name.starts_with(&self.query.prefix) {
            return None;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) && self.root.is_own_output(&entry.path()) {
            return None;
        }
        // A broken link is listed as itself, and fails when it is opened.
        let follow_link =
            |own: fs::Metadata| if own.is_symlink() { entry.path().metadata().unwrap_or(own) } else { own };
        let version = match entry.metadata().map(follow_link) {
            Ok(metadata) if metadata.is_dir() => {
                if self.query.nested {
                    self.enter(entry.path(), name + "/");
                }
                return None;
            }
            Ok(metadata) => version_of(&metadata),
            Err(error) if is_absent(&error) => return None,
            // A file whose metadata cannot be read is listed anyway, and fails alone when it is opened.
            Err(_) if entry.file_type().is_ok_and(|kind| kind.is_file()) => FileVersion::default(),
            Err(error) => {
                self.fault.get_or_insert(listing_fault(&entry.path(), &error));
                return None;
            }
        };
        Some(Listed { object: ObjectName::current(name), version, unreadable: None })
    }

    fn enter(&mut self, path: PathBuf, prefix: String) {
        match folder_id(&path).and_then(|id| Ok((id, fs::read_dir(&path)?))) {
            Ok((id, entries)) => {
                let mut ancestors = self.above_start.iter().chain(self.stack.iter().map(|folder| &folder.id));
                // A link to an ancestor would loop, and leads only to files that also have a shorter path.
                if !ancestors.any(|ancestor| *ancestor == id) && !self.root.is_own_output(&path) {
                    self.stack.push(OpenFolder { path, prefix, id, entries });
                }
            }
            Err(error) if is_absent(&error) => {}
            Err(error) => {
                self.fault.get_or_insert(listing_fault(&path, &error));
            }
        }
    }
}

fn listing_fault(path: &Path, error: &io::Error) -> Fault {
    Fault::needs_person(
        format!("cannot list {}: {error}", path.display()),
        "let this user read it, or move it out of the source",
    )
}
