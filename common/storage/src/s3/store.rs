//! An S3 bucket as a [`Store`].

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_config::{Resolver, S3Source, Trigger};
use blobsluice_model::file::ObjectName;
use blobsluice_model::sources::Location;
use blobsluice_model::storage::{Found, Inbox, Origin};
use blobsluice_model::{Fault, Result};
use futures::{StreamExt, TryStreamExt};

use super::bucket::Bucket;
use super::sqs::SqsQueue;
use crate::config_path::ConfigPath;
use crate::fan_out;
use crate::http::object::{self, ObjectService};
use crate::store::{BROWSED_PAGES, ListQuery, ONLY_CONTAINER, Pages, Store};

pub struct S3Store {
    bucket: Arc<Bucket>,
}

impl S3Store {
    pub fn new(source: &S3Source, config: ConfigPath, resolver: &Resolver) -> Result<Self> {
        Ok(Self { bucket: Arc::new(Bucket::new(source, config, resolver)?) })
    }
}

fn is_folder(object: &ObjectName) -> bool {
    object.name.ends_with('/')
}

#[async_trait]
impl Store for S3Store {
    fn location(&self) -> Location {
        Location { store: format!("s3://{}", self.bucket.name), container: Some(String::new()) }
    }

    fn list(&self, _container: &str, queries: Vec<ListQuery>, left_out: &[String]) -> Pages<'_> {
        fan_out::list(self.bucket.clone(), queries, left_out)
    }

    async fn split(&self, _container: &str, query: ListQuery) -> Result<Vec<String>> {
        fan_out::prefixes(&*self.bucket, query).await
    }

    async fn browse(&self, _container: &str, folder: &str) -> Result<Vec<String>> {
        let entries =
            self.bucket.list(&ListQuery::shallow(folder), false).take(BROWSED_PAGES).try_concat().await?;
        Ok(entries.into_iter().map(|entry| entry.object.name).filter(|name| name != folder).collect())
    }

    async fn probe(&self, _container: &str, query: ListQuery) -> Result<()> {
        self.bucket.probe(&query).await
    }

    async fn open(&self, _container: &str, object: &ObjectName, head: u64) -> Result<Option<Found>> {
        let request = self.bucket.get_object(&object.name)?;
        let Some((mut found, _)) = object::open(self.bucket.clone(), request, head).await? else {
            return Ok(None);
        };
        if let Found::Readable(opened) = &mut found {
            opened.is_folder = is_folder(object);
        }
        Ok(Some(found))
    }

    fn container_of(&self, origin: &Origin) -> Option<String> {
        let is_ours = matches!(origin, Origin::S3 { bucket } if *bucket == self.bucket.name);
        is_ours.then(|| ONLY_CONTAINER.to_owned())
    }

    fn inbox(&self, trigger: &Trigger, resolver: &Resolver) -> Result<Box<dyn Inbox>> {
        let Trigger::Sqs { queue, .. } = trigger else {
            return Err(Fault::bug("an S3 source can read only an `sqs` trigger"));
        };
        Ok(Box::new(SqsQueue::new(&self.bucket, queue, resolver)?))
    }

    fn is_throttled(&self) -> bool {
        self.bucket.client().is_throttled()
    }
}
