//! Counts the staged rows that a table does not hold as a load would have left them.

use std::collections::BTreeMap;

use blobsluice_model::Result;
use blobsluice_model::load::Tally;
use blobsluice_model::table::Table;

use super::join::{Fate, Judge, Staged};
use super::keyed::{Facts, Origins, Row};
use crate::destinations::delta::data::Part;
use crate::destinations::delta::folder::Folder;
use crate::sql::staging;

pub async fn mismatches(
    folder: &Folder,
    table: &Table,
    staged: &Staged,
    stored: &[Part],
) -> Result<Vec<Tally>> {
    let mut comparer = Comparer {
        may_be_later: table.is_keyed() && !staging::is_ordered(table),
        by_origin: BTreeMap::new(),
    };
    let origins = staged.join(folder, stored, &mut comparer).await?;
    let tally = |(origin, rows)| {
        let (file, row_version) = origins.get(origin).clone();
        Tally { file, row_version, rows }
    };
    Ok(comparer.by_origin.into_iter().map(tally).collect())
}

struct Comparer {
    /// A stored row may rightly come from a later file that has since been replaced or deleted.
    may_be_later: bool,
    by_origin: BTreeMap<u32, u64>,
}

impl Judge for Comparer {
    fn stands(&mut self, stored: &Row<'_>, staged: Option<&Row<'_>>, origins: &Origins) -> bool {
        staged.is_none_or(|staged| {
            staged.facts.digest == stored.facts.digest
                || (self.may_be_later && !staged.supersedes(stored, origins))
        })
    }

    fn conclude(&mut self, staged: &Facts, fate: Fate) {
        let is_mismatch = match fate {
            Fate::Outranked => false,
            Fate::New => !staged.is_deleted,
            Fate::Met { stands } => staged.is_deleted || !stands,
        };
        if is_mismatch {
            *self.by_origin.entry(staged.origin).or_default() += 1;
        }
    }
}
