//! Looks over a file's finished batches for what loads without a fault, and may not be what its sender meant.

use blobsluice_config::RowPattern;
use blobsluice_model::batch::ColumnView;
use blobsluice_model::report::Fix;
use blobsluice_model::types::ColumnType;

use super::field::{FileField, Origin};
use super::surveyor::Surveyed;
use super::totals::{Totals, skip_rows_for};
use crate::excerpt::Example;
use crate::shaping::Usage;
use crate::typing::{Obstacle, Profile, Remark, Remarks};
use crate::warning::{Warning, separators};

/// How many records make the head of a file, which stands for all of it where a sample is enough.
pub const HEAD_RECORDS: u64 = 10_000;
/// When files are joined end to end, the header of each may still start with one of these.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const FIRST_ROW_REMEDY: &str = ", or, if the row holds units or is the real header, match it with `skip_rows`, or set \
                                `skip_after_header` or `skip_top` if all the rule's files have such a row";

#[derive(Default)]
pub struct Review {
    /// A profile for each field whose column is text without being declared so.
    profiles: Vec<Option<Box<Profile>>>,
    totals: Totals,
    rows: u64,
    first_line: u64,
    repeated_header: Option<u64>,
}

/// A finished batch, with its columns in the order of the file's fields.
pub struct Reviewed<'a> {
    pub columns: Vec<(ColumnType, ColumnView<'a>)>,
    pub lines: &'a [[u8; 8]],
    /// Whether the row with this number will be loaded.
    pub is_kept: &'a dyn Fn(usize) -> bool,
    pub is_last: bool,
}

impl Review {
    /// Starts to watch the next field, whose column has the type `kind`.
    pub fn add_field(&mut self, field: &FileField, kind: ColumnType, surveyed: Option<&Surveyed>) {
        let expected = surveyed.and_then(|it| *it.expected.get(self.profiles.len())?);
        let is_in_question =
            kind == ColumnType::Text && (field.kind == ColumnType::Untyped || expected.is_some());
        let mut profile = is_in_question.then(|| Profile::new(&field.policy, expected)).flatten();
        if let Some(profile) = &mut profile {
            profile.decides_type =
                surveyed.is_some_and(|it| it.was_text.get(self.profiles.len()) == Some(&false));
        }
        if surveyed.is_some_and(|it| it.has_decimal_commas) {
            profile.iter_mut().for_each(Profile::stand_beside_decimal_commas);
        }
        self.profiles.push(profile.map(Box::new));
    }

    pub fn add_batch(&mut self, batch: &Reviewed<'_>, fields: &[&FileField], surveyed: Option<&Surveyed>) {
        let line = |row: usize| u64::from_le_bytes(batch.lines[row]);
        if self.rows == 0 {
            self.first_line = line(0);
        }
        // A survey has seen why each column is text. Without one, it was text before, and the head is enough.
        let mut total = surveyed.map_or(HEAD_RECORDS, |it| it.rows);
        if batch.is_last {
            total = total.min(self.rows + batch.lines.len() as u64);
        }
        let wanted = batch.lines.len().min(total.saturating_sub(self.rows) as usize);
        for (profile, (_, view)) in self.profiles.iter_mut().zip(&batch.columns) {
            let Some(profile) = profile else { continue };
            for row in (0..wanted).filter(|row| !view.is_null(*row)) {
                if profile.is_settled(total) || (surveyed.is_none() && profile.starts_as_plain_text()) {
                    break;
                }
                profile.observe(line(row), str::from_utf8(view.bytes(row)).unwrap_or_default());
            }
        }
        let own = batch.columns.iter().zip(fields).filter(|(_, field)| field.origin != Origin::Path);
        let (columns, fields): (Vec<_>, Vec<&FileField>) =
            own.map(|(column, field)| (*column, *field)).unzip();
        // A second header would have made every column text.
        if self.repeated_header.is_none() && columns.iter().all(|(kind, _)| *kind == ColumnType::Text) {
            let is_header = |row: &usize| {
                let mut cells = columns.iter().zip(&fields).filter(|(_, field)| field.usage != Usage::Masked);
                (batch.is_kept)(*row)
                    && cells.all(|((_, view), field)| {
                        let cell = view.bytes(*row);
                        cell.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(cell)
                            == field.heading.as_bytes()
                    })
            };
            let clear = fields.iter().filter(|field| field.usage != Usage::Masked).count();
            self.repeated_header = (0..batch.lines.len()).find(is_header).filter(|_| clear > 1).map(line);
        }
        self.totals.add(&columns, batch.lines, batch.is_kept);
        self.rows += batch.lines.len() as u64;
    }

