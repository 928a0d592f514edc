//! What paths have in common once their dates, numbers and partitions are taken for wildcards. It does no I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use blobsluice_config::FileName;

/// Of each layout, so many of the first names and of the last are kept.
const KEPT_NAMES: usize = 10;
/// Files of further layouts are only counted.
const MAX_LAYOUTS: usize = 10_000;
pub const MARKER: &str = "_SUCCESS";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Name(String),
    /// `key=value`, by its key.
    Partition(String),
    /// A date or a number.
    Varying,
    /// It tells apart the folders that share a table.
    Captured,
}

impl Segment {
    fn of(name: &str) -> Self {
        let is_of_date = |it: char| it.is_ascii_digit() || "-_.:T ".contains(it);
        match name.split_once('=') {
            Some((key, _)) if !key.is_empty() => Self::Partition(key.to_owned()),
            _ if name.starts_with(|it: char| it.is_ascii_digit()) && name.chars().all(is_of_date) => {
                Self::Varying
            }
            _ => Self::Name(name.to_owned()),
        }
    }

    pub fn glob(&self) -> String {
        match self {
            Self::Name(name) => escaped(name),
            Self::Partition(key) => format!("{}=*", escaped(key)),
            Self::Varying => "*".to_owned(),
            Self::Captured => "{folder}".to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Layout {
    pub folders: Vec<Segment>,
    /// A glob for the name without its extension.
    pub stem: String,
    pub extension: String,
}

impl Layout {
    /// `path` starts below the folder that `--from` names.
    pub fn of(path: &str) -> Self {
        Self { stem: with_wildcards(FileName::parse(path, true).stem), ..Self::exact(path) }
    }

    /// It matches only files of this very name.
    pub fn exact(path: &str) -> Self {
        let file = FileName::parse(path, true);
        Self {
            folders: file.folder.split_terminator('/').map(Segment::of).collect(),
            stem: escaped(file.stem),
            extension: file.extension.unwrap_or_default(),
        }
    }

    /// For the path below its first `skipped` folders.
    pub fn glob(&self, skipped: usize) -> String {
        format!("{}{}.{}", folders_glob(&self.folders[skipped..]), self.stem, escaped(&self.extension))
    }
}

pub fn folders_glob(folders: &[Segment]) -> String {
    folders.iter().map(|segment| segment.glob() + "/").collect()
}

pub fn escaped(text: &str) -> String {
    text.chars().flat_map(|it| r"\*?[]{},".contains(it).then_some('\\').into_iter().chain([it])).collect()
}

/// `orders_2026-10-01` gives `orders_*`.
fn with_wildcards(stem: &str) -> String {
    let (mut glob, mut separators) = (String::new(), String::new());
    let letters: Vec<char> = stem.chars().collect();
    for part in letters.chunk_by(|a, b| a.is_alphanumeric() == b.is_alphanumeric()) {
        let text = String::from_iter(part);
        let Some(digit) = text.find(|it: char| it.is_ascii_digit()) else {
            // Some parts of a UUID happen to have no digit.
            let goes_on =
                glob.ends_with('*') && text.len() == 4 && text.chars().all(|it| it.is_ascii_hexdigit());
            if part[0].is_alphanumeric() && !goes_on {
                glob += &escaped(&(std::mem::take(&mut separators) + &text));
            } else {
                separators += &text;
            }
            continue;
        };
        let word = Some(&text[..digit])
            .filter(|word| word.len() > 1 && !word.chars().all(|it| it.is_ascii_hexdigit()));
        let separators = std::mem::take(&mut separators);
        if word.is_some() || !glob.ends_with('*') {
            glob += &(escaped(&(separators + word.unwrap_or_default())) + "*");
        }
    }
    if glob.ends_with('*') { glob } else { glob + &escaped(&separators) }
}

#[derive(Default)]
pub struct Listing {
    pub layouts: BTreeMap<Layout, Files>,
    /// The folders that have Spark's marker.
    pub marked: BTreeSet<Vec<Segment>>,
    /// The files beyond [`MAX_LAYOUTS`].
    pub uncounted: u64,
}

#[derive(Default)]
pub struct Files {
    pub count: u64,
    first: Vec<String>,
    last: VecDeque<String>,
}

impl Files {
    /// The first and the last paths by turns, so that any few of them span the layout's history.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        let mut all: VecDeque<_> = self.first.iter().chain(&self.last).collect();
        (0..all.len()).filter_map(move |turn| if turn % 2 == 0 { all.pop_front() } else { all.pop_back() })
    }
}

impl Listing {
    pub fn add(&mut self, path: &str) {
        let (layout, name) = (Layout::of(path), FileName::parse(path, false).name);
        if name == MARKER && self.marked.len() < MAX_LAYOUTS {
            self.marked.insert(layout.folders);
        } else if name.starts_with('.') || (name.starts_with('_') && layout.extension.is_empty()) {
            // Checksums and other markers.
        } else if self.layouts.len() < MAX_LAYOUTS || self.layouts.contains_key(&layout) {
            let files = self.layouts.entry(layout).or_default();
            files.count += 1;
            if files.first.len() < KEPT_NAMES {
                return files.first.push(path.to_owned());
            }
            files.last.push_back(path.to_owned());
            files.last.drain(..files.last.len().saturating_sub(KEPT_NAMES));
        } else {
            self.uncounted += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_numbers_and_partitions_become_wildcards() {
        for (path, glob) in [
            ("in/p=a/2026/10/orders_2026-10-01T06.CSV.gz", "in/p=*/*/*/orders_*.csv"),
            ("part-00000-9f8e7d6c-abcd-4e21-b000-1a2b3c4d5e6f-c000.snappy.parquet", "part-*.snappy.parquet"),
            ("20261001_returns.csv", "*_returns.csv"),
            ("Q1 [final]/sales2026.xlsx", r"Q1 \[final\]/sales*.xlsx"),
        ] {
            assert_eq!(Layout::of(path).glob(0), glob);
        }
    }
}
