//! Gives a batch's rows a value for every column of their table, without copying any.

use blobsluice_model::batch::{self, Batch, ColumnView, PackedColumn};
use blobsluice_model::load::NewRows;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use super::columns;

/// One column of a table, with its values for the rows of one batch.
pub struct BatchColumn<'a> {
    pub name: &'a str,
    pub kind: ColumnType,
    values: Values<'a>,
}

#[derive(Clone, Copy)]
enum Values<'a> {
    Constant(Cell<'a>),
    LineNumbers(&'a [[u8; 8]]),
    Packed(ColumnView<'a>),
    Cells(&'a [Cell<'a>]),
}

/// One value, encoded as `batch.proto` says for its column's type.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Fixed(i64),
    Bytes(&'a [u8]),
}

impl<'a> Cell<'a> {
    /// From the bytes that a batch has for one value of this type.
    pub fn of(kind: ColumnType, value: Option<&'a [u8]>) -> Self {
        match value {
            None => Self::Null,
            Some(bytes)
                if let Ok(fixed) = bytes.try_into()
                    && kind.is_fixed_width() =>
            {
                Self::Fixed(i64::from_le_bytes(fixed))
            }
            Some(bytes) => Self::Bytes(bytes),
        }
    }
}

impl<'a> BatchColumn<'a> {
    pub fn of_cells(name: &'a str, kind: ColumnType, cells: &'a [Cell<'a>]) -> Self {
        Self { name, kind, values: Values::Cells(cells) }
    }

    /// Whether every row is known to have the same value.
    pub fn is_constant(&self) -> bool {
        matches!(self.values, Values::Constant(_))
    }

    /// The bytes of each row's value, if this is `__line`.
    pub fn line_numbers(&self) -> Option<&'a [[u8; 8]]> {
        if let Values::LineNumbers(lines) = self.values { Some(lines) } else { None }
    }

    /// The batch's own buffers, unless the column is one that the loader fills.
    pub fn packed(&self) -> Option<ColumnView<'a>> {
        if let Values::Packed(view) = self.values { Some(view) } else { None }
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell<'a> {
        match self.values {
            Values::Constant(cell) => cell,
            Values::LineNumbers(lines) => Cell::Fixed(i64::from_le_bytes(lines[row])),
            Values::Packed(view) if view.is_null(row) => Cell::Null,
            Values::Packed(view) if self.kind.is_fixed_width() => Cell::Fixed(view.fixed(row)),
            Values::Packed(view) => Cell::Bytes(view.bytes(row)),
            Values::Cells(cells) => cells[row],
        }
    }
}

/// Where and when a batch's rows came from, which blobsluice's own columns record.
pub struct BatchOrigin<'a> {
    pub file: &'a str,
    pub rows: &'a NewRows,
    /// In microseconds since 1970.
    pub loaded_at: i64,
    /// The batch's number within its load, if it goes to a staging table.
    pub staging_order: Option<i64>,
}

/// Gives every column of the table, those that the batch lacks too, so that all batches fit one statement.
pub fn batch_columns<'a>(
    table: &'a Table,
    batch: &'a Batch,
    origin: &BatchOrigin<'a>,
) -> Result<Vec<BatchColumn<'a>>> {
    let null = Values::Constant(Cell::Null);
    let fixed = |value| Values::Constant(Cell::Fixed(value));
    let text = |text: &'a str| Values::Constant(Cell::Bytes(text.as_bytes()));
    let packed = |column: &'a PackedColumn, kind| {
        ColumnView::new(column, kind, batch::row_count(batch)).map(Values::Packed)
    };
    let optional = |column: &'a Option<PackedColumn>, kind| match column {
        Some(column) => packed(column, kind),
        None => Ok(null),
    };
    let wanted = if origin.staging_order.is_some() { columns::staged(table) } else { columns::all(table) };
    let mut filled = Vec::new();
    for (name, kind) in wanted {
        let values = match name {
            "__file" => text(origin.file),
            "__line" => Values::LineNumbers(batch.lines.as_chunks().0),
            "__version" => text(&origin.rows.row_version),
            "__metadata" => origin.rows.labels.metadata.as_deref().map_or(null, text),
            "__tags" => origin.rows.labels.tags.as_deref().map_or(null, text),
            "__rescued" => optional(&batch.rescued, kind)?,
            "__modified_at" => fixed(origin.rows.version.modified_at.timestamp_micros()),
            "__loaded_at" => fixed(origin.loaded_at),
            "__order" => origin.staging_order.map_or(null, fixed),
            "__deleted" => optional(&batch.deleted, kind)?,
            _ => null,
        };
        filled.push(BatchColumn { name, kind, values });
    }
    for column in &batch.columns {
        let target = filled[..table.columns.len()].get_mut(column.position as usize);
        let target = target.ok_or_else(|| Fault::bug("a batch has a column that its table lacks"))?;
        target.values = packed(column, target.kind)?;
    }
    Ok(filled)
}
