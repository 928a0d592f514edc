//! What scanners and decoders need from Azure, S3 or a local folder.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};

use crate::fault::{Fault, Result};
use crate::file::{FileVersion, Labels, ObjectName, Shard};
use crate::prefixes::Prefixes;
use crate::sources::Location;

/// The sources of one pipeline. Each call retries passing faults for a short while before it reports one.
#[async_trait]
pub trait Storage: Send + Sync {
    /// The shards that the named source has now.
    async fn shards(&self, source: &str) -> Result<Vec<Shard>>;

    /// The shards that a notification speaks of. None if it is of another account or container, or of a source
    /// whose settings cannot be resolved: the first scan of that source finds the file.
    async fn shards_of(&self, origin: &Origin) -> Vec<Shard>;

    /// Whether this name, in a shard from [`Self::shards_of`], lies in the pipeline's own Destination. No other call
    /// shows such a file.
    fn is_own_output(&self, _shard: &Shard, _name: &str) -> bool {
        false
    }

    /// Whether the source has recently asked this process to slow down.
    fn throttles(&self, source: &str) -> bool;

    /// The queue of the trigger with this index in the pipeline, which is read with a source's credentials.
    async fn inbox(&self, trigger: usize) -> Result<Box<dyn Inbox>>;

    /// The files under `scope` that pass the source's filters, a page at a time and in no promised order.
    /// The listing is complete only if the stream ends with no fault. A name that cannot be read is listed
    /// all the same, and [`Self::open`] then fails that file alone.
    fn list(&self, shard: &Shard, scope: &Scope) -> BoxStream<'_, Result<Vec<Listed>>>;

    /// Like [`Self::list`], for the names that `prefixes` takes.
    fn list_prefixes(
        &self,
        shard: &Shard,
        scope: &Scope,
        prefixes: &Prefixes,
    ) -> BoxStream<'_, Result<Vec<Listed>>> {
        let prefixes = prefixes.clone();
        let taken = move |mut page: Vec<Listed>| {
            page.retain(|listed| prefixes.takes(&listed.object.name));
            page
        };
        self.list(shard, scope).map_ok(taken).boxed()
    }

    /// Prefixes by which several scanners could share the listing of `scope`. They need not cover it, and a small or
    /// flat one has none.
    async fn split(&self, _shard: &Shard, _scope: &Scope) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The first names that lie right in `folder`, as whole paths. A subfolder's ends in `/`.
    async fn browse(&self, shard: &Shard, folder: &str) -> Result<Vec<String>>;

    /// Checks that the shard can be listed now, with one small request and within 10 seconds. A store that throttles
    /// passes. For a source with several containers, a shard with no container stands for the whole source.
    async fn probe(&self, shard: &Shard) -> Result<()> {
        self.browse(shard, "").await.map(drop)
    }

    /// Where the named source lies. It makes no request.
    async fn location(&self, _source: &str) -> Result<Location> {
        Err(Fault::bug("this storage cannot say where it lies"))
    }

    /// The public half of the key of the named source's SSH tunnel.
    fn public_key(&self, source: &str) -> Result<String>;

    /// Reads the object's current version with up to `head` of its first bytes. `None` if the object is gone;
    /// a missing container or folder is a fault, never `None`.
    async fn open(&self, shard: &Shard, object: &ObjectName, head: u64) -> Result<Option<Opened>>;

    /// Like [`Self::open`], but gives the version of an object whose content cannot be had, where that gives a fault.
    async fn find(&self, shard: &Shard, object: &ObjectName, head: u64) -> Result<Option<Found>> {
        Ok(self.open(shard, object, head).await?.map(Found::Readable))
    }

    /// The version of the object called `name`, if there is one.
    async fn version_of(&self, shard: &Shard, name: &str) -> Result<Option<FileVersion>> {
        Ok(self.find(shard, &ObjectName::current(name), 0).await?.map(|found| match found {
            Found::Readable(opened) => opened.version,
            Found::Unreadable(version, _) => version,
        }))
    }
}

/// The part of a shard to list.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    /// Empty, or ending in `/`. With `nested` it may go on with the start of a subfolder's name.
    pub folder: String,
    pub nested: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub object: ObjectName,
    pub version: FileVersion,
    /// Why it cannot be read now, if the listing shows that.
    pub unreadable: Option<Unreadable>,
}

/// An object that exists.
#[derive(Clone)]
pub enum Found {
    Readable(Opened),
    Unreadable(FileVersion, Unreadable),
}

/// Why an object's content cannot be had, in the words of its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub kind: UnreadableKind,
    pub cause: &'static str,
    pub remedy: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreadableKind {
    /// The content is intact but offline. It comes back with the same ETag.
    Archived,
    /// The store is still copying the content into place, and the ETag may stay the same when it is done.
    Copying,
    /// The copy ended without the content, and only a new write can mend that.
    CopyFailed,
}

impl Unreadable {
    pub fn fault(self) -> Fault {
        Fault::bad_file(self.cause, self.remedy)
    }
}

/// One version of an object, ready to be read.
#[derive(Clone)]
pub struct Opened {
    pub version: FileVersion,
    pub labels: Labels,
    pub content_type: Option<String>,
    /// The object only stands for a folder, and is not a file.
    pub is_folder: bool,
    /// The first `min(head, size)` bytes.
    pub head: Bytes,
    pub ranges: Arc<dyn Ranges>,
}

#[async_trait]
pub trait Ranges: Send + Sync {
    /// Exactly these bytes of the opened version, or a `Moved` fault if the object has changed or gone.
    /// Each call has its own retries, so a reset costs the same after ten minutes as after one second.
    async fn read(&self, range: Range<u64>) -> Result<Bytes>;

    /// For an object that can only be appended to: a text that stays the same until it is made anew.
    fn append_identity(&self) -> Option<&str> {
        None
    }
}

/// Where a notification says that a file lies.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Origin {
    Azure { account: String, container: String },
    S3 { bucket: String },
}

/// A cloud's queue of notifications.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Waits a short while for messages. Each is delivered again unless it is deleted.
    async fn receive(&self) -> Result<Vec<InboxMessage>>;

    /// Deletes messages. It accepts all that one call of [`Self::receive`] gave.
    async fn delete(&self, messages: &[InboxMessage]) -> Result<()>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InboxMessage {
    pub id: String,
    pub receipt: String,
    pub body: Vec<u8>,
}

former_names!(storage);
