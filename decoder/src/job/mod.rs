//! One load of some files: decode them into the tables as they are, and when they do not fit, survey them, have
//! the tables changed, and decode again.

mod fit;
mod stream;

use std::collections::BTreeSet;
use std::time::Instant;

use blobsluice_model::ledger::Outcome;
use blobsluice_model::load::{Group, Plan, PlannedTable, RowAction, TableQuery, Tally, WriteMode};
use blobsluice_model::report::{FileFailure, Summary};
use blobsluice_model::table::Table;
use blobsluice_model::{Fault, Result};

use crate::Decoder;
use crate::item::Item;

/// A head survey, a whole one, and one more for a table that changed in between.
const MOST_ROUNDS: usize = 4;

pub struct Job<'a> {
    pub decoder: &'a Decoder,
    /// Each is written. Rows apply in this order.
    pub items: Vec<Item>,
    pub guard: Option<(Group, u64)>,
    pub purpose: Purpose,
    /// The ids of the tables that the purpose is about. Others are updated as usual.
    pub subjects: BTreeSet<String>,
    /// See [`Plan::force`].
    pub force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Update,
    Refill,
    Rebuild,
    Compare,
}

/// Why a job committed nothing.
pub enum Stop {
    /// Each with its place among the items.
    BadFiles(Vec<(usize, Fault)>),
    /// These items need a change to their table that something, such as a view, blocks for now.
    Blocked(Vec<(usize, Fault)>),
    Fault(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub struct Done {
    /// One for each item.
    pub outcomes: Vec<Outcome>,
    pub mismatches: Vec<Tally>,
}

impl<'a> Job<'a> {
    pub fn new(decoder: &'a Decoder, items: Vec<Item>) -> Self {
        Self {
            decoder,
            items,
            guard: None,
            purpose: Purpose::Update,
            subjects: BTreeSet::new(),
            force: false,
        }
    }

    /// Adds what it committed to `summary`.
    pub async fn run(&mut self, summary: &mut Summary) -> Result<Done, Stop> {
        let started = Instant::now();
        let mut tables = self.existing(self.likely_tables()).await?;
        if self.purpose == Purpose::Rebuild {
            self.fit(&mut tables).await?;
        }
        for _ in 0..MOST_ROUNDS {
            match self.stream(self.plan(&tables), &tables).await {
                Ok(Some(done)) => {
                    if self.purpose != Purpose::Compare {
                        self.account(&done.outcomes, summary);
                        self.decoder.time("load", started);
                    }
                    return Ok(done);
                }
                // A survey finds all the bad files at once.
                Err(Stop::BadFiles(_)) if self.unsurveyed().count() > 1 => self.fit(&mut tables).await?,
                Ok(None) => self.fit(&mut tables).await?,
                Err(stop) => return Err(stop),
            }
        }
        Err(Fault::moved("the files still do not fit their tables").into())
    }

    fn likely_tables(&self) -> BTreeSet<String> {
        let mut ids = self.subjects.clone();
        for item in self.items.iter().filter(|item| item.change() != RowAction::Keep) {
            ids.extend(item.entry.contents.fed.iter().map(|fed| fed.table.clone()));
            let Some(reading) = item.reading() else { continue };
            let location = &reading.source.location;
            match &location.route.target {
                Some(target) => drop(ids.insert(target.table.id())),
                None => ids.extend(
                    self.decoder.pipeline.likely_tables(&location.object.name).iter().map(|key| key.id()),
                ),
            }
            ids.extend(reading.survey.iter().flat_map(|survey| &survey.needs).map(|needs| needs.key.id()));
        }
        ids
    }

    pub async fn existing(&self, ids: BTreeSet<String>) -> Result<Vec<Table>> {
        if ids.is_empty() {
            Ok(Vec::new())
        } else {
            self.decoder.loader.tables(TableQuery::Ids(Vec::from_iter(ids))).await
        }
    }

    fn is_subject(&self, table: &Table) -> bool {
        !self.subjects.is_empty() && self.subjects.contains(&table.key.id())
    }

    fn plan(&self, tables: &[Table]) -> Plan {
        let planned = tables.iter().map(|table| {
            let treatment = match (self.purpose, self.is_subject(table)) {
                (Purpose::Compare, _) => WriteMode::Compare,
                (Purpose::Refill, true) => WriteMode::Refill,
                (Purpose::Rebuild, true) => WriteMode::Rebuild(table.clone().into()),
                (Purpose::Update, _) | (_, false) => WriteMode::Update,
            };
            PlannedTable { id: table.key.id(), revision: table.revision, treatment }
        });
        Plan {
            settings: self.decoder.pipeline.settings(),
            tables: planned.collect(),
            files: self.items.iter().map(Item::planned).collect(),
            guard: self.guard.clone(),
            force: self.force,
        }
    }

    fn account(&self, outcomes: &[Outcome], summary: &mut Summary) {
        let (pipeline, messages) = (&self.decoder.pipeline.name, &self.decoder.messages);
        let mut own = Summary::default();
        for (item, outcome) in self.items.iter().zip(outcomes) {
            let file = &item.write.file.path;
            match outcome {
                Outcome::Loaded { contents, .. } => {
                    own.files_loaded += 1;
                    own.rows_loaded += contents.rows_loaded();
                    own.rows_rejected += contents.rows_rejected;
                    own.bytes_read += contents.size;
                    own.rows_skipped += contents.rows_skipped;
                    contents.warnings.iter().for_each(|warning| messages.warn(file, warning));
                    if contents.rows_rejected > 0 {
                        let count = contents.rows_rejected;
                        messages.warn(
                            file,
                            &format!("{count} of its rows went to the rejects; `status` shows why"),
                        );
                    }
                }
                Outcome::Failed { fault, .. } | Outcome::Held { fault, .. } => {
                    messages.fail(file, fault);
                    own.files_failed += 1;
                    own.failures.push(FileFailure { file: file.clone(), error: fault.to_string() });
                }
                Outcome::Unchanged { .. } => own.files_unchanged += 1,
                Outcome::Absent => own.files_deleted += 1,
                Outcome::Superseded => own.files_superseded += 1,
                Outcome::Skipped { .. } | Outcome::Requeued => {}
            }
        }
        let files = [
            ("loaded", own.files_loaded),
            ("unchanged", own.files_unchanged),
            ("failed", own.files_failed),
            ("deleted", own.files_deleted),
        ];
        for (outcome, count) in files {
            metrics::counter!("blobsluice_files_total", "pipeline" => pipeline.clone(), "outcome" => outcome)
                .increment(count);
        }
        let totals = [
            ("blobsluice_rows_total", own.rows_loaded),
            ("blobsluice_rejects_total", own.rows_rejected),
            ("blobsluice_bytes_total", own.bytes_read),
        ];
        for (name, count) in totals {
            metrics::counter!(name, "pipeline" => pipeline.clone()).increment(count);
        }
        summary.add(own);
    }
}
