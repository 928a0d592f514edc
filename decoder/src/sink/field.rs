//! A column as one file knows it.

use blobsluice_model::table::Column;
use blobsluice_model::types::ColumnType;

use crate::excerpt::excerpt;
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

    /// A column's name has `_` for every sign, so `Amount $` and `Amount %` of two files feed one column.
    pub fn warning_for(&self, column: &Column) -> Option<String> {
        if self.name == column.source {
            return None;
        }
        let (own, other) = (signs_in(&self.name), signs_in(&column.source));
        (own != other && !own.is_empty() && !other.is_empty()).then(|| {
            format!(
                "its heading {} feeds column {}, which was made for {}; if they differ in meaning, send such files to \
                 another `table` by `folder` or `pattern`",
                excerpt(&self.name),
                column.name,
                excerpt(&column.source)
            )
        })
    }
}

/// The signs that give a name its meaning. A hyphen counts only at the end, since it also joins words.
fn signs_in(name: &str) -> String {
    let signs = name.chars().filter(|it| "$€£¥₹%‰#+<>".contains(*it));
    signs.chain(name.trim_end().ends_with('-').then_some('-')).collect()
}
