//! Decides which staged rows a keyed table takes, and which of its own it loses. It reads no other columns than the
//! key's, `order_by` and blobsluice's own.

use std::collections::{HashMap, HashSet};

use blobsluice_model::Result;
use blobsluice_model::table::Table;
use roaring::RoaringTreemap;

use super::census::{self, Arrival};
use super::join::{Fate, Judge, Staged};
use super::keyed::{Facts, Origin, Origins, Row, digest};
use crate::destinations::delta::data::Part;
use crate::destinations::delta::folder::Folder;
use crate::ledger::holdings::Gains;
use crate::sql::staging;

/// Marks the rows that go as removed, on both sides. `reread` are the files of `TableWrites::remove_misread_keys`.
pub async fn merge(
    folder: &Folder,
    table: &Table,
    staged: &mut [Part],
    stored: &mut [Part],
    reread: &[String],
) -> Result<Gains> {
    let mut rows = Staged::new(table, false);
    rows.add_files(folder, staged).await?;
    let mut merger = Merger {
        is_ordered: staging::is_ordered(table),
        suspects: suspects(folder, staged, stored, reread).await?,
        confirmed: HashSet::new(),
        staged_losers: vec![RoaringTreemap::new(); staged.len()],
        stored_losers: vec![RoaringTreemap::new(); stored.len()],
        gains: foldhash::HashMap::default(),
    };
    let origins = rows.join(folder, stored, &mut merger).await?;
    let losers = merger.staged_losers.into_iter().chain(merger.stored_losers);
    staged.iter_mut().chain(stored).zip(losers).for_each(|(part, losers)| part.removed |= losers);
    Ok(merger.gains.into_iter().map(|(origin, rows)| (origins.get(origin).clone(), rows)).collect())
}

/// For each origin that was read again from the same bytes, the time of its last load and its modification time.
type Suspects = HashMap<Origin, (i64, i64)>;

async fn suspects(folder: &Folder, staged: &[Part], stored: &[Part], reread: &[String]) -> Result<Suspects> {
    if reread.is_empty() {
        return Ok(Suspects::new());
    }
    let mut last_loads = Suspects::new();
    for arrival in census::count(folder, stored, Some(reread)).await?.into_keys() {
        let last = last_loads.entry((arrival.file, arrival.version)).or_insert((i64::MIN, 0));
        *last = (arrival.loaded_at, arrival.modified_at).max(*last);
    }
    let suspect = |Arrival { file, version, modified_at, .. }| {
        last_loads.remove_entry(&(file, version)).filter(|(_, last)| last.1 == modified_at)
    };
    Ok(census::count(folder, staged, Some(reread)).await?.into_keys().filter_map(suspect).collect())
}

struct Merger {
    is_ordered: bool,
    suspects: Suspects,
    /// The [`reading`] of each staged row, while there are suspects.
    confirmed: HashSet<u128>,
    staged_losers: Vec<RoaringTreemap>,
    stored_losers: Vec<RoaringTreemap>,
    /// By the origin's number.
    gains: foldhash::HashMap<u32, i64>,
}

impl Merger {
    fn is_misread(&self, stored: &Row<'_>, origins: &Origins) -> bool {
        let Facts { origin, loaded_at, modified_at, .. } = stored.facts;
        self.suspects.get(origins.get(origin)) == Some(&(loaded_at, modified_at))
            && !self.confirmed.contains(&reading(stored))
    }
}

/// A misread value of `order_by` could be greater than the true one, and would then never be replaced.
fn reading(row: &Row<'_>) -> u128 {
    digest(&[&row.facts.origin.to_le_bytes(), row.key, row.order].concat())
}

impl Judge for Merger {
    fn wants_all(&self) -> bool {
        !self.suspects.is_empty()
    }

    fn note(&mut self, staged: &Row<'_>, _: &Origins) {
        if self.wants_all() {
            self.confirmed.insert(reading(staged));
        }
    }

    fn stands(&mut self, stored: &Row<'_>, staged: Option<&Row<'_>>, origins: &Origins) -> bool {
        let is_replaced = staged.is_some_and(|staged| self.is_ordered || staged.supersedes(stored, origins));
        if !is_replaced && !self.is_misread(stored, origins) {
            return true;
        }
        let (part, position) = stored.facts.place;
        self.stored_losers[part as usize].insert(position);
        *self.gains.entry(stored.facts.origin).or_default() -= 1;
        false
    }

    fn conclude(&mut self, staged: &Facts, fate: Fate) {
        if staged.is_deleted || matches!(fate, Fate::Outranked | Fate::Met { stands: true }) {
            self.staged_losers[staged.place.0 as usize].insert(staged.place.1);
        } else {
            *self.gains.entry(staged.origin).or_default() += 1;
        }
    }

    fn forget_keys(&mut self) {
        self.confirmed.clear();
    }
}
