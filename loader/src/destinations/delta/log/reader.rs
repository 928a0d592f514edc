//! Reads a table's log, from a checkpoint or from a version that is already known.

use std::sync::Arc;

use blobsluice_model::Result;
use futures::future::try_join_all;

use super::names::{LogFile, commit_path};
use super::snapshot::Snapshot;
use super::{actions, checkpoint};
use crate::destinations::delta::folder::{Folder, LOG};

/// The most commits that are asked for at once.
const READ_AHEAD: u64 = 16;
/// A clean-up can delete the start of the log between its listing and its reading.
const LISTINGS: usize = 3;

/// Brings `known` up to the latest version. It becomes `None` if there is no log, and a snapshot with no metadata if
/// the log has lost its start.
pub async fn refresh(folder: &Folder, known: &mut Option<Arc<Snapshot>>) -> Result<()> {
    if let Some(snapshot) = known {
        let (version, digest) = (snapshot.version, snapshot.digest);
        let followed = follow(folder, snapshot).await;
        // Logs are cleaned from their start. While this commit is there, a missing later one was never written.
        let base = match followed {
            Ok(()) => folder.lake.get(&folder.path(&commit_path(version))).await,
            Err(fault) => Err(fault),
        };
        if base.as_ref().is_ok_and(|base| base.is_some() && base.as_deref().map(blake3::hash) == digest) {
            return Ok(());
        }
        *known = None;
        base?;
    }
    *known = read(folder).await?;
    Ok(())
}

async fn read(folder: &Folder) -> Result<Option<Arc<Snapshot>>> {
    if let Some(hint) = checkpoint::last(folder).await?
        && let Some(snapshot) = read_from(folder, Some((hint.version, hint.parts))).await?
    {
        return Ok(Some(snapshot));
    }
    for _ in 0..LISTINGS {
        let listing = folder.lake.list(&folder.path(LOG)).await?;
        let mut files: Vec<_> = listing.files.iter().filter_map(|file| LogFile::parse(&file.name)).collect();
        files.sort_by_key(|(version, _)| *version);
        let Some(&(latest, _)) = files.last() else { return Ok(None) };
        let mut starts = vec![None];
        starts.extend(files.into_iter().filter_map(|file| match file {
            (version, LogFile::Checkpoint { parts }) => Some(Some((version, parts))),
            _ => None,
        }));
        starts.dedup();
        for start in starts.into_iter().rev() {
            // A commit written into a gap would never be read.
            if let Some(snapshot) = read_from(folder, start).await?.filter(|it| it.version >= latest) {
                return Ok(Some(snapshot));
            }
        }
    }
    Ok(Some(Arc::default()))
}

/// Starts at a checkpoint, given by its version and parts, or else at version 0. `None` if that start is gone.
async fn read_from(folder: &Folder, start: Option<(u64, Option<u32>)>) -> Result<Option<Arc<Snapshot>>> {
    let mut snapshot = Snapshot::default();
    if let Some((version, parts)) = start {
        let Some(read) = checkpoint::read(folder, version, parts).await? else { return Ok(None) };
        snapshot = read;
    }
    let first = snapshot.version;
    let path = folder.path(&commit_path(first));
    let Some(commit) = folder.lake.get(&path).await? else { return Ok(None) };
    let actions = if start.is_some() { Vec::new() } else { parse(folder, first, &commit)? };
    snapshot.advance(first, &commit, actions);
    let mut snapshot = Arc::new(snapshot);
    follow(folder, &mut snapshot).await?;
    Ok(folder.lake.exists(&path).await?.then_some(snapshot))
}

/// Reads the commits after the snapshot's, until one is missing. Not every store can list from a given name on.
async fn follow(folder: &Folder, snapshot: &mut Arc<Snapshot>) -> Result<()> {
    let mut count = 1;
    loop {
        let versions = snapshot.version + 1..=snapshot.version + count;
        let paths: Vec<_> = versions.clone().map(|version| folder.path(&commit_path(version))).collect();
        let commits = try_join_all(paths.iter().map(|path| folder.lake.get(path))).await?;
        for (version, commit) in versions.zip(commits) {
            let Some(commit) = commit else { return Ok(()) };
            Arc::make_mut(snapshot).advance(version, &commit, parse(folder, version, &commit)?);
        }
        count = READ_AHEAD.min(count * 2);
    }
}

fn parse(folder: &Folder, version: u64, commit: &[u8]) -> Result<Vec<actions::Action>> {
    actions::from_lines(commit).map_err(|error| folder.damaged(format!("{}: {error}", commit_path(version))))
}
