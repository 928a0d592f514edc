//! The rows that are too large for a table of PostgreSQL.

use blobsluice_model::batch::ColumnBuilder;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;

/// What is left of a page of PostgreSQL's for one row.
const ROW_BYTES: usize = 8160;
/// The most that PostgreSQL allows for one entry of an index.
const KEY_BYTES: usize = 2704;
/// PostgreSQL moves a value longer than this out of a full row, and leaves a pointer there.
const LONGEST_IN_ROW: usize = 24;
const POINTER_BYTES: usize = 18;
/// In an index, PostgreSQL compresses a value longer than this.
const LONGEST_UNCOMPRESSED: usize = 510;
/// The room kept for `__version` in a key.
const VERSION_BYTES: usize = 100;

/// PostgreSQL's limits on one table.
pub struct PostgresTable {
    /// What a row takes without the files' columns. `None` if the table is too narrow to fill a page.
    row_overhead: Option<usize>,
    key_overhead: Option<usize>,
}

impl PostgresTable {
    /// The limits that apply to `table`. `None` if every possible row fits it.
    pub fn of(table: &Table) -> Option<Self> {
        let layout = &table.layout;
        let own_texts = 1 + [layout.version, layout.metadata, layout.tags, layout.rescued]
            .iter()
            .filter(|it| **it)
            .count();
        let header = (23 + (table.columns.len() + 10).div_ceil(8)).next_multiple_of(8);
        // The line, two times, and what a staged row adds, with their padding.
        let row_overhead = header + own_texts * LONGEST_IN_ROW + 48;
        let limits = Self {
            row_overhead: Some(row_overhead)
                .filter(|own| own + table.columns.len() * LONGEST_IN_ROW > ROW_BYTES),
            key_overhead: table.is_keyed().then_some(8 + usize::from(layout.version) * VERSION_BYTES),
        };
        let has_any = limits.row_overhead.or(limits.key_overhead).is_some();
        has_any.then_some(limits)
    }

    /// The reason, if this row is too large. Each column comes with whether it is of the key.
    pub fn refusal<'a>(
        &self,
        columns: impl Iterator<Item = (&'a ColumnBuilder, bool)> + Clone,
        row: usize,
    ) -> Option<String> {
        if let Some(overhead) = self.row_overhead {
            let size = columns.clone().fold(overhead, |size, (column, _)| in_row(size, column, row));
            if size > ROW_BYTES {
                return Some(format!(
                    "the row would take about {size} bytes in its table, and PostgreSQL has room for {ROW_BYTES}; \
                     have its columns sent in two files"
                ));
            }
        }
        let (overhead, key) = (self.key_overhead?, columns.filter(|(_, is_key)| *is_key));
        let plain: usize = key.clone().map(|(column, _)| column.value(row).map_or(0, <[u8]>::len) + 12).sum();
        if overhead + plain <= KEY_BYTES {
            return None;
        }
        let size = key.fold(overhead, |size, (column, _)| in_key(size, column, row));
        (size > KEY_BYTES).then(|| {
            format!("the key would take about {size} bytes, and PostgreSQL has room for {KEY_BYTES}; choose a shorter `key`")
        })
    }
}

/// The size of a row of `size` bytes once it has this value too.
fn in_row(size: usize, column: &ColumnBuilder, row: usize) -> usize {
    let Some(value) = column.value(row) else { return size };
    let length = match column.kind() {
        ColumnType::Boolean => return size + 1,
        ColumnType::Date => return size.next_multiple_of(4) + 4,
        kind if kind.is_fixed_width() => return size.next_multiple_of(8) + 8,
        // A header, and two bytes for every four digits on either side of the point.
        ColumnType::Decimal => {
            3 + value.split(|byte| *byte == b'.').map(|it| 2 * it.len().div_ceil(4)).sum::<usize>()
        }
        ColumnType::Json if value.len() < LONGEST_IN_ROW => LONGEST_IN_ROW,
        _ => 1 + value.len(),
    };
    size + if length > LONGEST_IN_ROW { POINTER_BYTES } else { length }
}

fn in_key(size: usize, column: &ColumnBuilder, row: usize) -> usize {
    let value = column.value(row).unwrap_or_default();
    if column.kind().is_fixed_width() {
        return in_row(size, column, row);
    }
    // LZ4 stands in for PostgreSQL's own compression, which does a little worse, and is used if it saves a quarter.
    let compressed = || 8 + (lz4_flex::compress(value).len() * 5 / 4).max(value.len() / 80);
    let compressed = (value.len() > LONGEST_UNCOMPRESSED).then(compressed);
    size.next_multiple_of(4) + compressed.filter(|it| *it < value.len() * 3 / 4).unwrap_or(4 + value.len())
}
