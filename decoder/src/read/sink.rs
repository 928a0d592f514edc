//! Where a format's reader puts the fields and records of one file or archive member.

use std::collections::HashMap;
use std::ops::Range;

use blobsluice_config::{Format, Limits, OnBadRow, Pipeline, Rule, Target};
use blobsluice_model::Fault;
use blobsluice_model::load::Reject;
use blobsluice_model::names::normalise;
use blobsluice_model::report::Finding;
use blobsluice_model::table::MAX_COLUMNS;
use blobsluice_model::types::ColumnType;

use super::batches::Batches;
use super::roles::{Address, Roles};
use super::survey::Surveyor;
use crate::typing::{Converter, Policy, Value};

/// The most that the rejects table keeps of a record.
pub const RAW_BYTES: usize = 64 << 10;

pub const NUL: &str = "the record holds a NUL character";

/// Why a reader stops before the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// A table or column is missing, a value does not fit, or a spelling needs the rest of the file as proof.
    Misfit,
    /// The head of the file was all that was asked for.
    Enough,
    Fault(Fault),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// A column as one file knows it.
pub struct FileField {
    pub name: String,
    /// The type that the file itself gives it, if any.
    pub kind: ColumnType,
    pub policy: Policy,
    pub is_key: bool,
}

pub enum Work<'a> {
    Survey(Surveyor),
    Build(Batches<'a>),
}

impl Work<'_> {
    /// Gives the reason if it is a bad row.
    #[inline]
    fn row<'v>(
        &mut self,
        fields: &[FileField],
        roles: &Roles,
        address: Address,
        line: u64,
        values: impl Iterator<Item = (usize, Value<'v>)> + Clone,
    ) -> Result<Option<String>, Halt> {
        match self {
            Self::Survey(surveyor) => Ok(surveyor.row(fields, address.client, line, values)?),
            Self::Build(batches) => batches.row(fields, roles, address, line, values),
        }
    }
}

pub struct Sink<'a> {
    /// In such a file `1,50` is no number, unless the rule says so. Set it before the first field.
    pub split_by_commas: bool,
    pub(super) work: Work<'a>,
    pub(super) fields: Vec<FileField>,
    pub(super) roles: Roles,
    pub(super) notes: Notes,
    rule: &'a Rule,
    limits: &'a Limits,
    declared: HashMap<String, ColumnType>,
    records_left: u64,
}

#[derive(Default)]
pub struct Notes {
    pub rows: u64,
    pub rejected: u64,
    first_reject: Option<(u64, String)>,
    pub warnings: Vec<(&'static str, String)>,
    /// `None` unless someone will read them.
    pub findings: Option<Vec<Finding>>,
}

impl<'a> Sink<'a> {
    /// It stops its reader after `most_records`.
    pub fn new(pipeline: &'a Pipeline, target: &Target, work: Work<'a>, most_records: u64) -> Self {
        let (rule, limits, roles) = (&pipeline.rules()[target.rule], &pipeline.limits, Roles::new(target));
        let declared = rule.columns.iter().map(|(name, kind)| (normalise(name), (*kind).into())).collect();
        let (fields, notes) = Default::default();
        Self {
            split_by_commas: false,
            work,
            fields,
            roles,
            notes,
            rule,
            limits,
            declared,
            records_left: most_records,
        }
    }

    pub fn rule(&self) -> &'a Rule {
        self.rule
    }

