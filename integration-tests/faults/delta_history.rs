//! Checks every version of every Delta table, in order.

use std::collections::BTreeMap;

use super::writer::MARKED;
use crate::harness::{Counts, DeltaTable, Lake, Replay};

pub const TABLES: [&str; 5] =
    ["plain.plain_csv", "keyed.keyed_csv", "marked.marked_csv", "log.log_csv", "ordered.d"];

/// The version of each source file. The log's is its last line.
pub type Versions = BTreeMap<String, u64>;

pub struct TableHistory<'a> {
    name: &'static str,
    pub replay: Replay<'a>,
    pub latest: Versions,
    rows: u64,
    /// How many new versions of source files it has seen.
    pub changes: usize,
}

impl<'a> TableHistory<'a> {
    pub fn new(lake: &'a Lake, name: &'static str) -> Self {
        let columns: &[_] = match name {
            "log.log_csv" => &["n"],
            "ordered.d" => &["cp__id"],
            _ => &["version", "total"],
        };
        Self {
            name,
            replay: Replay::new(DeltaTable::new(lake, name), columns),
            latest: Versions::new(),
            rows: 0,
            changes: 0,
        }
    }

    /// Checks the versions that are new since the last call.
    pub fn catch_up(&mut self) {
        while let Some(counts) = self.replay.advance() {
            let place = format!("version {} of {}", self.replay.next - 1, self.name);
            let files = match self.name {
                "log.log_csv" => lines_without_gaps(&counts),
                "ordered.d" => each_key_once(&counts),
                "marked.marked_csv" => whole_files(&as_one_file(&counts)),
                _ => whole_files(&counts),
            };
            let files =
                files.unwrap_or_else(|| panic!("{place} has a mixed file or a row twice: {counts:?}"));
            for (file, before) in &self.latest {
                let now = files.get(file);
                assert!(now >= Some(before), "in {place}, {file} went back from {before} to {now:?}");
            }
            self.changes += files.iter().filter(|&(file, now)| self.latest.get(file) != Some(now)).count();
            (self.latest, self.rows) = (files, counts.values().sum());
        }
    }

    /// Real readers start from a checkpoint, which the replay never reads.
    pub fn assert_that_readers_agree(&self) {
        let rows = self.replay.table.select_at(Some(self.replay.next - 1), "count(*)", "");
        assert_eq!(rows, [[self.rows.to_string()]], "{}", self.name);
    }
}

fn whole_files(counts: &Counts) -> Option<Versions> {
    let mut files = Versions::new();
    let is_whole = counts.iter().all(|((file, values), &rows)| {
        rows == values[1].cast_unsigned() && files.insert(file.clone(), values[0].cast_unsigned()).is_none()
    });
    is_whole.then_some(files)
}

fn as_one_file(counts: &Counts) -> Counts {
    let mut joined = Counts::new();
    for ((_, values), rows) in counts {
        *joined.entry((MARKED.to_owned(), values.clone())).or_default() += rows;
    }
    joined
}

fn lines_without_gaps(counts: &Counts) -> Option<Versions> {
    let is_whole = (1..).zip(counts).all(|(line, ((_, values), &rows))| values[0] == line && rows == 1);
    let last = counts.keys().next_back().map(|(file, values)| (file.clone(), values[0].cast_unsigned()));
    is_whole.then(|| last.into_iter().collect())
}

/// A dataset's files give way to one another, so they have no versions to follow.
fn each_key_once(counts: &Counts) -> Option<Versions> {
    as_one_file(counts).values().all(|&rows| rows == 1).then(Versions::new)
}
