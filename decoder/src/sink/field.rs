//! A column as one file knows it.

use blobsluice_model::types::ColumnType;

use crate::typing::{Policy, Value};

pub struct FileField {
    pub name: String,
    /// The type that the file itself gives it, if any.
    pub kind: ColumnType,
    pub policy: Policy,
}

impl FileField {
    /// The reason to give for a value that its column, of this type, cannot hold.
    pub fn unfit(&self, value: Value<'_>, kind: ColumnType) -> String {
        self.policy.unfit(value, &self.name, kind)
    }
}
