//! What a transaction tells people: lines of history, and alerts.

use blobsluice_config::Pipeline;
use blobsluice_model::alert::{Alert, AlertEvent, AlertItem};
use blobsluice_model::ledger::{FileStatus, LedgerEntry, Outcome};
use blobsluice_model::report::counted;
use blobsluice_model::table::TableName;

use crate::error::Result;
use crate::transactional::Session;

/// How many files a line of history names.
const NAMED_FILES: usize = 3;

pub async fn tell_of_table(
    session: &mut dyn Session,
    pipeline: &Pipeline,
    table: &TableName,
    text: &str,
) -> Result<()> {
    if pipeline.announces(AlertEvent::SchemaChange) {
        session.raise(Alert::new(AlertEvent::SchemaChange, [AlertItem::new(table.to_string(), text)]));
    }
    session.add_history(Some(table), text).await
}

/// The changes of state among a load's files.
pub struct FileNews {
    /// Whether anyone hears of failures or of their ends.
    follows_failures: bool,
    loaded: Alert,
    failed: Alert,
    recovered: Alert,
    rows: u64,
    /// These three are for the history, which unlike an alert also tells of a new cause.
    failures: Named,
    held: Named,
    deleted: Named,
}

/// A number of files, and the first of them.
#[derive(Default)]
struct Named {
    count: u64,
    first: Vec<String>,
}

impl Named {
    fn add(&mut self, file: impl FnOnce() -> String) {
        self.count += 1;
        if self.first.len() < NAMED_FILES {
            self.first.push(file());
        }
    }

    fn line(&self, verb: &str) -> Option<String> {
        let more = if self.count > self.first.len() as u64 { ", ..." } else { "" };
        (self.count > 0)
            .then(|| format!("{} {verb}: {}{more}", counted(self.count, "file"), self.first.join(", ")))
    }
}

impl FileNews {
    pub fn new(pipeline: &Pipeline) -> Self {
        Self {
            follows_failures: pipeline.announces(AlertEvent::Failed)
                || pipeline.announces(AlertEvent::Recovered),
            loaded: Alert::new(AlertEvent::Loaded, []),
            failed: Alert::new(AlertEvent::Failed, []),
            recovered: Alert::new(AlertEvent::Recovered, []),
            rows: 0,
            failures: Named::default(),
            held: Named::default(),
            deleted: Named::default(),
        }
    }

    /// Takes in a file's outcome, and returns what `is_alerted` is to be in its next entry.
    pub fn add(&mut self, path: &str, before: &LedgerEntry, outcome: &Outcome) -> bool {
        let was_alerted = before.contents.is_alerted;
        let end = match outcome {
            Outcome::Failed { fault, .. } | Outcome::Held { fault, .. } | Outcome::Missed { fault, .. } => {
                if before.failure.as_ref() != Some(fault) {
                    let list = if matches!(outcome, Outcome::Failed { .. }) {
                        &mut self.failures
                    } else {
                        &mut self.held
                    };
                    list.add(|| format!("{path} ({})", fault.located_cause()));
                }
                if self.follows_failures && !was_alerted {
                    self.failed.add(AlertItem::of_file(path, fault.to_string()));
                }
                return was_alerted || self.follows_failures;
            }
            Outcome::Requeued => return was_alerted,
            Outcome::Loaded { contents, .. } => {
                self.rows += contents.rows_loaded();
                self.loaded.add(AlertItem::of_file(path, counted(contents.rows_loaded(), "row")));
                "it has loaded"
            }
            Outcome::Unchanged { .. } => "it is as it was loaded",
            Outcome::Absent => {
                if before.revision > 0 && before.status != FileStatus::Deleted {
                    self.deleted.add(|| path.to_owned());
                }
                "it is gone"
            }
            Outcome::Superseded => "a later export has taken its place",
            Outcome::Skipped { .. } => "it was skipped",
        };
        if was_alerted {
            self.recovered.add(AlertItem::of_file(path, end));
        }
        false
    }

    pub fn tell(self, session: &mut dyn Session, pipeline: &Pipeline) {
        let first = self.loaded.items.iter().take(NAMED_FILES).map(|item| item.subject.clone());
        let loaded = Named { count: self.loaded.count(), first: first.collect() };
        let lines = [
            loaded.line(&format!("loaded ({})", counted(self.rows, "row"))),
            self.failures.line("failed"),
            self.held.line("held"),
            self.deleted.line("deleted"),
        ];
        lines.into_iter().flatten().for_each(|line| session.tell(line));
        for alert in [self.failed, self.loaded, self.recovered] {
            if alert.count() > 0 && pipeline.announces(alert.event) {
                session.raise(alert);
            }
        }
    }
}
