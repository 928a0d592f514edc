//! How `retype` gets a stored value into its declared type. A decoder knows the spellings, and a loader the rows.

use crate::types::ColumnType;

/// Converts the values of one column.
pub trait ValueConverter: Send {
    /// The type that the column gets.
    fn kind(&self) -> ColumnType;

    /// `stored` is the value as text. The result is as a batch holds it, or `None` for NULL. An error says why the
    /// value does not fit, and quotes it.
    fn convert(&mut self, stored: &str) -> Result<Option<Vec<u8>>, String>;

    /// After the last value. An error says that the values together have not settled how one of them is read.
    fn finish(&self) -> Result<(), String>;
}
