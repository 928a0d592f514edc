//! Acts on notifications: queues the files that they name, or asks for a scan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use blobsluice_config::{Include, Pipeline, Route, Rule};
use blobsluice_model::Result;
use blobsluice_model::digest::digest;
use blobsluice_model::event::{FileChange, FileEvent};
use blobsluice_model::file::{ObjectName, Shard};

use super::batch::Batch;
use super::notification::Notification;
use super::spelling::are_files;
use crate::events::gather;
use crate::watch::Watcher;

/// Event Grid's largest batch. It bounds the routes that are held at one time.
pub const NOTIFICATIONS_AT_ONCE: usize = 5000;
/// A job renames or deletes its folders one after another. Those within this time share a scan.
const FOLDER_DELAY: Duration = Duration::from_secs(2);

type Change = (FileChange, Route);

/// What a notification calls for in one shard.
enum Action {
    Queue(Box<Change>),
    /// Queue those of these spellings that name a file.
    QueueIfFound(Vec<Change>),
    /// Queue a marker, which stands for its folder.
    QueueFolder(String),
    /// Scan the shard after this delay.
    Rescan(Duration),
    /// No rule takes the file, or any file in the folder.
    Unmatched,
}

/// The files of one shard that notifications name.
#[derive(Default)]
struct Named {
    certain: Vec<Change>,
    /// The spellings of each name that has several.
    doubtful: Vec<Vec<Change>>,
    markers: BTreeSet<String>,
}

/// Adds a queue's message to the batch. A message that holds no event is logged.
pub fn add_message(watcher: &Watcher, batch: &mut Batch, message: &[u8]) {
    if !batch.add_message(message) {
        tracing::warn!(
            pipeline = watcher.scanner.pipeline.name,
            "dropped a message of {} bytes that holds no storage event",
            message.len()
        );
    }
}

/// Returns once the files are queued. It does not wait for the scans that it asks for.
pub async fn dispatch(watcher: &Arc<Watcher>, batch: Batch) -> Result<()> {
    count(watcher, "ignored", batch.ignored);
    for notifications in batch.notifications.chunks(NOTIFICATIONS_AT_ONCE) {
        for (shard, Named { mut certain, doubtful, markers }) in sort_out(watcher, notifications).await {
            if !doubtful.is_empty() {
                certain.extend(found_spellings(watcher, &shard, doubtful).await);
            }
            let folder = |marker| {
                vec![FileChange { object: ObjectName::current(marker), size: 0, write: String::new() }]
            };
            for files in gather(certain).into_iter().chain(markers.into_iter().map(folder)) {
                let queued = files.len() as u64;
                watcher.notified.publish(FileEvent { shard: shard.clone(), files }).await?;
                count(watcher, "queued", queued);
            }
        }
    }
    Ok(())
}

fn count(watcher: &Watcher, fate: &'static str, number: u64) {
    if number > 0 {
        let pipeline = watcher.scanner.pipeline.name.clone();
        metrics::counter!("blobsluice_notifications_total", "pipeline" => pipeline, "fate" => fate)
            .increment(number);
    }
}

/// Returns the files to queue, and deals with all the other notifications.
async fn sort_out(watcher: &Arc<Watcher>, notifications: &[Notification]) -> BTreeMap<Shard, Named> {
    let mut named: BTreeMap<Shard, Named> = BTreeMap::new();
    for notification in notifications {
        let shards = watcher.scanner.storage.shards_of(notification.origin()).await;
        count(watcher, "foreign", shards.is_empty().into());
        for shard in shards {
            let (Notification::File { spellings: names, .. } | Notification::Folder { paths: names, .. }) =
                notification;
            if names.iter().all(|name| watcher.scanner.storage.is_own_output(&shard, name)) {
                count(watcher, "unmatched", 1);
                continue;
            }
            match action_for(&watcher.scanner.pipeline, &shard, notification) {
                Action::Queue(change) => named.entry(shard).or_default().certain.push(*change),
                Action::QueueIfFound(spellings) => named.entry(shard).or_default().doubtful.push(spellings),
                Action::QueueFolder(marker) => _ = named.entry(shard).or_default().markers.insert(marker),
                Action::Rescan(delay) => {
                    count(watcher, "rescanned", 1);
                    watcher.rescan(shard, delay);
                }
                Action::Unmatched => count(watcher, "unmatched", 1),
            }
        }
    }
    named
}

/// Keeps the spellings that name a file. If that cannot be told now, a scan finds the files, and reports what stops it.
async fn found_spellings(watcher: &Arc<Watcher>, shard: &Shard, doubtful: Vec<Vec<Change>>) -> Vec<Change> {
    let objects = doubtful.iter().flatten().map(|(change, _)| change.object.clone()).collect();
    let Ok(answers) = are_files(&watcher.scanner, shard, objects).await else {
        count(watcher, "rescanned", doubtful.len() as u64);
        watcher.rescan(shard.clone(), Duration::ZERO);
        return Vec::new();
    };
    let (mut answers, mut found) = (answers.into_iter(), Vec::new());
    for mut spellings in doubtful {
        spellings.retain(|_| answers.next() == Some(true));
        count(watcher, "ignored", spellings.is_empty().into());
        found.extend(spellings);
    }
    found
}

fn action_for(pipeline: &Pipeline, shard: &Shard, notification: &Notification) -> Action {
    let (spellings, size, write_id) = match notification {
        Notification::File { spellings, size, write_id, .. } => (spellings, *size, write_id),
        Notification::Folder { paths, .. } => {
            let matters = paths.iter().any(|path| pipeline.reaches_into(&shard.source, path));
            return if matters { Action::Rescan(FOLDER_DELAY) } else { Action::Unmatched };
        }
    };
    let source = &pipeline.sources[&shard.source];
    if let Some(marker) = spellings.iter().find(|name| pipeline.is_marker(name)) {
        let folder = pipeline.file_name(marker).folder;
        // Only a scan can count deletions, or come back once the files have settled.
        let needs_scan = |rule: &Rule| {
            rule.ready_when.is_some() && (rule.max_deleted.is_some() || !rule.settle().is_zero())
        };
        return if !pipeline.reaches_into(&shard.source, folder) {
            Action::Unmatched
        } else if spellings.len() > 1 || pipeline.rules().iter().any(needs_scan) {
            Action::Rescan(pipeline.settle().max(FOLDER_DELAY))
        } else {
            Action::QueueFolder(marker.clone())
        };
    }
    let mut changes = Vec::new();
    for name in spellings.iter().filter(|name| source.filter().takes_name(name)) {
        let Some(route) = pipeline.route(shard, name) else { continue };
        // Only a listing shows a dataset's other parts, a version's id, or that a file has settled.
        if !route.dataset().is_empty() || source.includes(Include::Versions) || !route.settle.is_zero() {
            return Action::Rescan(route.settle);
        }
        // Rule 4: an idempotency key names the rule and the write. An event with an empty `write` gets no key.
        let write = write_id.as_ref().map(|id| digest([&route.fingerprint, id])).unwrap_or_default();
        changes.push((FileChange { object: ObjectName::current(name), size, write }, route));
    }
    if spellings.len() > 1 && !changes.is_empty() {
        return Action::QueueIfFound(changes);
    }
    changes.pop().map_or(Action::Unmatched, |change| Action::Queue(Box::new(change)))
}
