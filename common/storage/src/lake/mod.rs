//! Reads and writes the objects of a Delta Destination, in a local folder, an Azure container or an S3 bucket.
//!
//! Paths are separated by `/`, are not encoded, and start at the URL's path. A folder's is empty or ends in `/`.

mod azure;
mod cloud;
mod faults;
mod folder;
mod objects;
mod place;
mod s3;
mod upload;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use blobsluice_config::{Destination, Resolver};
use blobsluice_model::{Fault, Result};
use bytes::Bytes;
use tokio::sync::OnceCell;

use self::cloud::Cloud;
use self::faults::{checked, lacks_put_if_absent, of_destination};
use self::folder::Folder;
pub use self::folder::require_writable_folder;
pub use self::objects::{Entry, Listing};
use self::objects::{Objects, unique_name};
use self::place::Place;
pub(crate) use self::place::source_in_environment;
pub use self::upload::Upload;
use crate::azure::BlobService;
use crate::config_path::ConfigPath;
use crate::local::blocking;
use crate::real_path::real_path;
use crate::s3::Bucket;

/// It covers the fetching of a token too.
const PROBE_TIMEOUT: Duration = Duration::from_secs(9);

#[derive(Clone)]
pub struct Lake(Arc<Shared>);

struct Shared {
    objects: Arc<dyn Objects>,
    folder: Option<PathBuf>,
    identity: String,
    has_put_if_absent: OnceCell<()>,
    /// Kept, so that checks which may not delete leave one object and not one each.
    probe_name: String,
}

impl Lake {
    /// `url` has its references filled in. This makes no request, and no folder.
    pub fn open(url: &str, destination: &Destination, resolver: &Resolver) -> Result<Self> {
        let config = ConfigPath::of_destination();
        let (objects, identity, folder): (Arc<dyn Objects>, _, _) =
            match Place::of(url, destination, resolver)? {
                Place::Folder(path) => {
                    let identity = real_path(&path).display().to_string();
                    (Arc::new(Folder::new(path.clone())), identity, Some(path))
                }
                Place::Azure { source, container, path } => {
                    let service = BlobService::new(&source, config, resolver)?;
                    let identity = format!("az://{}/{container}/{path}", service.address.name);
                    (Arc::new(Cloud::new(service, path)), identity, None)
                }
                Place::S3 { source, path } => {
                    let bucket = Bucket::new(&source, config, resolver)?;
                    let identity = format!("s3://{}/{path}", bucket.name);
                    (Arc::new(Cloud::new(bucket, path)), identity, None)
                }
            };
        Ok(Self(Arc::new(Shared {
            objects,
            folder,
            identity,
            has_put_if_absent: OnceCell::new(),
            probe_name: unique_name(),
        })))
    }

    /// The folder, if the tables are on this machine.
    pub fn folder(&self) -> Option<&Path> {
        self.0.folder.as_deref()
    }

    /// Names the place, and holds no secret. Another endpoint or sign-in for the same place leaves it as it is.
    pub fn identity(&self) -> &str {
        &self.0.identity
    }

