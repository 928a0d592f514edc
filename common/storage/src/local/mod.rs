//! A folder on this machine as a source.

mod name;
mod stamp;
mod walk;

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{LocalSource, Resolver};
use blobsluice_model::file::{Labels, ObjectName};
use blobsluice_model::storage::{Opened, Ranges};
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use self::walk::Walk;
use crate::store::{BROWSED_PAGES, Names, Pages, Place, Store};

/// Fewer than for a cloud, since each takes a thread.
const USUAL_READERS: usize = 16;

#[derive(Clone)]
pub struct Folder {
    root: PathBuf,
    place: Place,
    readers: Arc<Semaphore>,
}

impl Folder {
    pub fn new(source: &LocalSource, place: Place, resolver: &Resolver) -> Result<Self> {
        let key = place.key("path");
        let root = resolver.data_path(Path::new(&resolver.text(&source.path, &key)?), &key)?;
        Ok(Self { root, place, readers: Arc::new(Semaphore::new(source.downloads.unwrap_or(USUAL_READERS))) })
    }

    /// A folder that is missing, such as a lost mount, must not pass for an empty one.
    fn check_root(&self) -> Result<()> {
        fs::read_dir(&self.root).map(drop).map_err(|error| {
            let has_tilde = self.root.iter().any(|part| part == "~");
            let hint = if has_tilde { ", with `${HOME}` in place of `~`" } else { "" };
            Fault::needs_person(
                format!("cannot read the folder {}: {error}", self.root.display()),
                format!("set `{}` to a folder that this user can read{hint}", self.place.key("path")),
            )
        })
    }

    fn open_now(self, name: &str, head: u64) -> Result<Option<Opened>> {
        let path = self.root.join(name);
        let metadata = match fs::metadata(&path) {
            Ok(metadata) if !metadata.is_dir() => metadata,
            Err(error) if !is_absent(&error) => return Err(unreadable(&error)),
            Err(_) if path.is_symlink() => {
                return Err(Fault::bad_file("the link leads to no file", "mend the link, or remove it"));
            }
            _ if name::original(name).is_some_and(|raw| self.root.join(raw).symlink_metadata().is_ok()) => {
                return Err(Fault::bad_file("the path is not valid UTF-8", "rename the file or its folder"));
            }
            _ => return self.check_root().map(|()| None),
        };
        if !metadata.is_file() {
            return Err(Fault::bad_file(
                "this is a pipe, socket or device, not a regular file",
                "move it out of the folder",
            ));
        }
        std::thread::sleep(stamp::time_until_distinct(&metadata));
        let version = stamp::version(&metadata);
        let file = Pinned { path, etag: version.etag.clone(), readers: self.readers };
        Ok(Some(Opened {
            head: file.read_now(0..head.min(version.size))?,
            version,
            labels: Labels::default(),
            content_type: None,
            is_folder: false,
            ranges: Arc::new(file),
        }))
    }
}

#[async_trait]
impl Store for Folder {
    fn list(&self, _container: &str, names: Names) -> Pages<'_> {
        stream::try_unfold(Walk::new(self.clone(), names), |mut walk| {
            blocking(move || Ok(walk.next_page()?.map(|page| (page, walk))))
        })
        .boxed()
    }

    async fn browse(&self, _container: &str, folder: &str) -> Result<Vec<String>> {
        let (source, folder) = (self.clone(), folder.to_owned());
        blocking(move || {
            source.check_root()?;
            let is_inside = folder.is_empty() || folder.strip_suffix('/').is_some_and(name::stays_inside);
            let entries = is_inside.then(|| fs::read_dir(source.root.join(&folder)).ok()).flatten();
            let named = |entry: fs::DirEntry| {
                format!(
                    "{folder}{}{}",
                    name::shown(&entry.file_name()),
                    if entry.path().is_dir() { "/" } else { "" }
                )
            };
            Ok(entries
                .into_iter()
                .flatten()
                .flatten()
                .take(BROWSED_PAGES * walk::PAGE_FILES)
                .map(named)
                .collect())
        })
        .await
    }

    async fn open(&self, _container: &str, object: &ObjectName, head: u64) -> Result<Option<Opened>> {
        if !name::stays_inside(&object.name) || !object.version_id.is_empty() {
            return Ok(None);
        }
        let _turn = self.readers.acquire().await;
        let (folder, name) = (self.clone(), object.name.clone());
        blocking(move || folder.open_now(&name, head)).await
    }
}

/// Holds no descriptor, so that any number of files can be open at once.
#[derive(Clone)]
struct Pinned {
    path: PathBuf,
    etag: String,
    readers: Arc<Semaphore>,
}

impl Pinned {
    fn read_now(&self, range: Range<u64>) -> Result<Bytes> {
        let length = range.end.saturating_sub(range.start);
        match read_then_stat(&self.path, range.start, length) {
            Ok((bytes, after)) if stamp::version(&after).etag == self.etag => {
                if bytes.len() as u64 == length {
                    return Ok(bytes.into());
                }
                Err(Fault::bad_file(
                    "the file is shorter than its size says",
                    "copy it to an ordinary folder",
                ))
            }
            Err(error) if !is_absent(&error) => Err(unreadable(&error)),
            _ => Err(Fault::moved("the file changed while it was being read")),
        }
    }
}

#[async_trait]
impl Ranges for Pinned {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let _turn = self.readers.acquire().await;
        let file = self.clone();
        blocking(move || file.read_now(range)).await
    }
}

fn read_then_stat(path: &Path, start: u64, length: u64) -> io::Result<(Vec<u8>, Metadata)> {
    // Without the flag, a pipe that took the file's place would block for ever.
    let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize)?;
    file.seek(SeekFrom::Start(start))?;
    (&file).take(length).read_to_end(&mut bytes)?;
    Ok((bytes, file.metadata()?))
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn unreadable(error: &io::Error) -> Fault {
    let cause = format!("cannot read the file: {error}");
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => Fault::bad_file(cause, "let this user read it"),
        Some(libc::ELOOP) => Fault::bad_file(cause, "mend the link, or remove it"),
        Some(libc::ENAMETOOLONG) => Fault::bad_file(cause, "give it a shorter path"),
        _ => Fault::passing(cause),
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::bug)?
}
