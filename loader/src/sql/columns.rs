//! A table's columns as the database has them, ours included, and where a batch's rows get their values.

use blobsluice_model::batch::{self, Batch, ColumnView, PackedColumn};
use blobsluice_model::load::NewRows;
use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType::{self, Boolean, Integer, Json, Text, TimestampTz};
use blobsluice_model::{Fault, Result};

use super::{Dialect, quoted};
use crate::store::TableRecord;

/// A staged row also has the number of its batch, and may delete its key.
pub const STAGING: [(&str, ColumnType); 2] = [("__order", Integer), ("__deleted", Boolean)];

/// The files' columns, and then ours.
pub fn all(table: &Table) -> Vec<(&str, ColumnType)> {
    let layout = &table.layout;
    let ours = [
        ("__file", Text, true),
        ("__line", Integer, true),
        ("__version", Text, layout.version),
        ("__metadata", Json, layout.metadata),
        ("__tags", Json, layout.tags),
        ("__rescued", Json, layout.rescued),
        ("__modified_at", TimestampTz, true),
        ("__loaded_at", TimestampTz, true),
    ];
    let ours = ours.into_iter().filter_map(|(name, kind, is_there)| is_there.then_some((name, kind)));
    table.columns.iter().map(|column| (column.name.as_str(), column.kind)).chain(ours).collect()
}

/// Quoted.
pub fn primary_key(table: &Table) -> Vec<String> {
    let mut key: Vec<&str> = match (table.is_keyed(), table.layout.single_file) {
        (true, _) => {
            table.bind(&table.layout.key).into_iter().flatten().map(|at| &*table.columns[at].name).collect()
        }
        (false, true) => vec!["__line"],
        (false, false) => vec!["__file", "__line"],
    };
    key.extend(table.layout.version.then_some("__version"));
    key.into_iter().map(quoted).collect()
}

pub fn key_constraint(record: &TableRecord) -> String {
    format!("constraint {} primary key ({})", quoted(&record.mark), primary_key(&record.table).join(", "))
}

pub fn definition(dialect: &dyn Dialect, (name, kind): (&str, ColumnType)) -> String {
    let more = match name {
        "__file" => dialect.by_bytes(),
        "__version" => " not null default ''",
        _ => "",
    };
    format!("{} {}{more}", quoted(name), dialect.type_name(kind))
}

pub fn definitions<'a>(
    dialect: &dyn Dialect,
    columns: impl IntoIterator<Item = (&'a str, ColumnType)>,
) -> String {
    columns.into_iter().map(|column| definition(dialect, column)).collect::<Vec<_>>().join(", ")
}

pub fn names<'a>(columns: impl IntoIterator<Item = &'a str>) -> String {
    columns.into_iter().map(quoted).collect::<Vec<_>>().join(", ")
}

pub struct Feed<'a> {
    pub name: &'a str,
    pub kind: ColumnType,
    pub values: Values<'a>,
}

#[derive(Clone, Copy)]
pub enum Values<'a> {
    Same(Cell<'a>),
    Lines(&'a [[u8; 8]]),
    Column(ColumnView<'a>),
}

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Fixed(i64),
    Bytes(&'a [u8]),
}

impl<'a> Feed<'a> {
    pub fn varies(&self) -> bool {
        !matches!(self.values, Values::Same(_))
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell<'a> {
        match self.values {
            Values::Same(cell) => cell,
            Values::Lines(lines) => Cell::Fixed(i64::from_le_bytes(lines[row])),
            Values::Column(view) if view.is_null(row) => Cell::Null,
            Values::Column(view) if self.kind.is_fixed_width() => Cell::Fixed(view.fixed(row)),
            Values::Column(view) => Cell::Bytes(view.bytes(row)),
        }
    }
}

/// What the rows of a batch have in common.
pub struct Common<'a> {
    pub file: &'a str,
    pub rows: &'a NewRows,
    pub loaded_at: i64,
    /// The batch's number, if it is staged.
    pub order: Option<i64>,
}

/// One for every column of the table, so that all its batches have the same.
pub fn feeds<'a>(table: &'a Table, batch: &'a Batch, common: &Common<'a>) -> Result<Vec<Feed<'a>>> {
    let view = |column: &'a PackedColumn, kind| {
        ColumnView::new(column, kind, batch::row_count(batch)).map(Values::Column)
    };
    let optional = |column: &'a Option<PackedColumn>, kind| {
        column.as_ref().map_or(Ok(Values::Same(Cell::Null)), |it| view(it, kind))
    };
    let text =
        |text: Option<&'a str>| Values::Same(text.map_or(Cell::Null, |text| Cell::Bytes(text.as_bytes())));
    let staging = STAGING.into_iter().filter(|_| common.order.is_some());
    let mut feeds = Vec::new();
    for (name, kind) in all(table).into_iter().chain(staging) {
        let values = match name {
            "__file" => text(Some(common.file)),
            "__line" => Values::Lines(batch.lines.as_chunks().0),
            "__version" => text(Some(&common.rows.row_version)),
            "__metadata" => text(common.rows.labels.metadata.as_deref()),
            "__tags" => text(common.rows.labels.tags.as_deref()),
            "__rescued" => optional(&batch.rescued, kind)?,
            "__modified_at" => Values::Same(Cell::Fixed(common.rows.version.modified_at.timestamp_micros())),
            "__loaded_at" => Values::Same(Cell::Fixed(common.loaded_at)),
            "__order" => Values::Same(Cell::Fixed(common.order.unwrap_or_default())),
            "__deleted" => optional(&batch.deleted, kind)?,
            _ => Values::Same(Cell::Null),
        };
        feeds.push(Feed { name, kind, values });
    }
    for column in &batch.columns {
        let feed = feeds[..table.columns.len()].get_mut(column.position as usize);
        let feed = feed.ok_or_else(|| Fault::bug("a batch has a column that its table lacks"))?;
        feed.values = view(column, feed.kind)?;
    }
    Ok(feeds)
}
