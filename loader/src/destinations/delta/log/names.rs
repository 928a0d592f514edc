//! The names of the files in a log.

use crate::destinations::delta::folder::LOG;

pub const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";

pub fn commit_path(version: u64) -> String {
    format!("{LOG}{version:020}.json")
}

/// The files of a checkpoint, which is a single one unless it has `parts`.
pub fn checkpoint_paths(version: u64, parts: Option<u32>) -> impl Iterator<Item = String> {
    (1..=parts.unwrap_or(1)).map(move |part| match parts {
        Some(parts) => format!("{LOG}{version:020}.checkpoint.{part:010}.{parts:010}.parquet"),
        None => format!("{LOG}{version:020}.checkpoint.parquet"),
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFile {
    Commit,
    Checkpoint {
        parts: Option<u32>,
    },
    /// Such as another writer's checksum.
    Other,
}

impl LogFile {
    /// The version that a file belongs to, and what it is.
    pub fn parse(name: &str) -> Option<(u64, Self)> {
        let (version, rest) = name.split_once('.').filter(|(version, _)| version.len() == 20)?;
        let file = match rest.split('.').collect::<Vec<_>>()[..] {
            ["json"] => Self::Commit,
            ["checkpoint", "parquet"] => Self::Checkpoint { parts: None },
            ["checkpoint", _, parts, "parquet"] => Self::Checkpoint { parts: Some(parts.parse().ok()?) },
            _ => Self::Other,
        };
        Some((version.parse().ok()?, file))
    }
}
