//! A Destination's objects as files on this machine.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use blobsluice_model::{Fault, Result};
use bytes::Bytes;

use super::faults::{lacks_put_if_absent, too_short};
use super::objects::{Entry, Listing, Objects, Parts, unique_name};
use crate::local::blocking;

pub struct Folder(PathBuf);

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self(root)
    }

    async fn run<T: Send + 'static>(
        &self,
        verb: &'static str,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.0.join(path);
        blocking(move || work(&path).map_err(|error| fault(verb, &path, &error))).await
    }
}

#[async_trait]
impl Objects for Folder {
    async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        self.run("read", path, |path| unless_absent(fs::read(path).map(Bytes::from))).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let read = move |path: &Path| {
            let file = File::open(path)?;
            if file.metadata()?.len() < range.end {
                return Ok(None);
            }
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| Some(bytes.into()))
        };
        let found = self.run("read", path, move |path| unless_absent(read(path))).await?;
        found.map(|bytes| bytes.ok_or_else(|| too_short(path))).transpose()
    }

    async fn exists(&self, path: &str) -> Result<bool> {
        let found = self.run("read", path, |path| unless_absent(path.metadata())).await?;
        Ok(found.is_some_and(|found| found.is_file()))
    }

    async fn put(&self, path: &str, content: Bytes) -> Result<()> {
        self.run("write", path, move |path| {
            let draft = Draft::beside(path, &content)?;
            fs::rename(&draft.path, path)?;
            sync_folder_of(path)
        })
        .await
    }

    async fn put_if_absent(&self, path: &str, content: Bytes) -> Result<bool> {
        let put = move |path: &Path| {
            let draft = Draft::beside(path, &content)?;
            let is_ours = match fs::hard_link(&draft.path, path) {
                Ok(()) => true,
                // NFS reports this of our own link too, if it had to ask twice.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => fs::read(path)? == content,
                Err(error)
                    if matches!(
                        error.raw_os_error(),
                        Some(libc::EPERM | libc::EOPNOTSUPP | libc::ENOSYS)
                    ) =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(error),
            };
            drop(draft);
            sync_folder_of(path).map(|()| Some(is_ours))
        };
        self.run("write", path, put).await?.ok_or_else(|| lacks_put_if_absent("it makes no hard links"))
    }

    /// The file has its own name from the start, so that what a crash leaves is cleaned up like any other orphan.
    async fn start_parts(&self, path: &str) -> Result<Box<dyn Parts>> {
        let draft = self.run("write", path, |path| Draft::create(path.to_owned())).await?;
        Ok(Box::new(FileParts(Arc::new(draft))))
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.run("delete", path, |path| unless_absent(fs::remove_file(path)).map(drop)).await
    }

    async fn list(&self, folder: &str) -> Result<Listing> {
        self.run("list", folder, |folder| {
            let mut listing = Listing::default();
            for entry in unless_absent(fs::read_dir(folder))?.into_iter().flatten() {
                let entry = entry?;
                // No log can name a file whose name is not UTF-8.
                let Ok(name) = entry.file_name().into_string() else { continue };
                match unless_absent(entry.path().metadata())? {
                    Some(found) if found.is_dir() => listing.folders.push(name),
                    Some(found) => listing.files.push(Entry {
                        name,
                        size: found.len(),
                        modified_at: found.modified()?.into(),
                    }),
                    None => {}
                }
            }
            Ok(listing)
        })
        .await
    }

    async fn probe(&self) -> Result<()> {
        self.run("list", "", |root| unless_absent(fs::read_dir(root)).map(drop)).await
    }
}

/// A new file, which is removed when this is dropped unless it is kept.
struct Draft {
    path: PathBuf,
    file: File,
    is_kept: OnceLock<()>,
}

impl Draft {
    fn create(path: PathBuf) -> io::Result<Self> {
        make_folder(folder_of(&path))?;
        Ok(Self { file: File::create_new(&path)?, path, is_kept: OnceLock::new() })
    }

    /// A durable file in the folder of `path`, under a name that readers of Delta tables pass over.
    fn beside(path: &Path, content: &[u8]) -> io::Result<Self> {
        let mut draft = Self::create(path.with_file_name(format!(".{}.tmp", unique_name())))?;
        draft.file.write_all(content)?;
        draft.file.sync_all()?;
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.is_kept.get().is_none() {
            // A file that stays is an orphan, which no table refers to.
            let _ = fs::remove_file(&self.path);
        }
    }
}

struct FileParts(Arc<Draft>);

impl FileParts {
    async fn run(&self, work: impl FnOnce(&Draft) -> io::Result<()> + Send + 'static) -> Result<()> {
        let draft = self.0.clone();
        blocking(move || work(&draft).map_err(|error| fault("write", &draft.path, &error))).await
    }
}

#[async_trait]
impl Parts for FileParts {
    async fn add(&mut self, part: Bytes) -> Result<()> {
        self.run(move |draft| (&draft.file).write_all(&part)).await
    }

    async fn finish(&mut self) -> Result<()> {
        self.run(|draft| draft.file.sync_all().and_then(|()| sync_folder_of(&draft.path))).await?;
        self.0.is_kept.get_or_init(|| ());
        Ok(())
    }
}

/// Fails unless this user may make files in the folder, or may make the folder. It leaves nothing.
pub fn require_writable_folder(folder: &Path) -> io::Result<()> {
    let existing = folder.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(existing).map(drop)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the folder and those above it, durably.
fn make_folder(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.is_dir());
    for folder in Vec::from_iter(missing).into_iter().rev() {
        match fs::create_dir(folder) {
            Err(error) if !folder.is_dir() => return Err(error),
            _ => sync_folder_of(folder)?,
        }
    }
    Ok(())
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(folder_of(path))?.sync_all() {
        // Some network file systems cannot sync a folder, and have no need to.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EOPNOTSUPP)) => Ok(()),
        result => result,
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub fn fault(verb: &str, path: &Path, error: &io::Error) -> Fault {
    let cause = format!("cannot {verb} {}: {error}", path.display());
    match error.raw_os_error() {
        Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG) => {
            Fault::needs_person(cause, "make room on the disk of `destination.url`")
        }
        Some(
            libc::EACCES
            | libc::EPERM
            | libc::EROFS
            | libc::ENOTDIR
            | libc::EISDIR
            | libc::EEXIST
            | libc::ELOOP
            | libc::ENAMETOOLONG,
        ) => {
            Fault::needs_person(cause, "set `destination.url` to a folder that this user can read and write")
        }
        _ => Fault::passing(cause).with_remedy("check the disk of `destination.url`"),
    }
}
