//! Groups the sampled files into tables, by their layouts and their headers. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use blobsluice_config::Format;
use blobsluice_decoder::read::Spellings;
use serde_json::{Value, json};

use super::layout::{Layout, Segment};

/// The keys that say how a file is read.
pub type Reading = BTreeMap<&'static str, Value>;

/// The start of one file.
pub struct Sampled {
    /// The path that a rule's `path` has to match.
    pub path: String,
    /// The path of the file, or of its archive.
    pub stored: String,
    /// Every file of its layout was sampled.
    pub is_all: bool,
    pub format: Format,
    pub reading: Reading,
    pub columns: BTreeMap<String, Spellings>,
}

/// Files of one layout, which one rule reads.
pub struct Family {
    pub layout: Layout,
    pub samples: Vec<Sampled>,
}

impl Family {
    fn header(&self) -> BTreeSet<&String> {
        self.samples.iter().flat_map(|sample| sample.columns.keys()).collect()
    }

    /// The keys that all its files call for, and the spellings that some prove. What one partner's files prove says
    /// nothing of another's, so this is decided for each family.
    pub fn reading(&self) -> Reading {
        let mut reading = self.samples[0].reading.clone();
        reading.retain(|key, value| self.samples.iter().all(|sample| sample.reading.get(key) == Some(value)));
        reading.extend(
            self.samples
                .iter()
                .find_map(|sample| sample.reading.get_key_value("sheets"))
                .map(|(key, value)| (*key, value.clone())),
        );
        let mut all = Spellings::default();
        self.samples
            .iter()
            .flat_map(|sample| sample.columns.values())
            .filter(|it| it.is_typed())
            .for_each(|it| all.merge(it));
        // Partitions may be partners too, and a file's own values are read by what they prove in any case.
        if !self.layout.folders.iter().any(|segment| matches!(segment, Segment::Partition(_)))
            || self.all_prove_alike()
        {
            reading.extend(all.date_order().map(|order| ("date_order", json!(order))));
            reading.extend(all.decimal_separator().map(|separator| ("decimal_separator", json!(separator))));
        }
        reading
    }

    fn all_prove_alike(&self) -> bool {
        let proof = |sample: &Sampled| {
            let mut all = Spellings::default();
            sample.columns.values().filter(|it| it.is_typed()).for_each(|it| all.merge(it));
            (all.date_order(), all.decimal_separator())
        };
        self.samples.iter().all(|sample| proof(sample) == proof(&self.samples[0]))
    }
}

/// Families with like headers, whose folders differ in one name at most.
pub struct Table {
    pub folders: Vec<Segment>,
    pub families: Vec<Family>,
}

impl Table {
    /// The folders that it would have with the family, if that belongs to it.
    fn joined(&self, family: &Family) -> Option<Vec<Segment>> {
        let (own, other) = (&self.families[0].layout.folders, &family.layout.folders);
        if own.len() != other.len() {
            return None;
        }
        let mut folders = self.folders.clone();
        for (at, pair) in own.iter().zip(other).enumerate().filter(|(_, (own, other))| own != other) {
            matches!(pair, (Segment::Name(_), Segment::Name(_))).then_some(())?;
            folders[at] = Segment::Captured;
        }
        let captured = folders.iter().filter(|segment| **segment == Segment::Captured).count();
        let least = if own == other { 0.6 } else { 0.8 };
        let has_sheets =
            |family: &Family| family.samples.iter().any(|sample| sample.reading.contains_key("sheets"));
        let is_alike = |known: &Family| {
            likeness(&known.header(), &family.header()) >= least && has_sheets(known) == has_sheets(family)
        };
        (captured <= 1 && self.families.iter().take(20).any(is_alike)).then_some(folders)
    }

    /// Each column's spellings, over all the samples.
    pub fn columns(&self) -> BTreeMap<&String, Spellings> {
        let mut columns: BTreeMap<_, Spellings> = BTreeMap::new();
        for (name, spellings) in self.families.iter().flat_map(|it| &it.samples).flat_map(|it| &it.columns) {
            columns.entry(name).or_default().merge(spellings);
        }
        columns
    }
}

/// The share of all their columns that both have.
fn likeness(one: &BTreeSet<&String>, other: &BTreeSet<&String>) -> f64 {
    one.intersection(other).count() as f64 / one.union(other).count().max(1) as f64
}

pub fn group(samples: Vec<Sampled>) -> Vec<Table> {
    let mut tables: Vec<Table> = Vec::new();
    for family in families(samples) {
        match tables.iter_mut().find_map(|table| Some((table.joined(&family)?, table))) {
            Some((folders, table)) => {
                table.folders = folders;
                table.families.push(family);
            }
            None => tables.push(Table { folders: family.layout.folders.clone(), families: vec![family] }),
        }
    }
    tables
}

/// A few files that are named alike and have nothing else in common, as `file1.csv` and `file2.csv` may, are parted.
fn families(samples: Vec<Sampled>) -> Vec<Family> {
    let by_layout = |samples: Vec<Sampled>, layout_of: fn(&str) -> Layout| {
        let mut grouped: BTreeMap<_, Vec<_>> = BTreeMap::new();
        samples
            .into_iter()
            .for_each(|sample| grouped.entry(layout_of(&sample.path)).or_default().push(sample));
        Vec::from_iter(grouped.into_iter().map(|(layout, samples)| Family { layout, samples }))
    };
    let part = |family: Family| {
        let first = family.samples[0].columns.keys().collect();
        let is_unlike = |sample: &Sampled| {
            likeness(&first, &sample.columns.keys().collect()) < 0.34
                || sample.reading.get("encoding") != family.samples[0].reading.get("encoding")
        };
        let is_mixed =
            family.samples.iter().all(|sample| sample.is_all) && family.samples.iter().any(is_unlike);
        if is_mixed { by_layout(family.samples, Layout::exact) } else { vec![family] }
    };
    by_layout(samples, Layout::of).into_iter().flat_map(part).collect()
}
