//! Where a format's reader puts the fields and records of one file or archive member.

mod batches;
mod builder;
mod capacity;
mod field;
mod header;
mod notes;
mod record;
mod review;
mod roles;
mod selection;
mod surveyor;
mod totals;
mod verdict;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use blobsluice_config::{Format, Limits, OnBadRow, PathColumn, Pipeline, Rule, Target};
use blobsluice_model::Fault;
use blobsluice_model::load::Reject;
use blobsluice_model::report::{Finding, Fix};

pub use self::batches::{Batches, Output};
pub use self::builder::Hints;
use self::field::{FileField, Origin, PathValue};
pub use self::notes::{Ending, Notes};
pub use self::review::HEAD_RECORDS;
use self::roles::{Address, Role, Roles};
pub use self::surveyor::{Surveyed, Surveyor};
use crate::excerpt::Example;
use crate::halt::Halt;
use crate::portion::Earlier;
use crate::rejects::storable;
use crate::shaping::{ColumnRules, Filter, Flattener};
use crate::text::{Text, Utf8Example};
use crate::typing::{Converter, Value};
use crate::unpack::Content;
use crate::warning::Warning;

/// What a sink does with the records: learn what their table needs, or pack them into batches.
#[expect(clippy::large_enum_variant, reason = "a file has one, which never moves")]
pub enum Work<'a> {
    Survey(Surveyor),
    Build(Batches<'a>),
}

impl Work<'_> {
    /// Takes one record. If it is a bad row, gives the reason.
    #[inline]
    fn row<'v>(
        &mut self,
        fields: &[FileField],
        roles: &Roles,
        filter: Option<&mut Filter<'_>>,
        address: Address,
        line: u64,
        values: impl Iterator<Item = (usize, Value<'v>)> + Clone,
    ) -> Result<Option<String>, Halt> {
        match self {
            Self::Survey(surveyor) => Ok(surveyor.row(fields, address.client, line, values)?),
            Self::Build(batches) => batches.row(fields, roles, filter, address, line, values),
        }
    }
}

pub struct Sink<'a> {
    /// The file's delimiter is a comma, so `1,50` is not a number unless the rule says so. Set it before adding a field.
    pub split_by_commas: bool,
    pub(crate) format: Format,
    pub(crate) work: Work<'a>,
    /// The fields that are typed. Their numbers may differ from the reader's.
    pub(crate) fields: Vec<FileField>,
    pub(crate) roles: Roles,
    pub(crate) notes: Notes,
    /// What earlier loads took of a file that has grown.
    pub(crate) earlier: Earlier,
    rule: &'a Rule,
    limits: &'a Limits,
    columns: ColumnRules<'a>,
    filter: Option<Filter<'a>>,
    flattener: Flattener,
    /// The name and the role of each of the reader's fields.
    reader_fields: Vec<(String, Role)>,
    /// By the flattener's node.
    leaf_roles: HashMap<usize, Role>,
    /// Those that have no fields yet.
    path_columns: Vec<PathColumn>,
    path_values: Rc<[PathValue]>,
    /// The fields that values come to under more than one name, or from both the file and its path.
    shared_fields: Vec<usize>,
    /// The normalised names of all the file's columns, if `minds_names`.
    seen: HashSet<String>,
    /// The first heading that `other_columns: fail` does not allow.
    refused: Option<String>,
    /// The file has a column that it does allow.
    has_named_column: bool,
    minds_names: bool,
    /// Each of the reader's values goes to the field of its own number, and nothing else looks at it.
    is_direct: bool,
    needs_single_rows: bool,
    utf8: Utf8Example,
    records_left: u64,
    name_bytes: usize,
}

