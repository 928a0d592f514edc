//! Acts on notifications: queues the files that they name, or asks for a scan.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use blobsluice_config::{Include, Pipeline, Route};
use blobsluice_model::Result;
use blobsluice_model::digest::digest;
use blobsluice_model::event::{FileChange, FileEvent};
use blobsluice_model::file::{ObjectName, Shard};

use super::notification::{self, Notification};
use crate::events::gather;
use crate::watch::Watcher;

/// What a notification calls for in one shard.
enum Action {
    Queue(FileChange, Box<Route>),
    /// Scan the shard after this delay.
    Rescan(Duration),
    /// No rule takes the file.
    Unmatched,
}

/// The notifications in a queue's message. A message that holds none is logged, and counted as ignored.
pub fn parse_message(watcher: &Watcher, message: &[u8]) -> Vec<Notification> {
    notification::from_message(message).unwrap_or_else(|| {
        tracing::warn!(
            pipeline = watcher.scanner.pipeline.name,
            "dropped a message of {} bytes that holds no storage event",
            message.len()
        );
        vec![Notification::Other]
    })
}

/// Returns once the files are queued. It does not wait for the scans that it asks for.
pub async fn dispatch(watcher: &Arc<Watcher>, notifications: Vec<Notification>) -> Result<()> {
    let pipeline = &watcher.scanner.pipeline;
    let count = |fate, number| {
        metrics::counter!("blobsluice_notifications_total", "pipeline" => pipeline.name.clone(), "fate" => fate)
            .increment(number);
    };
    let mut changes: BTreeMap<Shard, Vec<_>> = BTreeMap::new();
    for notification in notifications {
        let (Notification::File { origin, .. } | Notification::Folder { origin }) = &notification else {
            count("ignored", 1);
            continue;
        };
        let shards = watcher.scanner.storage.shards_of(origin).await;
        if shards.is_empty() {
            count("foreign", 1);
        }
        for shard in shards {
            match action_for(pipeline, &shard, &notification) {
                Action::Queue(change, route) => changes.entry(shard).or_default().push((change, *route)),
                Action::Rescan(delay) => {
                    count("rescanned", 1);
                    watcher.rescan(shard, delay);
                }
                Action::Unmatched => count("unmatched", 1),
            }
        }
    }
    for (shard, changes) in changes {
        for files in gather(changes) {
            let queued = files.len() as u64;
            watcher.notified.publish(FileEvent { shard: shard.clone(), files }).await?;
            count("queued", queued);
        }
    }
    Ok(())
}

fn action_for(pipeline: &Pipeline, shard: &Shard, notification: &Notification) -> Action {
    let Notification::File { name, size, write_id, .. } = notification else {
        return Action::Rescan(Duration::ZERO);
    };
    let source = &pipeline.sources[&shard.source];
    let Some(route) = pipeline.route(shard, name).filter(|_| source.filter().takes_name(name)) else {
        return Action::Unmatched;
    };
    // Only a listing shows a dataset's other parts, a version's id, or that a file has settled.
    if !route.dataset().is_empty() || source.includes(Include::Versions) || !route.settle.is_zero() {
        return Action::Rescan(route.settle);
    }
    // Rule 4: an idempotency key names the rule and the write. An event with an empty `write` gets no key.
    let write = write_id.as_ref().map(|id| digest([&route.fingerprint, id])).unwrap_or_default();
    Action::Queue(FileChange { object: ObjectName::current(name), size: *size, write }, Box::new(route))
}
