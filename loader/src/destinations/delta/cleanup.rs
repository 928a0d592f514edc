//! Deletes the files that no reader within `retention` needs, and no load that is still to be published.

use std::collections::{HashMap, HashSet};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use blobsluice_model::Result;
use blobsluice_storage::lake::Entry;
use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::percent_decode_str;

use super::data::deletion_vector;
use super::folder::{DATA, Folder, LOG};
use super::log::actions::{self, DeletionVector};
use super::log::{LogFile, Snapshot};
use super::options::Options;
use super::table::DeltaTable;

const LONGEST_INTERVAL: Duration = Duration::from_secs(60 * 60);
const DELETIONS_AT_ONCE: usize = 16;

/// A file in a table's folder, and when it was written, in milliseconds since 1970.
type Dated = (String, i64);

/// What a table's folder held at one time.
pub struct Contents {
    listed_at: i64,
    data: Vec<Dated>,
    log: Vec<Dated>,
}

/// Whether the table's clean-up is due. If so, it is the caller's.
pub fn take_turn(table: &DeltaTable) -> bool {
    let mut cleaned_at = table.cleaned_at.lock().unwrap_or_else(PoisonError::into_inner);
    let is_due =
        cleaned_at.is_none_or(|at| at.elapsed() >= table.folder.options.retention.min(LONGEST_INTERVAL));
    if is_due {
        *cleaned_at = Some(Instant::now());
    }
    is_due
}

pub async fn list(folder: &Folder) -> Result<Contents> {
    let listed_at = actions::now();
    let list = async |within: &str| -> Result<Vec<Dated>> {
        let dated = |file: Entry| (format!("{within}{}", file.name), file.modified_at.timestamp_millis());
        Ok(folder.lake.list(&folder.path(within)).await?.files.into_iter().map(dated).collect())
    };
    let (mut data, top, log) = tokio::try_join!(list(DATA), list(""), list(LOG))?;
    // Another program's OPTIMIZE writes at the top.
    data.extend(
        top.into_iter()
            .filter(|(name, _)| name.ends_with(".parquet") || name.starts_with("deletion_vector_")),
    );
    Ok(Contents { listed_at, data, log })
}

/// `snapshot` must have every change that the ledger had once `contents` were listed. A later change's files are
/// younger than orphans, since `Scrap::release` refuses old ones.
pub async fn delete_expired(folder: &Folder, contents: &Contents, snapshot: &Snapshot) -> Result<()> {
    let paths: Vec<_> =
        expired_data(contents, snapshot, &folder.options).map(|path| folder.path(path)).collect();
    let deletions = stream::iter(paths).map(|path| async move { folder.lake.delete(&path).await });
    deletions.buffer_unordered(DELETIONS_AT_ONCE).try_collect::<()>().await?;
    // One at a time and from the start, so that the log never has a gap.
    for path in expired_log(contents, &folder.options) {
        folder.lake.delete(&folder.path(path)).await?;
    }
    Ok(())
}

fn expired_data<'a>(
    contents: &'a Contents,
    snapshot: &Snapshot,
    options: &Options,
) -> impl Iterator<Item = &'a str> {
    let paths = |path: &str, vector: &Option<DeletionVector>| {
        let vector = vector.as_ref().and_then(deletion_vector::path);
        vector.into_iter().chain([percent_decode_str(path).decode_utf8_lossy().into_owned()])
    };
    // By their last part, so that a file is safe however another writer has spelled its path.
    let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let live = snapshot.files.values().flat_map(|file| paths(&file.path, &file.deletion_vector));
    let live: HashSet<_> = live.map(|path| name(&path)).collect();
    let mut removed_at = HashMap::new();
    for remove in snapshot.tombstones.values() {
        for path in paths(&remove.path, &remove.deletion_vector) {
            let at = removed_at.entry(name(&path)).or_insert(i64::MIN);
            *at = remove.deletion_timestamp.unwrap_or(i64::MAX).max(*at);
        }
    }
    let (removed_by, orphaned_by) =
        (cutoff(contents, options.retention), cutoff(contents, options.orphan_age()));
    let is_expired = move |(path, written_at): &&Dated| match removed_at.get(&name(path)) {
        _ if live.contains(&name(path)) => false,
        Some(at) => *at <= removed_by,
        None => *written_at <= orphaned_by,
    };
    contents.data.iter().filter(is_expired).map(|(path, _)| path.as_str())
}

/// All that comes before the latest checkpoint that is old enough to start every version within `retention`.
fn expired_log<'a>(contents: &'a Contents, options: &Options) -> Vec<&'a str> {
    let parse =
        |(path, written_at): &'a Dated| Some((LogFile::parse(path.strip_prefix(LOG)?)?, path, *written_at));
    let mut files: Vec<_> = contents.log.iter().filter_map(parse).collect();
    files.sort_by_key(|((version, _), ..)| *version);
    let old_by = cutoff(contents, options.orphan_age());
    let start = files
        .iter()
        .rfind(|((_, file), _, at)| *file == LogFile::Checkpoint { parts: None } && *at <= old_by);
    let first_kept = start.map_or(0, |((version, _), ..)| *version);
    files
        .into_iter()
        .take_while(|((version, _), ..)| *version < first_kept)
        .map(|(_, path, _)| path.as_str())
        .collect()
}

fn cutoff(contents: &Contents, age: Duration) -> i64 {
    contents.listed_at.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::destinations::delta::log::actions::{Action, Add};

    const HOUR: i64 = 60 * 60 * 1000;
    const OPTIONS: Options =
        Options { deletion_vectors: false, timestamp_ntz: false, retention: Duration::from_secs(60 * 60) };

    #[test]
    fn only_files_past_retention_and_old_orphans_expire() {
        let now = 1000 * HOUR;
        let mut snapshot = Snapshot::default();
        let file = |path: &str| Add { path: path.to_owned(), ..Add::default() };
        snapshot.apply(Action::add(&file("live%20one"), true));
        for (path, at) in [("just removed", now - HOUR / 2), ("long removed", now - 2 * HOUR)] {
            let mut action = Action::remove(&file(path), true);
            action.remove.as_mut().expect("is a removal").deletion_timestamp = Some(at);
            snapshot.apply(action);
        }
        let data = [
            ("live one", 0),
            ("just removed", 0),
            ("long removed", 0),
            ("staged", now - 23 * HOUR),
            ("orphan", 0),
        ];
        let contents = Contents {
            listed_at: now,
            data: data.map(|(path, at)| (path.to_owned(), at)).into(),
            log: vec![],
        };
        assert_eq!(Vec::from_iter(expired_data(&contents, &snapshot, &OPTIONS)), ["long removed", "orphan"]);
    }

    #[test]
    fn the_log_is_kept_from_the_last_old_checkpoint_on() {
        let name = |version: u64, ending| format!("{LOG}{version:020}.{ending}");
        let mut log: Vec<_> = (0..4).map(|version| (name(version, "json"), 0)).collect();
        log.extend([(name(1, "checkpoint.parquet"), 0), (name(3, "checkpoint.parquet"), 999 * HOUR)]);
        let contents = Contents { listed_at: 1000 * HOUR, data: Vec::new(), log };
        assert_eq!(expired_log(&contents, &OPTIONS), [name(0, "json")]);
    }
}
