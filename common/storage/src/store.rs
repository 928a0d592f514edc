//! What each type of source provides.

use async_trait::async_trait;
use blobsluice_config::{Resolver, Trigger};
use blobsluice_model::file::ObjectName;
use blobsluice_model::storage::{Inbox, Listed, Opened, Origin, Scope};
use blobsluice_model::{Fault, Result};
use futures::stream::BoxStream;

/// How far into a folder a picker looks.
pub const BROWSED_PAGES: usize = 5;

pub type Pages<'a> = BoxStream<'a, Result<Vec<Listed>>>;

/// One source with its references resolved. `container` is as in a shard: empty if the source names just one.
#[async_trait]
pub trait Store: Send + Sync {
    async fn containers(&self) -> Result<Vec<String>> {
        Ok(vec![String::new()])
    }

    fn list(&self, container: &str, names: Names) -> Pages<'_>;

    async fn browse(&self, container: &str, folder: &str) -> Result<Vec<String>>;

    async fn open(&self, container: &str, object: &ObjectName, head: u64) -> Result<Option<Opened>>;

    /// The container, as in a shard, that a notification speaks of, if it is one of this source's.
    fn container_of(&self, _origin: &Origin) -> Option<String> {
        None
    }

    fn inbox(&self, _trigger: &Trigger, _resolver: &Resolver) -> Result<Box<dyn Inbox>> {
        Err(Fault::bug("this source has no queues"))
    }

    fn is_throttled(&self) -> bool {
        false
    }
}

/// The names that start with `prefix` and, unless `nested`, have no `/` after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    pub prefix: String,
    pub nested: bool,
}

impl Names {
    /// The part of `scope` that starts with `prefix`, if there is any.
    pub fn within(scope: &Scope, prefix: &str) -> Option<Self> {
        let prefix = match prefix.strip_prefix(&scope.folder) {
            Some(below) if scope.nested || !below.contains('/') => prefix,
            None if scope.folder.starts_with(prefix) => &scope.folder,
            _ => return None,
        };
        Some(Self { prefix: prefix.to_owned(), nested: scope.nested })
    }
}

/// A source's place in the pipeline file, so that messages name the key to change.
#[derive(Clone, Debug)]
pub struct Place(String);

impl Place {
    pub fn of(source: &str) -> Self {
        Self(if source.is_empty() { "source".to_owned() } else { format!("sources.{source}") })
    }

    pub fn key(&self, key: &str) -> String {
        format!("{}.{key}", self.0)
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
            let names = Names::within(&Scope { folder: folder.to_owned(), nested }, prefix);
            assert_eq!(names.map(|names| names.prefix).as_deref(), listed, "{folder} {prefix}");
        }
    }
}