    pub fn limits(&self) -> &'a Limits {
        self.limits
    }

    pub fn record_limit(&self) -> usize {
        self.limits.record_size.as_u64() as usize
    }

    /// The reason to give for a record past the limit.
    pub fn oversize(&self) -> String {
        format!("the record is larger than {} (`limits.record_size`)", self.limits.record_size)
    }

    /// Adds a field, and gives its number. Two fields may have one name.
    pub fn field(&mut self, name: &str, kind: ColumnType) -> Result<usize, Halt> {
        let number = self.roles.len();
        if number == self.limits.columns.min(MAX_COLUMNS) {
            return Err(Halt::Fault(Fault::bad_file(
                format!("the file has more than {number} columns (`limits.columns`)"),
                "check `delimiter`, `header` and `records`, or have the file split",
            )));
        }
        let name = match name.trim() {
            "" => format!("column_{}", number + 1),
            _ => name.replace('\0', "_"),
        };
        let declared =
            if self.declared.is_empty() { None } else { self.declared.get(&normalise(&name)).copied() };
        let policy = Policy::new(self.rule, declared, self.split_by_commas);
        if let Some(is_key) = self.roles.add(&name) {
            self.fields.push(FileField { name, kind, policy, is_key });
        }
        Ok(number)
    }

    pub fn name_of(&self, field: usize) -> &str {
        self.roles.stored(field).map_or("", |stored| &self.fields[stored].name)
    }

    /// Takes a record's values by field number, each field at most once. The others are NULL.
    #[inline]
    pub fn row<'v>(
        &mut self,
        line: u64,
        values: impl Iterator<Item = (usize, Value<'v>)> + Clone,
        raw: &dyn Fn(&Sink) -> String,
    ) -> Result<(), Halt> {
        let unfit = if self.roles.are_plain() {
            self.work.row(&self.fields, &self.roles, Address::default(), line, values)?
        } else {
            let stored = values.clone().filter_map(|(field, value)| Some((self.roles.stored(field)?, value)));
            match self.roles.address(values) {
                Ok(Some(address)) => self.work.row(&self.fields, &self.roles, address, line, stored)?,
                Ok(None) => None,
                Err(reason) => Some(reason),
            }
        };
        match unfit {
            Some(reason) => self.reject(line, &reason, &raw(self)),
            None => {
                self.notes.rows += 1;
                self.count()
            }
        }
    }

    /// Whether a reader may use a tuned path. Tests turn them all off, to compare them with the simple ones.
    pub fn is_tuned(&self) -> bool {
        #[cfg(test)]
        return crate::testing::IS_TUNED.get();
        #[cfg(not(test))]
        true
    }

    /// Whether [`Self::run`] is worth a try: a first row has been taken, and none needs a look at its key.
    pub fn takes_runs(&self) -> bool {
        let is_endless = self.records_left > u64::from(u32::MAX);
        self.notes.rows > 0
            && is_endless
            && self.roles.are_plain()
            && matches!(self.work, Work::Build(_))
            && self.is_tuned()
    }

    /// Takes the records at these lines a column at a time: `fill` adds a value for each to a field's converter.
    /// If it fails, none is taken, and they are to be given one by one.
    pub fn run(
        &mut self,
        lines: Range<u64>,
        fill: impl FnMut(usize, &mut Converter) -> Option<()>,
    ) -> Result<bool, Halt> {
        let Work::Build(batches) = &mut self.work else { return Ok(false) };
        let is_taken = batches.run(&self.fields, lines.clone(), fill)?;
        self.notes.rows += if is_taken { lines.end - lines.start } else { 0 };
        Ok(is_taken)
    }

    pub fn reject(&mut self, line: u64, reason: &str, raw: &str) -> Result<(), Halt> {
        if self.rule.on_bad_row == OnBadRow::Fail {
            let remedy = "mend the row, or set `on_bad_row: reject` to load the others";
            return Err(Fault::bad_file(storable(reason), remedy).at_line(line).into());
        }
        self.notes.rejected += 1;
        self.notes.first_reject.get_or_insert_with(|| (line, storable(reason)));
        if let Work::Build(builder) = &mut self.work {
            builder.reject(Reject { line, reason: storable(reason), raw: storable(raw) })?;
        }
        self.count()
    }

    /// Only the first warning on each topic is kept.
    pub fn warn_once(&mut self, topic: &'static str, warning: impl FnOnce() -> String) {
        if self.notes.warnings.iter().all(|(said, _)| *said != topic) {
            self.notes.warnings.push((topic, storable(&warning())));
        }
    }

    pub fn warn_of_cut_digits(&mut self, field: usize) {
        let warning = cut_digits(self.name_of(field));
        self.warn_once(CUT, || warning);
    }

    /// Tells `check` how the file was read.
    pub fn found(&mut self, name: &str, value: impl FnOnce() -> String) {
        if let Some(findings) = &mut self.notes.findings {
            findings.push(Finding { name: name.to_owned(), value: value() });
        }
    }

    pub fn skipped_titles(&mut self, titles: usize, header_line: u64) {
        if titles > 0 {
            self.found("title lines skipped", || titles.to_string());
            self.warn_once("titles", || {
                format!(
                    "the header was taken from line {header_line}, and the title above it skipped; \
                     set `skip_top` to choose otherwise, or to silence this"
                )
            });
        }
    }

    /// Once the file has been read to its end.
    pub(super) fn refuse_if_all_bad(&self) -> Result<(), Fault> {
        let Some((line, reason)) = self.notes.first_reject.as_ref().filter(|_| self.notes.rows == 0) else {
            return Ok(());
        };
        let remedy = match self.rule.format {
            Format::Csv | Format::Tsv => {
                "check the rule's `format`, `encoding`, `delimiter`, `skip_top`, `decimal_separator` and `columns`"
            }
            Format::Jsonl => {
                "check the rule's `encoding` and `columns`; an array, or records of several lines, need `format: json`"
            }
            _ => "check the rule's `format`, `records` and `columns`",
        };
        Err(Fault::bad_file(format!("{reason}, and the file has no good row"), remedy).at_line(*line))
    }

    #[inline]
    fn count(&mut self) -> Result<(), Halt> {
        self.records_left -= 1;
        if self.records_left == 0 { Err(Halt::Enough) } else { Ok(()) }
    }
}

pub const CUT: &str = "cut";

pub fn cut_digits(column: &str) -> String {
    format!(
        "values in column {column} lost digits: a time ends at the microsecond, and a float at about 16 digits"
    )
}

/// Text that a database takes, of a bounded length.
fn storable(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(RAW_BYTES)];
    kept.replace('\0', "␀") + if kept.len() < text.len() { "…" } else { "" }
}

/// The reason to give for a value that its column cannot hold.
pub fn unfit(value: Value<'_>, column: &str, kind: ColumnType) -> String {
    let text = value.spelled();
    format!("`{}` is no {kind}, as column {column} needs", &text[..text.floor_char_boundary(80)])
}
