//! Copies the rows that still count to new data files, in the types that a table now has.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray, new_null_array};
use blobsluice_model::table::DELETED_AT;
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};
use tokio::task::block_in_place;

use super::data::decimal::Digits;
use super::data::{Field, Part, Rows, Scan, Shape, Stats, Writer, convert};
use super::folder::{Folder, Scrap};
use super::log::actions::Add;
use crate::sql::Cell;

/// Smaller data files are worth joining.
pub const SMALL_BYTES: u64 = 16 << 20;

/// `from` has the kinds that the parts' values are of.
pub async fn rewrite(
    folder: &Folder,
    parts: &[Part],
    from: &Shape,
    to: &Shape,
    scrap: &mut Scrap,
) -> Result<Vec<Add>> {
    let kind_of = |field: &Field| from.field(&field.name).map_or(ColumnType::Untyped, |old| old.kind);
    let stats: Vec<_> = parts.iter().map(|part| Stats::of(&part.file)).collect();
    let fields = to.written(|name| stats.iter().any(|stats| stats.may_have_untyped(name)));
    let casts: Vec<_> = fields.iter().map(|field| (kind_of(field), field)).collect();
    // Blank values are NULL in any type but text.
    let read = casts.iter().filter(|(kind, field)| {
        *kind != ColumnType::Untyped || matches!(field.kind, ColumnType::Untyped | ColumnType::Text)
    });
    let names: Vec<_> = read.map(|(_, field)| field.name.as_str()).collect();
    let mut writer = Writer::new(folder, fields.clone());
    for part in parts {
        // A large file keeps to itself, and so keeps its narrow statistics.
        let is_large = part.file.size >= SMALL_BYTES;
        if is_large {
            writer.end_file().await?;
        }
        let mut scan = Scan::open(folder, part, &names).await?;
        while let Some(rows) = scan.next().await? {
            let columns = casts.iter().map(|(kind, field)| {
                if field.name == DELETED_AT && !part.marks.is_empty() {
                    marked(part, &rows, field)
                } else {
                    cast(folder, &rows, *kind, field)
                }
            });
            writer.write(block_in_place(|| columns.collect::<Result<_>>())?).await?;
        }
        if is_large {
            writer.end_file().await?;
        }
    }
    writer.finish(scrap).await
}

/// Counts in the digits that a column of numbers of this kind would need as decimals.
pub async fn measure(
    folder: &Folder,
    parts: &[Part],
    name: &str,
    kind: ColumnType,
    digits: &mut Digits,
) -> Result<()> {
    for part in parts {
        let mut scan = Scan::open(folder, part, &[name, "__line"]).await?;
        while let Some(rows) = scan.next().await? {
            let values = rows.values(name)?;
            block_in_place(|| {
                convert::measure(kind, (0..rows.positions.len()).map(|row| values.cell(row)), digits)
            });
        }
    }
    Ok(())
}

/// The rows' `__deleted_at`, after the part's marks.
fn marked(part: &Part, rows: &Rows, field: &Field) -> Result<ArrayRef> {
    let stored = rows.values(DELETED_AT)?;
    let cells = rows.positions.iter().enumerate().map(|(row, position)| {
        let mark = part.marks.iter().rfind(|(positions, _)| positions.contains(*position));
        mark.map_or_else(|| stored.cell(row), |(_, time)| time.map_or(Cell::Null, Cell::Fixed))
    });
    convert::column(field.kind, field.stored, cells).ok_or_else(|| Fault::bug("a mark is no time"))
}

fn cast(folder: &Folder, rows: &Rows, from: ColumnType, to: &Field) -> Result<ArrayRef> {
    let count = rows.positions.len();
    match rows.batch.column_by_name(&to.name) {
        None if to.name == "__version" => Ok(Arc::new(StringArray::new_repeated("", count))),
        None => Ok(new_null_array(&to.stored.in_arrow(), count)),
        Some(array) if *array.data_type() == to.stored.in_arrow() => Ok(array.clone()),
        Some(_) => {
            let values = rows.values(&to.name)?;
            convert::column(from, to.stored, (0..count).map(|row| values.cell(row))).ok_or_else(|| {
                let cause =
                    format!("column {} of {} has a value that {} cannot hold", to.name, folder.name, to.kind);
                Fault::bad_file(cause, "declare another type in `columns`")
            })
        }
    }
}
