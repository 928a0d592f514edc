//! What the start of a file shows of its columns, for `init`.

use std::collections::BTreeMap;

use blobsluice_model::Result;
use blobsluice_model::batch::{self, Batch, ColumnView};
use blobsluice_model::report::Preview;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;

use super::preview::preview_with;
use crate::file::File;
use crate::typing::Spellings;

/// The start of a file, a member or a sheet.
pub struct Sample {
    pub preview: Preview,
    /// The line of a header that has titles above it.
    pub titled_header: Option<u64>,
    /// For each of the preview's columns.
    pub spellings: Vec<Spellings>,
}

/// Under `infer_types: false`, it sees every value as its file spells it.
pub fn sample(file: File<'_>) -> Result<Vec<Sample>> {
    let mut by_member: BTreeMap<String, Vec<Spellings>> = BTreeMap::new();
    let previews = preview_with(file, &[], &mut |batch, table| {
        add(by_member.entry(batch.member.clone()).or_default(), batch, table)
    })?;
    let samples = previews.into_iter().map(|(member, titled_header, preview)| {
        let mut spellings = by_member.remove(&member).unwrap_or_default();
        spellings.resize_with(preview.columns.len(), Spellings::default);
        Sample { preview, titled_header, spellings }
    });
    Ok(samples.collect())
}

fn add(spellings: &mut Vec<Spellings>, batch: &Batch, table: &Table) -> Result<()> {
    spellings.resize_with(table.columns.len(), Spellings::default);
    let rows = batch::row_count(batch);
    for column in &batch.columns {
        let position = column.position as usize;
        let kind = table.columns[position].kind;
        let view = ColumnView::new(column, kind, rows)?;
        if matches!(kind, ColumnType::Text | ColumnType::Untyped) {
            let filled = (0..rows).filter(|row| !view.is_null(*row));
            spellings[position].add_texts(filled.filter_map(|row| str::from_utf8(view.bytes(row)).ok()));
        } else {
            spellings[position].add_typed(kind, view.count_filled(rows) as u64);
        }
    }
    Ok(())
}
