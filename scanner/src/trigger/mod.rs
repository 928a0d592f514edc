//! Notifications from the clouds. Each is only a hint that a path may have changed, and no URL in one is requested.

mod bearer;
#[cfg(feature = "event-hubs")]
mod kafka;
mod notice;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use blobsluice_config::{Include, Resolver, Trigger};
use blobsluice_model::Result;
use blobsluice_model::digest::digest;
use blobsluice_model::event::{FileChange, FileEvent};
use blobsluice_model::file::ObjectName;
use blobsluice_model::storage::Inbox;

use self::notice::Notice;
pub use self::webhook::{Hook, Hooks, webhook};
use crate::Watcher;
use crate::events::gather;

impl Watcher {
    /// Starts reading the queues that the pipeline's triggers name.
    pub fn listen(self: &Arc<Self>, resolver: &Resolver) {
        for place in 0..self.scanner.pipeline.triggers.len() {
            let (watcher, resolver) = (self.clone(), resolver.clone());
            self.spawn(async move {
                let subject = format!("triggers[{place}]");
                while let Err(fault) = watcher.read(place, &subject, &resolver).await {
                    tokio::time::sleep(watcher.note(subject.clone(), Some(&fault))).await;
                }
            });
        }
    }

    async fn read(self: &Arc<Self>, place: usize, subject: &str, resolver: &Resolver) -> Result<()> {
        let trigger = &self.scanner.pipeline.triggers[place];
        match trigger {
            // So that a key which cannot be resolved shows before the first delivery fails.
            Trigger::EventGrid { key, previous_key, .. } => {
                for (secret, name) in [(key, "key"), (previous_key, "previous_key")] {
                    secret
                        .iter()
                        .try_for_each(|it| resolver.secret(it, &format!("{subject}.{name}")).map(drop))?;
                }
                self.note(subject.to_owned(), None);
                Ok(())
            }
            Trigger::StorageQueue { .. } | Trigger::Sqs { .. } => {
                self.empty(&*self.scanner.storage.inbox(place).await?, subject).await
            }
            #[cfg(feature = "event-hubs")]
            Trigger::EventHubs { .. } => kafka::consume(self, trigger, subject, resolver).await,
            #[cfg(not(feature = "event-hubs"))]
            Trigger::EventHubs { .. } => Err(blobsluice_model::Fault::needs_person(
                "this build cannot read Event Hubs",
                "build it with `--features event-hubs`",
            )),
        }
    }

    /// A message is deleted only once its events are in our own queue.
    async fn empty(self: &Arc<Self>, inbox: &dyn Inbox, subject: &str) -> Result<()> {
        loop {
            let letters = inbox.receive().await?;
            self.note(subject.to_owned(), None);
            if !letters.is_empty() {
                self.announce(letters.iter().flat_map(|letter| self.notices_in(&letter.body)).collect())
                    .await?;
                inbox.delete(&letters).await?;
            }
        }
    }

    fn notices_in(&self, message: &[u8]) -> Vec<Notice> {
        notice::in_message(message).unwrap_or_else(|| {
            tracing::warn!(
                pipeline = self.scanner.pipeline.name,
                "dropped a message of {} bytes that is no storage event",
                message.len()
            );
            vec![Notice::Other]
        })
    }

    /// Returns once the files are queued.
    async fn announce(self: &Arc<Self>, notices: Vec<Notice>) -> Result<()> {
        let (pipeline, mut changes) = (&self.scanner.pipeline, BTreeMap::<_, Vec<_>>::new());
        let count = |fate| {
            metrics::counter!("blobsluice_notifications_total", "pipeline" => pipeline.name.clone(), "fate" => fate).increment(1)
        };
        for notice in notices {
            let shards = match &notice {
                Notice::File { origin, .. } | Notice::Folder { origin } => {
                    self.scanner.storage.shards_of(origin).await
                }
                Notice::Other => Vec::new(),
            };
            if shards.is_empty() {
                count(if notice == Notice::Other { "ignored" } else { "foreign" });
            }
            for shard in shards {
                let source = &pipeline.sources[&shard.source];
                let Notice::File { name, size, write, .. } = &notice else {
                    count("rescanned");
                    self.rescan(shard, Duration::ZERO);
                    continue;
                };
                match pipeline.route(&shard, name).filter(|_| source.filter().takes_name(name)) {
                    None => count("unmatched"),
                    // Only a listing shows a dataset's other parts, a version's id, or that a file has settled.
                    Some(route)
                        if !route.dataset().is_empty()
                            || source.includes(Include::Versions)
                            || !route.settle.is_zero() =>
                    {
                        count("rescanned");
                        self.rescan(shard, route.settle);
                    }
                    Some(route) => {
                        // Rule 4: the key names the rule and the write.
                        let write = write
                            .as_ref()
                            .map(|write| digest([&route.fingerprint, write]))
                            .unwrap_or_default();
                        changes.entry(shard).or_default().push((
                            FileChange { object: ObjectName::current(name), size: *size, write },
                            route,
                        ));
                    }
                }
            }
        }
        for (shard, changes) in changes {
            for files in gather(changes) {
                let queued = 0..files.len();
                self.notified.publish(FileEvent { shard: shard.clone(), files }).await?;
                queued.for_each(|_| count("queued"));
            }
        }
        Ok(())
    }
}
