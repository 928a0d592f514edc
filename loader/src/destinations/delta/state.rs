//! Compares a table with the ledger's outbox, and says whether it may take the changes there. It does no I/O.

use std::sync::Arc;

use blobsluice_model::table::{Table, TableName};
use blobsluice_model::{Fault, Result};

use super::change::Start;
use super::data::Shape;
use super::log::{Snapshot, properties, protocol};
use super::outbox::Backlog;
use crate::transactional::TableState;

/// A table as it was found.
#[derive(Clone)]
pub struct View {
    pub state: TableState,
    /// `None` if there is no log.
    pub snapshot: Option<Arc<Snapshot>>,
    /// The table and its shape as the log has them. Both are empty where it has none that make sense.
    pub table: Table,
    pub shape: Shape,
    /// The number of the last change that the table has.
    pub published: u64,
    /// The number of the last change that the ledger had.
    pub last: u64,
    /// Why nothing may be written to it, whatever its state.
    pub refusal: Option<Fault>,
    /// The ledger has changes that the table lacks.
    pub is_behind: bool,
}

impl View {
    /// `backlog` was read after `snapshot`.
    pub fn new(snapshot: Option<Arc<Snapshot>>, marker: &str, backlog: &Backlog) -> Result<Self> {
        let mut view = Self {
            state: if snapshot.is_some() { TableState::Foreign } else { TableState::Missing },
            snapshot: snapshot.clone(),
            table: Table::default(),
            shape: Shape::default(),
            published: 0,
            last: backlog.last,
            refusal: None,
            is_behind: !backlog.changes.is_empty(),
        };
        let Some(snapshot) = snapshot.filter(|it| properties::marker(it) == Some(marker)) else {
            return Ok(view);
        };
        view.published = snapshot.published(marker);
        let Some(record) = properties::record(&snapshot)? else {
            view.state = TableState::Altered("its `blobsluice` properties are not whole".to_owned());
            return Ok(view);
        };
        view.table = record.table;
        view.refusal = protocol::unsupported(&snapshot).map(|demand| {
            Fault::needs_person(
                format!("table {} has {demand}, which blobsluice does not support", view.table.name),
                "undo that, and lower any writer version that it raised; or delete the table's folder, and it is filled \
                 anew from only the files that are there now",
            )
        });
        let has_gap = backlog.changes.first().is_some_and(|(number, _)| *number != view.published + 1);
        view.state = match Shape::read(&view.table, &snapshot.metadata.schema_string) {
            _ if view.published > backlog.last => TableState::Ahead,
            _ if has_gap => TableState::Altered("it has lost versions that the ledger knows of".to_owned()),
            Err(change) => TableState::Altered(change),
            Ok(shape) => {
                view.shape = shape;
                TableState::Intact
            }
        };
        Ok(view)
    }

    /// Fails if the table is ours, and cannot take changes.
    pub fn require_writable(&self, name: &TableName) -> Result<()> {
        self.refusal.clone().map_or_else(|| self.state.require_unchanged(name), Err)
    }

    /// Whether the backlog's changes are to be published now.
    pub fn takes(&self, backlog: &Backlog) -> bool {
        match backlog.changes.first().map(|(_, change)| change.start) {
            None => false,
            Some(_) if self.refusal.is_some() => false,
            Some(Start::Created) => self.state == TableState::Missing,
            Some(Start::Rebuilt) => self.state.is_ours(),
            Some(Start::Rows | Start::Cleared) => self.state == TableState::Intact,
        }
    }

    /// Whether both were made of the same version of the same log.
    pub fn is_at(&self, other: Option<&Snapshot>) -> bool {
        let place = |snapshot: &Snapshot| (snapshot.version, snapshot.digest);
        self.snapshot.as_deref().map(place) == other.map(place)
    }
}