impl<'a> Sink<'a> {
    /// The sink stops its reader after `most_records` records.
    pub fn new(pipeline: &'a Pipeline, target: &Target, work: Work<'a>, most_records: u64) -> Self {
        let rule = &pipeline.rules()[target.rule];
        let (roles, columns) = (Roles::new(rule, target), ColumnRules::new(pipeline, target));
        let is_plain = roles.are_plain() && target.path_columns.is_empty();
        Self {
            split_by_commas: false,
            format: target.format,
            work,
            fields: Vec::new(),
            notes: Notes::default(),
            earlier: Earlier::default(),
            rule,
            limits: &pipeline.limits,
            filter: rule.condition.as_ref().map(|condition| Filter::new(condition, rule.timezone.clone())),
            flattener: Flattener::default(),
            reader_fields: Vec::new(),
            leaf_roles: HashMap::new(),
            path_columns: target.path_columns.clone(),
            path_values: Rc::default(),
            shared_fields: Vec::new(),
            seen: HashSet::new(),
            refused: None,
            has_named_column: false,
            minds_names: !is_plain || !columns.is_empty(),
            is_direct: is_plain
                && rule.skip_rows.is_none()
                && rule.null_values.is_empty()
                && rule.condition.is_none(),
            needs_single_rows: rule.skip_rows.is_some(),
            roles,
            columns,
            utf8: Utf8Example::default(),
            records_left: most_records,
            name_bytes: 0,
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

    /// The content as text in this encoding, unless a byte order mark says otherwise.
    pub(crate) fn text<'c>(
        &self,
        content: Content<'c>,
        encoding: &'static encoding_rs::Encoding,
    ) -> Text<'c> {
        Text::new(content.stream(), encoding).watched(self.utf8.clone())
    }

    /// Takes a record's values by field number, each field at most once. The other fields are NULL. Readers of
    /// formats without types must already have turned the texts that mean NULL into `Value::Null`.
    #[inline]
    pub fn row<'v>(
        &mut self,
        line: u64,
        values: impl Iterator<Item = (usize, Value<'v>)> + Clone,
        raw: &dyn Fn(&Sink) -> String,
    ) -> Result<(), Halt> {
        if !self.is_direct {
            return self.shape_row(line, &Vec::from_iter(values), raw);
        }
        let unfit = self.work.row(&self.fields, &self.roles, None, Address::default(), line, values)?;
        self.count_row(line, unfit, raw)
    }

