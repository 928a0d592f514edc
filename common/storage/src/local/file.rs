//! Opens a local file, and reads ranges of only the version that was opened.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_model::file::Labels;
use blobsluice_model::storage::{Opened, Ranges};
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use tokio::sync::Semaphore;

use super::io::{blocking, is_absent, read_fault};
use super::name;
use super::root::Root;
use super::version::{time_until_distinct, version_of};

/// Opens the file called `name`, and reads up to `head` of its first bytes. This blocks. Later reads each take one
/// of the `readers` permits.
pub fn open(root: &Root, name: &str, head: u64, readers: Arc<Semaphore>) -> Result<Option<Opened>> {
    let path = root.path.join(name);
    let metadata = match fs::metadata(&path) {
        Ok(_) if root.is_own_file(&path) => return root.check_readable().map(|()| None),
        Ok(metadata) if !metadata.is_dir() => metadata,
        Err(error) if !is_absent(&error) => return Err(read_fault(&error)),
        Err(_) if path.is_symlink() => {
            return Err(Fault::bad_file("the link leads to no file", "fix the link, or remove it"));
        }
        _ if name::unescape(name).is_some_and(|raw| root.path.join(raw).symlink_metadata().is_ok()) => {
            return Err(Fault::bad_file("the path is not valid UTF-8", "rename the file or its folder"));
        }
        _ => {
            root.check_readable()?;
            return Ok(None);
        }
    };
    if !metadata.is_file() {
        return Err(Fault::bad_file(
            "this is a pipe, socket or device, not a regular file",
            "move it out of the folder",
        ));
    }
    std::thread::sleep(time_until_distinct(&metadata));
    let version = version_of(&metadata);
    let file = PinnedFile { path, etag: version.etag.clone(), readers };
    Ok(Some(Opened {
        head: file.read_blocking(0..head.min(version.size))?,
        version,
        labels: Labels::default(),
        content_type: None,
        is_folder: false,
        ranges: Arc::new(file),
    }))
}

/// Holds no file descriptor between reads, so that any number of files can be open at once.
#[derive(Clone)]
struct PinnedFile {
    path: PathBuf,
    etag: String,
    readers: Arc<Semaphore>,
}

impl PinnedFile {
    fn read_blocking(&self, range: Range<u64>) -> Result<Bytes> {
        let length = range.end.saturating_sub(range.start);
        let bytes = match read_then_stat(&self.path, range.start, length) {
            Ok((bytes, metadata)) if version_of(&metadata).etag == self.etag => bytes,
            Err(error) if !is_absent(&error) => return Err(read_fault(&error)),
            _ => return Err(Fault::moved("the file changed while it was being read")),
        };
        if bytes.len() as u64 != length {
            return Err(Fault::bad_file(
                "the file is shorter than its size says",
                "copy it to an ordinary folder",
            ));
        }
        Ok(bytes.into())
    }
}

#[async_trait]
impl Ranges for PinnedFile {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let _permit = self.readers.acquire().await;
        let file = self.clone();
        blocking(move || file.read_blocking(range)).await
    }
}

/// The metadata is taken after the read, so it shows any write that happened during the read.
fn read_then_stat(path: &Path, start: u64, length: u64) -> io::Result<(Vec<u8>, Metadata)> {
    // Without `O_NONBLOCK`, this would block for ever if a pipe had replaced the file.
    let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize)?;
    file.seek(SeekFrom::Start(start))?;
    (&file).take(length).read_to_end(&mut bytes)?;
    Ok((bytes, file.metadata()?))
}