    /// `remarks` are by field. `has_header` says that the file is a grid with one.
    pub fn warnings(
        &mut self,
        fields: &[&FileField],
        remarks: &[&Remarks],
        has_header: bool,
    ) -> Vec<Warning> {
        let names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
        for ((profile, field), remarks) in self.profiles.iter_mut().zip(fields).zip(remarks) {
            let Some(profile) = profile else { continue };
            profile.has_strings = remarks.has(Remark::String) || field.kind != ColumnType::Untyped;
        }
        let stray_texts: Vec<u64> = self.profiles.iter().flatten().filter_map(|it| it.lone_text()).collect();
        let own = fields.iter().filter(|field| field.origin != Origin::Path);
        let own_names: Vec<&str> = own.map(|field| field.name.as_str()).collect();
        // One row is one warning, however many columns it spoils.
        let mut by_line = Vec::from_iter(self.totals.warning(&own_names, &stray_texts));
        if let Some(line) = self.repeated_header.filter(|_| has_header) {
            let key = skip_rows_for(&fields[0].heading);
            let text =
                format!("the header is repeated, and loads as data; set {key}, and run `resync --rebuild`");
            let fix = Fix::of_rule("skip_rows", RowPattern::matching(&fields[0].heading));
            by_line.push((line, Warning::new(format!("line {line}: {text}"), [fix])));
        }
        let has_odd_first_row =
            has_header && stray_texts.iter().filter(|it| **it == self.first_line).count() > 1;
        let explained: Vec<u64> = by_line.iter().map(|(line, _)| *line).collect();
        let mut warnings: Vec<Warning> = by_line.into_iter().map(|(_, warning)| warning).collect();
        let mut has_spoken_of_first_row = false;
        for ((profile, name), remarks) in self.profiles.iter().zip(&names).zip(remarks) {
            let Some(profile) = profile else { continue };
            let is_first_row_odd = has_header && profile.lone_text() == Some(self.first_line);
            for Obstacle { line, cause, remedy, fixes } in
                profile.obstacles(name, remarks, is_first_row_odd && has_odd_first_row)
            {
                let is_first_row = is_first_row_odd && line == self.first_line;
                if explained.contains(&line) || (is_first_row && has_spoken_of_first_row) {
                    continue;
                }
                has_spoken_of_first_row |= is_first_row;
                let row_remedy = if is_first_row { FIRST_ROW_REMEDY } else { "" };
                let text = format!(
                    "line {line}: {cause}, so the column is text; {remedy}{row_remedy}; then run `resync --rebuild`"
                );
                warnings.push(Warning::new(text, fixes));
            }
        }
        warnings.extend(of_remarks(&names, remarks));
        warnings
    }
}

/// One warning of each kind, for the first column that has cause for it.
fn of_remarks(names: &[&str], remarks: &[&Remarks]) -> Vec<Warning> {
    let kinds = [
        (
            Remark::CutDigits,
            None,
            "lost digits, since a time ends at the microsecond; to keep them, declare it as `text` in `columns`",
        ),
        (
            Remark::OpenSeparator,
            Some(Remark::ProvenPoint),
            "was read with `.` as the decimal separator, which nothing in the file proves; set `decimal_separator` \
             to `.` or `,`, in a rule of its own if other files differ",
        ),
        (
            Remark::OpenMonthFirst,
            Some(Remark::ProvenMonthFirst),
            "was read with the month first, though dots usually put the day first; if they do here, give such \
             files a rule of their own with `date_order: dmy`, and otherwise declare `formats` for the column",
        ),
        (
            Remark::RepeatedTime,
            None,
            "occurred twice as the clocks went back, and was read as the earlier; only an offset in the file can \
             tell the two apart, as `timezone` cannot",
        ),
        (
            Remark::LongKeySpelling,
            None,
            "is part of the key and was read as a number, so that 1.1 and 1.10 are one row; declare it as `text` \
             or as `decimal` in `columns`, and run `resync --rebuild`",
        ),
    ];
    let warning = |(remark, proof, text): (Remark, Option<Remark>, &str)| {
        let (name, Example { line, text: value }) =
            names.iter().zip(remarks).find_map(|(name, remarks)| Some((name, remarks.get(remark)?)))?;
        let is_settled = proof.is_some_and(|proof| remarks.iter().any(|remarks| remarks.has(proof)));
        let fixes = match remark {
            Remark::CutDigits => vec![Fix::of_type(name, "text")],
            Remark::OpenSeparator => separators(),
            Remark::OpenMonthFirst => vec![Fix::of_rule("date_order", "dmy")],
            Remark::LongKeySpelling => ["text", "decimal"].map(|kind| Fix::of_type(name, kind)).into(),
            _ => Vec::new(),
        };
        (!is_settled).then(|| Warning::new(format!("line {line}: {value} in column {name} {text}"), fixes))
    };
    kinds.into_iter().filter_map(warning).collect()
}
