//! Finds the rows that a Destination would refuse for their size or their values, which would fail their whole load.

mod mysql;
mod postgres;

use blobsluice_model::batch::ColumnBuilder;
use blobsluice_model::table::{Capacity, Table};

use self::mysql::MySqlTable;
use self::postgres::PostgresTable;
use super::field::FileField;

/// A Destination's limits on one table.
pub enum SizeLimits {
    Postgres(PostgresTable),
    MySql(MySqlTable),
}

impl SizeLimits {
    /// `None` if every possible row fits the table.
    pub fn of(table: &Table) -> Option<Self> {
        match table.capacity {
            Capacity::Unbounded => None,
            Capacity::PostgresPage => PostgresTable::of(table).map(Self::Postgres),
            Capacity::MySql(limits) => Some(Self::MySql(MySqlTable::of(table, limits))),
        }
    }

    /// The reason, if this row does not fit.
    pub fn refusal<'a>(
        &self,
        columns: impl Iterator<Item = (&'a ColumnBuilder, &'a FileField)> + Clone,
        row: usize,
    ) -> Option<String> {
        match self {
            Self::Postgres(table) => {
                table.refusal(columns.map(|(column, field)| (column, field.policy.is_key)), row)
            }
            Self::MySql(table) => table.refusal(columns, row),
        }
    }
}
