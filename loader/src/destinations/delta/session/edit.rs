//! What a transaction has done to one table so far.

use std::collections::HashSet;
use std::sync::Arc;

use blobsluice_model::Result;

use crate::destinations::delta::change::Change;
use crate::destinations::delta::draft::Draft;
use crate::destinations::delta::folder::Scrap;
use crate::destinations::delta::stage::Stage;
use crate::destinations::delta::state::View;
use crate::destinations::delta::table::DeltaTable;
use crate::transactional::TableRecord;

pub struct Edit {
    pub table: Arc<DeltaTable>,
    pub marker: String,
    /// The table as it was inspected.
    pub view: View,
    pub change: Change,
    pub stage: Option<Stage>,
    /// The `__file` and `__modified_at` of the staged rows, in a rebuild of a keyed table.
    pub staged_versions: HashSet<(String, i64)>,
    /// The table with the change worked in, where the transaction had to know the outcome.
    pub draft: Option<Draft>,
    pub staged_files: Scrap,
}

impl Edit {
    pub fn new(table: Arc<DeltaTable>, record: &TableRecord, view: View) -> Result<Self> {
        Ok(Self {
            marker: record.required_marker()?.to_owned(),
            view,
            change: Change::new(record),
            stage: None,
            staged_versions: HashSet::new(),
            draft: None,
            staged_files: Scrap::new(&table.folder),
            table,
        })
    }

    /// Makes the staged rows durable, and part of the change.
    pub async fn end_staging(&mut self) -> Result<()> {
        if let Some(stage) = self.stage.take() {
            self.change.staged.extend(stage.finish(&mut self.staged_files).await?);
        }
        Ok(())
    }

    pub fn changes_anything(&self) -> bool {
        self.change.touches_rows() || self.draft.is_some()
    }
}
