//! Joins small data files.
//!
//! Only files with like numbers of rows are joined, so a row is rewritten at most once each time its file grows eightfold.

use std::collections::BTreeMap;

use blobsluice_model::{Class, Result};

use super::data::Part;
use super::draft::parts_of;
use super::folder::{DATA, Scrap};
use super::log::actions::Action;
use super::log::{self, Snapshot};
use super::rewrite::{SMALL_BYTES, rewrite};
use super::rows::census::file_bounds;
use super::state::View;
use super::table::{DeltaTable, RACES};

/// So many files of one tier are joined.
const FAN_IN: u64 = 8;
/// Files of this size cost a reader little, and cost much to rewrite, so more of them are let stand.
const MIDDLING_BYTES: u64 = 256 << 10;
const MIDDLING_FAN_IN: u64 = 64;
const MOST_FILES: usize = 512;

pub fn is_due(view: &View) -> bool {
    view.snapshot.as_deref().is_some_and(|snapshot| pick(parts_of(snapshot)).is_some())
}

/// `view` is of an intact table.
pub async fn compact(table: &DeltaTable, view: &View) -> Result<()> {
    let Some(seen) = &view.snapshot else { return Ok(()) };
    // Another loader may just have done the work.
    while let Some(snapshot) = table.snapshot().await?
        && (&snapshot.metadata, &snapshot.protocol) == (&seen.metadata, &seen.protocol)
        && let Some(parts) = pick(parts_of(&snapshot))
    {
        match replace(table, view, &snapshot, &parts).await {
            Ok(true) => {}
            Ok(false) => break,
            // Another writer has replaced and deleted one of the files.
            Err(fault) if fault.class == Class::Moved => break,
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}

/// The files of the lowest tier that has enough.
fn pick(parts: Vec<Part>) -> Option<Vec<Part>> {
    let mut tiers: BTreeMap<u32, Vec<Part>> = BTreeMap::new();
    for part in parts.into_iter().filter(|part| part.file.size < SMALL_BYTES) {
        tiers.entry(part.live_rows().unwrap_or(0).max(1).ilog(FAN_IN)).or_default().push(part);
    }
    let weight = |part: &Part| if part.file.size < MIDDLING_BYTES { MIDDLING_FAN_IN / FAN_IN } else { 1 };
    let mut picked =
        tiers.into_values().find(|tier| tier.iter().map(weight).sum::<u64>() >= MIDDLING_FAN_IN)?;
    picked.sort_by_cached_key(file_bounds);
    picked.truncate(MOST_FILES);
    Some(picked)
}

/// Loads go on while the rows are copied. Returns `false` if one of them has changed these files.
async fn replace(table: &DeltaTable, view: &View, base: &Snapshot, parts: &[Part]) -> Result<bool> {
    let folder = &table.folder;
    folder.lake.require_put_if_absent(&folder.path(DATA)).await?;
    let mut scrap = Scrap::new(folder);
    let files = rewrite(folder, parts, &view.shape, &view.shape, &mut scrap).await?;
    let mut known = table.log.lock().await;
    let mut races = RACES.start();
    loop {
        log::refresh(folder, &mut known).await?;
        let is_untouched = known.as_ref().is_some_and(|now| {
            let is_live =
                |part: &Part| now.files.get(&part.file.path).is_some_and(|file| file.is_same(&part.file));
            now.metadata == base.metadata && now.protocol == base.protocol && parts.iter().all(is_live)
        });
        if !is_untouched {
            scrap.delete().await;
            return Ok(false);
        }
        let mut actions = vec![Action::commit_info("OPTIMIZE")];
        actions.extend(parts.iter().map(|part| Action::remove(&part.file, false)));
        actions.extend(files.iter().map(|file| Action::add(file, false)));
        let written = scrap.release()?;
        if table.commit(&mut known, actions).await? {
            return Ok(true);
        }
        scrap.extend(written);
        if !races.pause().await {
            return Err(table.contended());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::destinations::delta::log::actions::Add;

    #[test]
    fn a_row_is_rewritten_once_for_each_eightfold_growth() {
        let part = |number: u64, rows: u64| {
            let stats = Some(format!(r#"{{"numRecords":{rows}}}"#));
            Part::new(Arc::new(Add { path: number.to_string(), stats, ..Add::default() }))
        };
        let (mut parts, mut rewritten) = (Vec::new(), 0);
        for number in 0..512 {
            parts.push(part(number, 1));
            while let Some(picked) = pick(parts.clone()) {
                let rows = picked.iter().filter_map(Part::live_rows).sum();
                parts.retain(|part| picked.iter().all(|it| it.file.path != part.file.path));
                parts.push(part(number, rows));
                rewritten += rows;
            }
            assert!(parts.len() <= 21);
        }
        assert_eq!((parts.len(), rewritten), (1, 3 * 512));
    }
}
