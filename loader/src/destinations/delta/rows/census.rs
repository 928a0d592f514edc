//! Finds and counts rows by the file that they came from.

use std::collections::{BTreeMap, HashMap};

use blobsluice_model::Result;
use blobsluice_model::file::MEMBER_SEPARATOR;
use blobsluice_model::load::Tally;
use blobsluice_model::types::ColumnType;
use roaring::RoaringTreemap;

use crate::destinations::delta::data::{Part, Scan, Stats, sortable};
use crate::destinations::delta::folder::Folder;
use crate::sql::{Cell, past_all_under};
use crate::transactional::{FileRows, TallyPage};

/// Rows that one load wrote for one version of a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrival {
    pub file: String,
    pub version: String,
    pub modified_at: i64,
    pub loaded_at: i64,
}

/// How many rows each arrival has.
pub type Census = BTreeMap<Arrival, u64>;

/// Counts the rows of these values of `__file`, or of all.
pub async fn count(folder: &Folder, parts: &[Part], files: Option<&[String]>) -> Result<Census> {
    let whole = |file: &String| FileRows { file: file.clone(), with_members: false, row_version: None };
    let selections: Option<Vec<_>> = files.map(|files| files.iter().map(whole).collect());
    let selector = selections.as_deref().map(Selector::new);
    let mut census = Census::new();
    for part in parts.iter().filter(|part| selector.as_ref().is_none_or(|it| it.may_match(part))) {
        each_run(folder, part, |arrival, positions| {
            if selector.as_ref().is_none_or(|it| it.matches(&arrival.file, &arrival.version)) {
                *census.entry(arrival).or_default() += positions.len() as u64;
            }
        })
        .await?;
    }
    Ok(census)
}

/// Counts the rows of the first `limit` values of `__file` from `start` on.
pub async fn page(folder: &Folder, parts: &[Part], start: &str, limit: usize) -> Result<TallyPage> {
    let mut parts: Vec<_> = parts.iter().map(|part| (file_bounds(part), part)).collect();
    parts.sort_by(|a, b| a.0.cmp(&b.0));
    // It keeps one more than a page, which is where the next starts.
    let mut files: BTreeMap<String, Census> = BTreeMap::new();
    for ((low, high), part) in parts {
        let last = files.keys().next_back().filter(|_| files.len() > limit);
        if high < spelled(start) || last.is_some_and(|last| low > spelled(last)) {
            continue;
        }
        each_run(folder, part, |arrival, positions| {
            if arrival.file.as_str() >= start {
                *files.entry(arrival.file.clone()).or_default().entry(arrival).or_default() +=
                    positions.len() as u64;
            }
            if files.len() > limit + 1 {
                files.pop_last();
            }
        })
        .await?;
    }
    let next = if files.len() > limit { files.pop_last().map(|(file, _)| file) } else { None };
    Ok(TallyPage { tallies: files.into_values().flat_map(tallies).collect(), next })
}

pub fn tallies(census: Census) -> Vec<Tally> {
    let mut tallies: Vec<Tally> = Vec::new();
    for (arrival, rows) in census {
        match tallies.last_mut() {
            Some(last) if last.file == arrival.file && last.row_version == arrival.version => {
                last.rows += rows
            }
            _ => tallies.push(Tally { file: arrival.file, row_version: arrival.version, rows }),
        }
    }
    tallies
}

/// Whether some row's `__file` does not start with `prefix`.
pub async fn has_rows_outside(folder: &Folder, parts: &[Part], prefix: &str) -> Result<bool> {
    let mut is_found = false;
    for part in parts {
        let (low, high) = file_bounds(part);
        if !is_found && (low < spelled(prefix) || high > spelled(&past_all_under(prefix))) {
            each_run(folder, part, |arrival, _| is_found |= !arrival.file.starts_with(prefix)).await?;
        }
    }
    Ok(is_found)
}

/// Marks the selected rows as removed.
pub async fn remove(folder: &Folder, parts: &mut [Part], selections: &[FileRows]) -> Result<()> {
    let selector = Selector::new(selections);
    for part in parts.iter_mut().filter(|part| selector.may_match(part)) {
        let stats = Stats::of(&part.file);
        let is_all =
            stats.only_file().is_some_and(|file| selector.of(file).any(|it| it.row_version.is_none()));
        let mut removed = part.removed.clone();
        match stats.num_records {
            Some(rows) if is_all && part.file.deletion_vector.is_none() => {
                removed.insert_range(0..rows);
            }
            _ => removed |= selector.positions(folder, part).await?,
        }
        part.removed = removed;
    }
    Ok(())
}