    /// `None` only if the object is absent: a missing container is a fault.
    pub async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        self.0.objects.get(checked(path)?).await.map_err(of_destination)
    }

    /// Exactly these bytes, or a fault if the object has fewer.
    pub async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        if range.is_empty() {
            return Ok(self.exists(path).await?.then(Bytes::new));
        }
        self.0.objects.get_range(checked(path)?, range).await.map_err(of_destination)
    }

    pub async fn exists(&self, path: &str) -> Result<bool> {
        self.0.objects.exists(checked(path)?).await.map_err(of_destination)
    }

    /// Makes or replaces the object, atomically and durably.
    pub async fn put(&self, path: &str, content: Bytes) -> Result<()> {
        self.0.objects.put(checked(path)?, content).await.map_err(of_destination)
    }

    /// Makes the object unless it exists, atomically and durably. Returns whether it now holds `content`, so that
    /// must differ from every other writer's. After a fault, the object may or may not have been made.
    pub async fn put_if_absent(&self, path: &str, content: Bytes) -> Result<bool> {
        self.0.objects.put_if_absent(checked(path)?, content).await.map_err(of_destination)
    }

    /// Writes a large object piece by piece. No other object may ever have had its name.
    pub fn upload(&self, path: &str) -> Upload {
        Upload::new(self.0.objects.clone(), path.to_owned())
    }

    /// An object that is absent is no fault.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.0.objects.delete(checked(path)?).await.map_err(of_destination)
    }

    /// Removes a folder if it is empty, in a store that has real folders. One that stays does no harm.
    pub async fn delete_empty_folder(&self, folder: &str) {
        if let (Some(root), Ok(folder)) = (self.folder(), checked(folder)) {
            let path = root.join(folder);
            let _ = blocking(move || Ok(std::fs::remove_dir(path))).await;
        }
    }

    /// Fails unless tables could be written. Only a write tells in a cloud, so there it makes and deletes an object in
    /// `folder`.
    pub async fn require_writable(&self, folder: &str) -> Result<()> {
        let Some(root) = self.0.folder.clone() else { return self.require_put_if_absent(folder).await };
        blocking(move || {
            require_writable_folder(&root).map_err(|error| folder::fault("write", &root, &error))
        })
        .await
    }

    /// All that lies directly in `folder`, sorted by name. A folder that is absent is empty.
    pub async fn list(&self, folder: &str) -> Result<Listing> {
        let mut listing = self.0.objects.list(checked(folder)?).await.map_err(of_destination)?;
        listing.files.sort_by(|a, b| a.name.cmp(&b.name));
        listing.folders.sort();
        listing.folders.dedup();
        Ok(listing)
    }

    /// Makes one quick request that writes nothing. A local folder that is yet to be made is no fault.
    pub async fn probe(&self) -> Result<()> {
        match tokio::time::timeout(PROBE_TIMEOUT, self.0.objects.probe()).await {
            Ok(result) => result.map_err(of_destination),
            Err(_) => Err(Fault::passing(format!(
                "the store of `destination.url` does not answer within {PROBE_TIMEOUT:?}"
            ))
            .with_remedy("check the store, the network, and any service that signs in to it")),
        }
    }

    /// Fails if the store lets a second writer replace an object, as some that speak S3's protocol do without a word.
    /// Until it has once succeeded, this writes and deletes an object in `folder`.
    pub async fn require_put_if_absent(&self, folder: &str) -> Result<()> {
        let check = async || {
            let path = format!("{folder}_probe-{}", self.0.probe_name);
            self.put_if_absent(&path, Bytes::from_static(b"first")).await?;
            let second = self.put_if_absent(&path, Bytes::from_static(b"second")).await;
            let deleted = self.delete(&path).await;
            if second? { Err(lacks_put_if_absent("it let an object be written twice")) } else { deleted }
        };
        self.0.has_put_if_absent.get_or_try_init(check).await.copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lake_in(home: &Path) -> Lake {
        Lake::open("delta:lake", &Destination::default(), &Resolver::trusting(home)).unwrap()
    }

    #[tokio::test]
    async fn reading_makes_no_folder_and_the_identity_outlasts_its_making() {
        let home = tempfile::tempdir().unwrap();
        let lake = lake_in(home.path());
        lake.probe().await.unwrap();
        lake.delete("a/b").await.unwrap();
        assert!(lake.get("a/b").await.unwrap().is_none() && lake.list("a/").await.unwrap().files.is_empty());
        assert!(!home.path().join("lake").exists());
        lake.require_put_if_absent("a/").await.unwrap();
        assert!(lake.list("a/").await.unwrap().files.is_empty());
        assert_eq!(lake.identity(), lake_in(home.path()).identity());
    }

    #[tokio::test]
    async fn the_first_writer_wins_and_may_ask_again() {
        let home = tempfile::tempdir().unwrap();
        let lake = lake_in(home.path());
        for (content, wins) in [("one", true), ("two", false), ("one", true)] {
            assert_eq!(lake.put_if_absent("t/log/0", content.into()).await.unwrap(), wins);
        }
        assert_eq!(lake.get_range("t/log/0", 1..3).await.unwrap().unwrap(), "ne");
        assert!(lake.get_range("t/log/0", 1..u64::MAX).await.is_err() && lake.get("../x").await.is_err());
        assert_eq!(lake.list("t/").await.unwrap().folders, ["log"]);
        assert_eq!(lake.list("t/log/").await.unwrap().files.len(), 1);
    }

    #[tokio::test]
    async fn only_a_finished_upload_stays() {
        let home = tempfile::tempdir().unwrap();
        let lake = lake_in(home.path());
        let piece = Bytes::from(vec![7; 5 << 20]);
        let (mut kept, mut dropped) = (lake.upload("kept"), lake.upload("dropped"));
        for upload in [&mut kept, &mut dropped] {
            upload.write(piece.clone()).await.unwrap();
            upload.write(piece.clone()).await.unwrap();
        }
        kept.finish().await.unwrap();
        drop(dropped);
        let files = lake.list("").await.unwrap().files;
        assert_eq!(Vec::from_iter(files.iter().map(|file| (&*file.name, file.size))), [("kept", 10 << 20)]);
    }
}
