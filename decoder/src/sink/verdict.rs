//! Judges a file as a whole, by its rule.

use blobsluice_config::{Format, OtherColumns, Threshold};
use blobsluice_model::Fault;
use blobsluice_model::names::normalise;
use blobsluice_model::report::counted;

use super::field::Origin;
use super::{Sink, read_as};
use crate::shaping::Usage;

impl Sink<'_> {
    /// Call it once the file has been read. `is_whole` says that this was to its end.
    pub(crate) fn finish(&mut self, is_whole: bool) -> Result<(), Fault> {
        let is_empty =
            self.reader_fields.is_empty() && self.notes.rows + self.notes.rejected + self.notes.skipped == 0;
        if is_empty {
            return Ok(());
        }
        self.add_path_fields()?;
        if self.refused.is_some() {
            return Err(no_column_is_kept());
        }
        // New lines alone need not have every column, and a file that only has bad rows has a better message.
        if self.earlier.next_line == 0 && !self.reader_fields.is_empty() {
            self.check_columns()?;
            self.warn_of_lacking_columns();
        }
        if is_whole {
            self.refuse_if_all_bad()?;
            self.check_rejects(true)?;
        }
        Ok(())
    }

    fn check_columns(&self) -> Result<(), Fault> {
        if let Some(name) = self.roles.lacking() {
            let remedy = "have it sent with that column, or add the file's name for it to its `from`";
            return Err(Fault::bad_file(
                format!("the file lacks the column {name}, which is `required`"),
                remedy,
            ));
        }
        let has_own_column =
            self.fields.iter().any(|field| field.origin != Origin::Path && field.usage != Usage::Hidden);
        if self.rule.other_columns == OtherColumns::Drop && !has_own_column && self.shared_fields.is_empty() {
            return Err(no_column_is_kept());
        }
        Ok(())
    }

    fn warn_of_lacking_columns(&mut self) {
        let untested = self.filter.as_ref().and_then(|filter| filter.lacking().next());
        if let Some(name) = untested.map(str::to_owned) {
            self.warn(format!(
                "`where` names the column {name}, which the file lacks, so it counts as NULL; check its spelling, and \
                 put text in single quotes"
            ));
        }
        if let Some(name) = self.roles.layout.order_by.clone().filter(|name| !self.seen.contains(name)) {
            self.warn(format!(
                "`order_by` names the column {name}, which the file lacks, so its rows lose to any that have a value"
            ));
        }
    }

    /// The entries of `columns` that the file has no field for. Each comes with whether it matters that the file may
    /// have it under another name.
    pub(crate) fn lacking_columns(&self) -> Vec<(String, bool)> {
        let lacking = self.rule.column_rules.iter().filter(|(name, _)| !self.seen.contains(&normalise(name)));
        lacking
            .map(|(name, column)| (name.clone(), column.is_withheld() || !column.from.is_empty()))
            .collect()
    }

    /// Before the file's end, only a count can be passed.
    pub(super) fn check_rejects(&self, is_at_end: bool) -> Result<(), Fault> {
        let Some((most, (line, reason))) = self.rule.max_rejected.zip(self.notes.first_reject.as_ref())
        else {
            return Ok(());
        };
        let rejected = self.notes.rejected + self.earlier.rejected;
        let records = self.notes.rows - self.notes.earlier_rows
            + self.notes.skipped
            + self.earlier.rows
            + self.earlier.skipped
            + rejected;
        if !(is_at_end || matches!(most, Threshold::Count(_))) || !most.is_passed(rejected, records) {
            return Ok(());
        }
        let count = counted(rejected, "bad row");
        let share = if is_at_end { format!("{count} in {records}") } else { format!("{count} or more") };
        let cause = format!("{reason}; the file has {share}, and `max_rejected` allows {most}");
        Err(Fault::bad_file(cause, "fix the rows, or raise `max_rejected`").at_line(*line))
    }

    /// Fails a file that has bad rows and no good one.
    fn refuse_if_all_bad(&self) -> Result<(), Fault> {
        let Some((line, reason)) =
            self.notes.first_reject.as_ref().filter(|_| self.notes.rows + self.earlier.rows == 0)
        else {
            return Ok(());
        };
        let remedy = match self.format {
            Format::Csv | Format::Tsv => {
                "check that the file has its `header`, and the rule's `format`, `encoding`, `delimiter`, `skip_top`, `decimal_separator`, `columns` and `key`"
                    .to_owned()
            }
            Format::Xlsx => "check the rule's `records`, `header`, `columns` and `key`; if the header has two rows, or is \
                             further down, set `skip_top` to the number of rows above its last"
                .to_owned(),
            Format::Jsonl => format!(
                "check the rule's `encoding`, `columns` and `key`; an array, or records of several lines, need {}",
                read_as(Format::Json)
            ),
            Format::Json | Format::Xml => "check the rule's `records`, `columns` and `key`".to_owned(),
            Format::Avro | Format::Parquet | Format::Blob => "check the rule's `columns` and `key`".to_owned(),
        };
        Err(Fault::bad_file(format!("{reason}, and the file has no good row"), remedy).at_line(*line))
    }
}

fn no_column_is_kept() -> Fault {
    let remedy = "check its `header` and `delimiter`, or add its names for the columns to their `from`";
    Fault::bad_file("the file has none of the columns that `columns` keeps", remedy)
}
