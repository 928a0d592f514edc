//! What a load would make of the start of a file, for `check`.

use std::collections::BTreeSet;

use blobsluice_model::Result;
use blobsluice_model::batch::{self, Batch, ColumnView};
use blobsluice_model::file::member_path;
use blobsluice_model::load::LoadPart;
use blobsluice_model::report::Preview;
use blobsluice_model::table::{Needs, Table, TableKey};
use blobsluice_model::types::ColumnType;

use super::decode::build;
use super::members::{Extent, each_member};
use super::survey::survey;
use crate::file::File;
use crate::halt::Halt;
use crate::sink::Output;
use crate::typing::shown;

const SHOWN_ROWS: usize = 5;
const SHOWN_BYTES: usize = 200;

/// Shows how the first rows of the file, or of an archive's first members, would load into new tables.
pub fn preview(file: File<'_>) -> Result<Vec<Preview>> {
    preview_into(file, &[])
}

/// Like [`preview`], into those of the `existing` tables that could take the file.
pub fn preview_into(file: File<'_>, existing: &[Table]) -> Result<Vec<Preview>> {
    Ok(preview_with(file, existing, &mut |_, _| Ok(()))?.into_iter().map(|(.., preview)| preview).collect())
}

/// Also shows `observe` every batch. Each preview comes with its member's name, and with the line of its header if
/// titles stand above that.
pub(super) fn preview_with(
    file: File<'_>,
    existing: &[Table],
    observe: &mut dyn FnMut(&Batch, &Table) -> Result<()>,
) -> Result<Vec<(String, Option<u64>, Preview)>> {
    let survey = survey(file, existing, Extent::Head)?;
    let mut previews = Vec::new();
    let walked = each_member(file, Extent::Head, &mut |member| {
        let (name, target) = (member.name.clone(), member.target.clone());
        let is_fed = |key: &TableKey| {
            *key == target.table || (!key.dataset.is_empty() && key.dataset == target.table.dataset)
        };
        let needs: Vec<_> = survey.needs.iter().filter(|needs| is_fed(&needs.key)).collect();
        let tables = needs.iter().map(|needs| fitted(needs, existing)).collect::<Result<Vec<_>>>()?;
        let table = tables
            .first()
            .cloned()
            .unwrap_or_else(|| Table::new(target.table.clone(), target.layout.clone()));
        let needs = needs.first().map(|&needs| needs.clone()).unwrap_or_default();
        let (mut rows, mut rejects, mut deletes) = (Vec::new(), Vec::new(), 0);
        let mut emit = |part| {
            if let LoadPart::Rows(batch) = &part {
                observe(batch, &tables[batch.table as usize])?;
            }
            match part {
                LoadPart::Rows(batch) => {
                    let deleting = deleting_rows(&batch)?;
                    deletes += deleting.len() as u64;
                    if rows.len() < SHOWN_ROWS {
                        let first =
                            first_rows(&batch, &table, SHOWN_ROWS + deleting.len())?.into_iter().enumerate();
                        rows.extend(
                            first.filter(|(row, _)| !deleting.contains(row)).map(|(_, values)| values),
                        );
                    }
                }
                LoadPart::Rejects(more) if rejects.len() < SHOWN_ROWS => {
                    rejects.extend(more.rows.into_iter().take(SHOWN_ROWS))
                }
                _ => {}
            }
            Ok(())
        };
        let output = Output { file: 0, member: &name, tables: &tables, emit: &mut emit };
        let (notes, _) = build(file, member, output, Some(&survey), Extent::Head)?;
        rows.truncate(SHOWN_ROWS);
        rejects.truncate(SHOWN_ROWS);
        let shown = shown_columns(&table, &needs);
        let titled_header =
            notes.header_line.filter(|_| notes.warnings.iter().any(|(topic, _)| *topic == "titles"));
        let preview = Preview {
            file: member_path(&file.shard.path(&file.object.name), &name),
            rule: target.rule,
            table: table.name.to_string(),
            findings: notes.findings.unwrap_or_default(),
            fixes: notes.warnings.iter().map(|(_, warning)| warning.fixes.clone()).collect(),
            warnings: notes.warnings.into_iter().map(|(_, warning)| warning.text).collect(),
            deletes,
            columns: shown.iter().map(|position| table.columns[*position].clone()).collect(),
            needs,
            rows: rows
                .iter()
                .map(|row| shown.iter().map(|position| row[*position].clone()).collect())
                .collect(),
            rejects,
        };
        previews.push((name, titled_header, preview));
        Ok(())
    });
    match walked {
        Err(Halt::Fault(fault)) => Err(fault),
        _ => Ok(previews),
    }
}

/// The rows of a dataset's batch that delete their keys.
fn deleting_rows(batch: &Batch) -> Result<BTreeSet<usize>> {
    let Some(column) = &batch.deleted else { return Ok(BTreeSet::new()) };
    let count = batch::row_count(batch);
    let view = ColumnView::new(column, ColumnType::Boolean, count)?;
    Ok((0..count).filter(|row| !view.is_null(*row)).collect())
}

/// A table that refuses the file is the loader's to report.
fn fitted(needs: &Needs, existing: &[Table]) -> Result<Table> {
    let grown =
        existing.iter().find(|table| table.key == needs.key).and_then(|table| table.grown(needs).ok());
    grown.map_or_else(|| Table::new(needs.key.clone(), needs.layout.clone()).grown(needs), Ok)
}

/// The positions of the file's own columns. A table that exists may have others too.
fn shown_columns(table: &Table, needs: &Needs) -> Vec<usize> {
    if table.revision == 0 {
        return (0..table.columns.len()).collect();
    }
    let mut seen = BTreeSet::new();
    table
        .bound_fields(needs)
        .into_iter()
        .map(|(position, _)| position)
        .filter(|position| seen.insert(*position))
        .collect()
}

/// Each row has a value for every column of the table.
pub fn first_rows(batch: &Batch, table: &Table, most: usize) -> Result<Vec<Vec<Option<String>>>> {
    let count = batch::row_count(batch);
    let mut rows = vec![vec![None; table.columns.len()]; count.min(most)];
    for column in &batch.columns {
        let position = column.position as usize;
        let kind = table.columns[position].kind;
        let view = ColumnView::new(column, kind, count)?;
        for (number, row) in rows.iter_mut().enumerate() {
            row[position] = shown(view, kind, number);
        }
    }
    for text in rows.iter_mut().flatten().flatten().filter(|text| text.len() > SHOWN_BYTES) {
        *text = format!("{}…", &text[..text.floor_char_boundary(SHOWN_BYTES)]);
    }
    Ok(rows)
}
