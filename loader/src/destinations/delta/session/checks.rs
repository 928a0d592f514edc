//! Asks about a table's rows.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use blobsluice_model::decimal::in_float_column;
use blobsluice_model::load::Tally;
use blobsluice_model::table::{Column, Table};
use blobsluice_model::{Class, Fault};

use super::open::DeltaSession;
use crate::destinations::delta::data::{Part, Scan, added_columns, convert};
use crate::destinations::delta::draft::parts_of;
use crate::destinations::delta::folder::Folder;
use crate::destinations::delta::outbox;
use crate::destinations::delta::rows::census::{self, Census};
use crate::destinations::delta::rows::compare;
use crate::destinations::delta::state::View;
use crate::destinations::delta::table::RACES;
use crate::error::Result;
use crate::ledger::holdings;
use crate::transactional::{Miscount, TableChecks, TallyPage};

/// The most values of `__file` on a page of tallies.
const PAGE_FILES: usize = 10_000;

#[async_trait]
impl TableChecks for DeltaSession {
    async fn tally(&mut self, table: &Table) -> Result<Vec<Tally>> {
        self.census(table, None).await.map(census::tallies)
    }

    async fn tally_of(&mut self, table: &Table, files: &[String]) -> Result<Vec<Tally>> {
        self.census(table, Some(files)).await.map(census::tallies)
    }

    async fn tally_page(&mut self, table: &Table, start: &str) -> Result<TallyPage> {
        if table.is_keyed() {
            return self.ledger.tally_page(table, start).await;
        }
        self.with_parts(table, |folder, parts| async move {
            census::page(&folder, &parts, start, PAGE_FILES).await
        })
        .await
    }

    async fn row_count(&mut self, table: &Table) -> Result<u64> {
        self.with_parts(table, |folder, parts| async move {
            match parts.iter().map(Part::live_rows).sum() {
                Some(rows) => Ok(rows),
                None => Ok(census::count(&folder, &parts, None).await?.values().sum()),
            }
        })
        .await
    }

    async fn miscounted_holdings(
        &mut self,
        table: &Table,
        is_lost: bool,
        limit: usize,
    ) -> Result<(Vec<Miscount>, u64)> {
        let (expected, found) = if is_lost {
            (holdings::of_table(&mut self.ledger, &table.key.id()).await?, Vec::new())
        } else {
            self.holdings_and_tally(table).await?
        };
        let mut counts: BTreeMap<_, (u64, u64)> = BTreeMap::new();
        found.into_iter().for_each(|it| counts.entry((it.file, it.row_version)).or_default().0 = it.rows);
        expected.into_iter().for_each(|it| counts.entry((it.file, it.row_version)).or_default().1 = it.rows);
        counts.retain(|_, (found, expected)| found != expected);
        let total = counts.len() as u64;
        let miscounts =
            counts.into_iter().map(|((file, _), (found, expected))| Miscount { file, found, expected });
        Ok((miscounts.take(limit).collect(), total))
    }

    async fn has_rows_outside(&mut self, table: &Table, prefix: &str) -> Result<bool> {
        self.with_parts(table, |folder, parts| async move {
            match census::has_rows_outside(&folder, &parts, prefix).await {
                // A rebuild must be able to mend a table that has lost a data file.
                Err(fault) if fault.class == Class::Moved => Ok(true),
                result => result,
            }
        })
        .await
    }

    async fn mismatches(&mut self, table: &Table) -> Result<Vec<Tally>> {
        let (_, staged) =
            &self.compared.remove(&table.name).ok_or_else(|| Fault::bug("nothing is staged"))?;
        let compare = |folder, view: View| async move {
            let parts = view.snapshot.as_deref().map(parts_of).unwrap_or_default();
            // No lock keeps the columns as they are.
            if !view.table.columns.starts_with(&table.columns) {
                return Ok(None);
            }
            compare::mismatches(&folder, table, staged, &parts).await.map(Some)
        };
        Ok(self.with_view(table, compare).await?.ok_or_else(|| Fault::moved("a table has changed"))?)
    }

    async fn has_unstaged_versions(&mut self, table: &Table) -> Result<bool> {
        let census = self.census(table, None).await?;
        let staged = &self.edit(table)?.staged_versions;
        // Two versions of a file can have one modification time, but not one time of loading.
        let mut loads = HashMap::new();
        Ok(census.into_keys().any(|arrival| {
            *loads.entry(arrival.file.clone()).or_insert(arrival.loaded_at) != arrival.loaded_at
                || !staged.contains(&(arrival.file, arrival.modified_at))
        }))
    }

    async fn is_beyond_float(&mut self, table: &Table, position: usize) -> Result<bool> {
        let column = &table.columns[position];
        self.with_parts(table, |folder, parts| async move { is_beyond_float(&folder, &parts, column).await })
            .await
    }

    /// No rewrite or merge would keep a user's column, so a lake has none that a rebuild could keep.
    async fn filled_user_columns(&mut self, table: &Table) -> Result<Vec<String>> {
        let view = self.view(table).await?;
        let schema = view.snapshot.as_ref().map_or("", |snapshot| &snapshot.metadata.schema_string);
        let added = added_columns(&view.table, schema);
        if added.is_empty() {
            return Ok(added);
        }
        let cause =
            format!("rebuilding {} would drop columns that no file has: {}", table.name, added.join(", "));
        Err(Fault::needs_person(cause, "copy their values elsewhere, and add `--force`").into())
    }
}

impl DeltaSession {
    async fn census(&mut self, table: &Table, files: Option<&[String]>) -> Result<Census> {
        self.with_parts(table, |folder, parts| async move { census::count(&folder, &parts, files).await })
            .await
    }

    /// Both as they were after one and the same change.
    async fn holdings_and_tally(&mut self, table: &Table) -> Result<(Vec<Tally>, Vec<Tally>)> {
        let (marker, mut retries) = (self.marker(table).await?, RACES.start());
        loop {
            let before = outbox::backlog(&mut self.ledger, &marker, u64::MAX).await?.last;
            let held = holdings::of_table(&mut self.ledger, &table.key.id()).await?;
            let count = |folder, view: View| async move {
                let parts = view.snapshot.as_deref().map(parts_of).unwrap_or_default();
                if view.last != before {
                    return Ok(None);
                }
                census::count(&folder, &parts, None).await.map(Some)
            };
            if let Some(census) = self.with_view(table, count).await? {
                return Ok((held, census::tallies(census)));
            }
            if !retries.pause().await {
                let cause = format!("table {} keeps changing", table.name);
                return Err(Fault::moved(cause)
                    .with_remedy("pause the pipeline while it is verified")
                    .into());
            }
        }
    }
}

async fn is_beyond_float(folder: &Folder, parts: &[Part], column: &Column) -> Result<bool, Fault> {
    let mut scratch = Vec::new();
    for part in parts {
        let mut scan = Scan::open(folder, part, &[&column.name, "__line"]).await?;
        while let Some(rows) = scan.next().await? {
            let values = rows.values(&column.name)?;
            let is_beyond = |row| {
                let text = convert::spelled(column.kind, values.cell(row), &mut scratch);
                text.is_some_and(|text| in_float_column(text).is_none())
            };
            if (0..rows.positions.len()).any(is_beyond) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