    /// Whether `skip_rows` takes the record that has these values.
    #[inline]
    pub fn skips<'v>(&self, mut values: impl Iterator<Item = Value<'v>>) -> bool {
        let is_filled = |value: &Value<'_>| !value.is_blank() && *value != Value::String("");
        self.rule.skip_rows.as_ref().is_some_and(|pattern| {
            values.find(is_filled).is_some_and(|first| pattern.matches(&first.spelled()))
        })
    }

    /// Counts a record that the rule leaves out.
    pub fn skip(&mut self, line: u64) -> Result<(), Halt> {
        self.notes.skipped += u64::from(line >= self.earlier.next_line);
        self.count()
    }

    /// `unfit` is the reason, if it is a bad row.
    #[inline]
    fn count_row(
        &mut self,
        line: u64,
        unfit: Option<String>,
        raw: &dyn Fn(&Sink) -> String,
    ) -> Result<(), Halt> {
        if let Some(reason) = unfit {
            return self.reject(line, &reason, &raw(self));
        }
        self.notes.rows += 1;
        self.notes.earlier_rows += u64::from(line < self.earlier.next_line);
        self.count()
    }

    /// Whether a reader may use a fast path. Tests turn all fast paths off, to compare them with the general ones.
    pub fn is_tuned(&self) -> bool {
        #[cfg(test)]
        return crate::testing::IS_TUNED.get();
        #[cfg(not(test))]
        true
    }

    /// Whether [`Self::run`] is worth a try: a first row has been taken, and each field has one source of values.
    pub fn takes_runs(&self) -> bool {
        let is_endless = self.records_left > u64::from(u32::MAX);
        self.notes.rows > 0
            && is_endless
            && !self.needs_single_rows
            && self.roles.are_met()
            && matches!(self.work, Work::Build(_))
            && self.is_tuned()
    }

    /// Takes the records at these lines a column at a time: `fill` adds a value for each to a field's converter.
    /// If it fails, none is taken, and they are to be given one by one.
    pub fn run(
        &mut self,
        lines: Range<u64>,
        mut fill: impl FnMut(usize, &mut Converter) -> Option<()>,
    ) -> Result<bool, Halt> {
        let Work::Build(batches) = &mut self.work else { return Ok(false) };
        let count = lines.end - lines.start;
        let fill_field = |field: usize, converter: &mut Converter| {
            if let Origin::Reader(number) = self.fields[field].origin {
                return fill(number, converter);
            }
            let (_, text) = self.path_values.iter().find(|(its, _)| *its == field)?;
            converter.push(text.as_deref().map_or(Value::Null, Value::Loose))?;
            converter.column.repeat_last(count as usize - 1);
            Some(())
        };
        let is_taken =
            count > 0 && batches.run(&self.fields, self.filter.as_mut(), lines.clone(), fill_field)?;
        if is_taken {
            self.notes.rows += count;
            self.notes.earlier_rows += self.earlier.next_line.saturating_sub(lines.start).min(count);
        }
        Ok(is_taken)
    }

    pub fn reject(&mut self, line: u64, reason: &str, raw: &str) -> Result<(), Halt> {
        if line < self.earlier.next_line {
            self.notes.earlier_rejected += 1;
            return self.count();
        }
        if self.rule.on_bad_row == OnBadRow::Fail {
            let remedy = "fix the row, or set `on_bad_row: reject` to load the others";
            return Err(Fault::bad_file(storable(reason), remedy).at_line(line).into());
        }
        self.notes.rejected += 1;
        self.notes.first_reject.get_or_insert_with(|| (line, storable(reason)));
        self.check_rejects(false)?;
        if let Work::Build(builder) = &mut self.work {
            let raw = if self.rule.withholds_values() { "" } else { raw };
            builder.reject(Reject { line, reason: storable(reason), raw: storable(raw) })?;
        }
        self.count()
    }

    /// Adds a warning, unless the file already has one on this topic.
    pub fn warn_once<W: Into<Warning>>(&mut self, topic: &'static str, warning: impl FnOnce() -> W) {
        if !self.has_warned(topic) {
            self.note_warning(topic, warning().into());
        }
    }

    fn note_warning(&mut self, topic: &'static str, warning: Warning) {
        self.notes.warnings.push((topic, Warning { text: storable(&warning.text), ..warning }));
    }

    fn has_warned(&self, topic: &str) -> bool {
        self.notes.warnings.iter().any(|(said, _)| *said == topic)
    }

    pub(crate) fn warn(&mut self, warning: impl Into<Warning>) {
        self.note_warning("", warning.into());
    }

    pub fn warn_of_cut_digits(&mut self, field: usize) {
        let name = self.name_of(field);
        let warning = format!("times in column {name} lost digits, since a time ends at the microsecond");
        self.warn_once("cut", || warning);
    }

    /// Warns if text that was read in a one-byte encoding is valid UTF-8. Call it once the text has been read.
    pub(crate) fn warn_of_utf8(&mut self) {
        if let Some(Example { line, text }) = self.utf8.take() {
            let text = format!(
                "line {line}: the file is valid UTF-8, and its {text} was read as other characters under its \
                 one-byte encoding; give such files a rule of their own with `encoding: utf-8`"
            );
            self.warn(Warning::new(text, [Fix::of_rule("encoding", "utf-8")]));
        }
    }

    /// Tells `check` how the file was read.
    pub fn found(&mut self, name: &str, value: impl FnOnce() -> String) {
        if let Some(findings) = &mut self.notes.findings {
            findings.push(Finding { name: name.to_owned(), value: value() });
        }
    }

    /// Notes where a grid's header is, and how many filled rows above it were passed over.
    pub fn skipped_titles(&mut self, titles: usize, header_line: u64) {
        self.notes.header_line = Some(header_line);
        if titles > 0 {
            self.found("title lines skipped", || titles.to_string());
            self.warn_once("titles", || {
                let text = format!(
                    "the header was taken from line {header_line}, and what stands above it was skipped; set \
                     `skip_top` to {} if that is so in all the rule's files, or to 0 if the first line is the header",
                    header_line - 1
                );
                Warning::new(text, [header_line - 1, 0].map(|lines| Fix::of_rule("skip_top", lines)))
            });
        }
    }

    #[inline]
    fn count(&mut self) -> Result<(), Halt> {
        self.records_left -= 1;
        if self.records_left == 0 { Err(Halt::Enough) } else { Ok(()) }
    }
}

/// The keys that read a file in a format that its extension does not have.
pub fn read_as(format: Format) -> String {
    format!("`format: {format}`, with `mapping: pattern` and a `pattern` that matches the file's name")
}