/// Has the selected rows rewritten with this value of `__deleted_at`.
pub async fn mark(
    folder: &Folder,
    parts: &mut [Part],
    selections: &[FileRows],
    deleted_at: Option<i64>,
) -> Result<()> {
    let selector = Selector::new(selections);
    for part in parts.iter_mut().filter(|part| selector.may_match(part)) {
        let marked = selector.positions(folder, part).await?;
        if !marked.is_empty() {
            part.marks.push((marked, deleted_at));
            part.needs_rewrite = true;
        }
    }
    Ok(())
}

/// Visits neighbouring rows of one arrival at a time, with their positions.
async fn each_run(folder: &Folder, part: &Part, mut visit: impl FnMut(Arrival, &[u64])) -> Result<()> {
    const COLUMNS: [&str; 4] = ["__file", "__version", "__modified_at", "__loaded_at"];
    let mut scan = Scan::open(folder, part, &COLUMNS).await?;
    while let Some(rows) = scan.next().await? {
        let [file, version, modified_at, loaded_at] = COLUMNS.map(|name| rows.values(name));
        let (file, version, modified_at, loaded_at) = (file?, version?, modified_at?, loaded_at?);
        let facts =
            |row| (file.bytes(row), version.bytes(row), modified_at.number(row), loaded_at.number(row));
        let (mut start, count) = (0, rows.positions.len());
        while start < count {
            let first = facts(start);
            let end = (start + 1..count).find(|row| facts(*row) != first).unwrap_or(count);
            let [file, version] = [first.0, first.1].map(|text| String::from_utf8_lossy(text).into_owned());
            visit(
                Arrival { file, version, modified_at: first.2, loaded_at: first.3 },
                &rows.positions[start..end],
            );
            start = end;
        }
    }
    Ok(())
}

pub fn file_bounds(part: &Part) -> (Vec<u8>, Vec<u8>) {
    Stats::of(&part.file).bounds("__file", ColumnType::Text)
}

fn spelled(file: &str) -> Vec<u8> {
    sortable::of(ColumnType::Text, Cell::Bytes(file.as_bytes()))
}

struct Selector<'a> {
    by_file: HashMap<&'a str, Vec<&'a FileRows>>,
    /// The least and the greatest `__file` of each selection.
    spans: Vec<(Vec<u8>, Vec<u8>)>,
}

impl<'a> Selector<'a> {
    fn new(selections: &'a [FileRows]) -> Self {
        let mut selector = Self { by_file: HashMap::new(), spans: Vec::new() };
        for selection in selections {
            let file = &selection.file;
            let members =
                selection.with_members.then(|| past_all_under(&format!("{file}{MEMBER_SEPARATOR}")));
            selector.spans.push((spelled(file), spelled(members.as_ref().unwrap_or(file))));
            selector.by_file.entry(file).or_default().push(selection);
        }
        selector
    }

    fn may_match(&self, part: &Part) -> bool {
        let (low, high) = file_bounds(part);
        self.spans.iter().any(|(first, last)| *first <= high && *last >= low)
    }

    async fn positions(&self, folder: &Folder, part: &Part) -> Result<RoaringTreemap> {
        let mut selected = RoaringTreemap::new();
        each_run(folder, part, |arrival, positions| {
            if self.matches(&arrival.file, &arrival.version) {
                selected.extend(positions.iter().copied());
            }
        })
        .await?;
        Ok(selected)
    }

    fn matches(&self, file: &str, version: &str) -> bool {
        self.of(file).any(|selection| selection.row_version.as_ref().is_none_or(|it| it == version))
    }

    /// The selections that name this file, or an archive that it is a member of.
    fn of(&self, file: &str) -> impl Iterator<Item = &'a FileRows> {
        let named = |file: &str| self.by_file.get(file).into_iter().flatten().copied();
        let archives = file.match_indices(MEMBER_SEPARATOR).flat_map(move |(at, _)| named(&file[..at]));
        named(file).chain(archives.filter(|selection| selection.with_members))
    }
}
