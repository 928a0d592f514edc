//! The trait that each type of source implements.

use async_trait::async_trait;
use blobsluice_config::{Resolver, Trigger};
use blobsluice_model::file::ObjectName;
use blobsluice_model::sources::Location;
use blobsluice_model::storage::{Found, Inbox, Listed, Origin, Scope};
use blobsluice_model::{Fault, Result};
use futures::stream::BoxStream;

use crate::config_path::ConfigPath;

/// The most pages of a listing that [`Store::browse`] reads.
pub const BROWSED_PAGES: usize = 5;

/// What a shard has as its container when its source is a single container, bucket or folder. The container is
/// then no part of a file's path.
pub const ONLY_CONTAINER: &str = "";

pub type Pages<'a> = BoxStream<'a, Result<Vec<Listed>>>;

pub fn source_in_destination(config: &ConfigPath) -> Fault {
    Fault::needs_person(
        format!("`{config}` lies within the Destination, so the tables could be read back as input"),
        "give the Destination a folder of its own, such as by adding `/lake` to `destination.url` or `--to`",
    )
}

/// The storage behind one source. Every method only reads, may be repeated, and may run beside any other.
///
/// A `container` is always one that [`Self::containers`] or [`Self::container_of`] returned.
#[async_trait]
pub trait Store: Send + Sync {
    fn location(&self) -> Location;

    /// The containers that the source covers now. Each becomes a shard.
    async fn containers(&self) -> Result<Vec<String>> {
        Ok(vec![ONLY_CONTAINER.to_owned()])
    }

    /// Lists files, without folders, in any order. A listing that may have missed a file must end with a fault,
    /// because the files that a complete listing lacks are taken as deleted.
    /// The queries do not overlap. It may skip the names that start with one of `left_out`.
    fn list(&self, container: &str, queries: Vec<ListQuery>, left_out: &[String]) -> Pages<'_>;

    /// Prefixes by which several scanners could share the listing.
    async fn split(&self, _container: &str, _query: ListQuery) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The full paths of the first files and folders directly in `folder`. A folder's path ends in `/`.
    async fn browse(&self, container: &str, folder: &str) -> Result<Vec<String>>;

    /// Makes the smallest request that needs no more rights than listing `query` does, with no retries and without
    /// waiting for other requests. Throttling is no fault. [`ONLY_CONTAINER`] stands for the whole source.
    async fn probe(&self, container: &str, query: ListQuery) -> Result<()>;

    /// Opens the object, and reads up to `head` of its first bytes. Returns `None` only if the object does not
    /// exist: a missing container is a fault.
    async fn open(&self, container: &str, object: &ObjectName, head: u64) -> Result<Option<Found>>;

    /// The container that a notification is about, or `None` if it is not one of this source's.
    fn container_of(&self, _origin: &Origin) -> Option<String> {
        None
    }

    /// Whether a notification about this name is about the pipeline's own Destination.
    fn is_own_output(&self, _container: &str, _name: &str) -> bool {
        false
    }

    /// The notification queue that `trigger` names, to be read with this source's credentials.
    fn inbox(&self, _trigger: &Trigger, _resolver: &Resolver) -> Result<Box<dyn Inbox>> {
        Err(Fault::bug("this type of source has no notification queues"))
    }

    /// Whether the service has recently shown that it is overloaded.
    fn is_throttled(&self) -> bool {
        false
    }
}

/// Asks for the names that start with `prefix` and, unless `nested`, have no `/` after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListQuery {
    pub prefix: String,
    pub nested: bool,
}

impl ListQuery {
    /// Asks for the names in `scope` that start with `prefix`. Returns `None` if there can be no such name.
    pub fn within(scope: &Scope, prefix: &str) -> Option<Self> {
        let prefix = match prefix.strip_prefix(&scope.folder) {
            Some(below) if scope.nested || !below.contains('/') => prefix,
            None if scope.folder.starts_with(prefix) => &scope.folder,
            _ => return None,
        };
        Some(Self { prefix: prefix.to_owned(), nested: scope.nested })
    }

    /// Asks for those of its names that start with `prefix`. Returns `None` if there can be no such name.
    pub fn narrowed(&self, prefix: &str) -> Option<Self> {
        Self::within(&Scope { folder: self.prefix.clone(), nested: self.nested }, prefix)
    }

    /// Asks for the names that start with `prefix`, without going into folders.
    pub fn shallow(prefix: &str) -> Self {
        Self { prefix: prefix.to_owned(), nested: false }
    }

    /// The `prefix` parameter of a cloud's listing request, if one is needed.
    pub fn prefix_parameter(&self) -> Option<&str> {
        (!self.prefix.is_empty()).then_some(&self.prefix)
    }

    /// The `delimiter` parameter of a cloud's listing request, if one is needed.
    pub fn delimiter_parameter(&self) -> Option<&str> {
        (!self.nested).then_some("/")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_and_a_prefix_narrow_each_other() {
        for (folder, nested, prefix, listed) in [
            ("", false, "day_", Some("day_")),
            ("", false, "a/day_", None),
            ("", true, "a/day_", Some("a/day_")),
            ("a/b/", false, "a", Some("a/b/")),
            ("a/", true, "b", None),
        ] {
            let query = ListQuery::within(&Scope { folder: folder.to_owned(), nested }, prefix);
            assert_eq!(query.map(|query| query.prefix).as_deref(), listed, "{folder} {prefix}");
        }
    }
}
