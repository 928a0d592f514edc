//! Packs a file's records into batches whose columns have exactly the table's types.

use std::ops::Range;

use blobsluice_config::MaskKey;
use blobsluice_model::Fault;
use blobsluice_model::batch::{Batch, ColumnBuilder, ColumnView, row_count};
use blobsluice_model::table::{Demand, Table};
use blobsluice_model::types::ColumnType;

use super::capacity::SizeLimits;
use super::field::FileField;
use super::review::{Review, Reviewed};
use super::selection::Selection;
use super::surveyor::Surveyed;
use crate::halt::Halt;
use crate::shaping::{Filter, Scalar, Usage, keep_rows, masked};
use crate::typing::{Converter, Reading, Value, write_json_string};
use crate::warning::Warning;

/// What is known of a file before its rows come.
#[derive(Clone, Copy)]
pub struct Hints<'a> {
    pub surveyed: Option<&'a Surveyed>,
    /// The survey saw every value, so one that does not fit never will.
    pub settled: bool,
    pub rescues: bool,
    /// Earlier loads have taken the lines before this.
    pub first_line: u64,
    pub mask_key: Option<&'a MaskKey>,
}

pub struct Builder<'a> {
    pub table: &'a Table,
    /// The table's index in the plan.
    index: u32,
    hints: Hints<'a>,
    /// How many rows the finished batches have.
    pub rows: u64,
    deleted: ColumnBuilder,
    /// For each field that is bound: its column's position if it has one, and its values.
    columns: Vec<(Option<usize>, Converter)>,
    /// For the fields whose declared type is not that of their converter.
    probes: Vec<(usize, Converter)>,
    pub selection: Selection,
    rescued: ColumnBuilder,
    odd_values: Vec<u8>,
    lines: Vec<u8>,
    /// Roughly how many bytes the unfinished batch takes.
    pub bytes: usize,
    size_limits: Option<SizeLimits>,
    review: Review,
}

impl<'a> Builder<'a> {
    pub fn new(index: u32, table: &'a Table, hints: Hints<'a>) -> Self {
        let (columns, odd_values, lines, review) = Default::default();
        let size_limits = SizeLimits::of(table);
        let [rescued, deleted] = [ColumnType::Json, ColumnType::Boolean].map(ColumnBuilder::new);
        Self {
            table,
            index,
            hints,
            rows: 0,
            deleted,
            columns,
            probes: Vec::new(),
            selection: Selection::starting_at(hints.first_line),
            rescued,
            odd_values,
            lines,
            bytes: 0,
            size_limits,
            review,
        }
    }

    pub fn bound_fields(&self) -> usize {
        self.columns.len()
    }

    pub fn unfinished_rows(&self) -> usize {
        self.lines.len() / 8
    }

    /// Takes one record. If it is a bad row, gives the reason.
    #[inline]
    pub fn row<'v>(
        &mut self,
        fields: &[FileField],
        filter: Option<&mut Filter<'_>>,
        line: u64,
        deletes: bool,
        values: impl Iterator<Item = (usize, Value<'v>)>,
    ) -> Result<Option<String>, Halt> {
        if fields.len() != self.columns.len() {
            self.bind(fields)?;
        }
        let row = self.lines.len() / 8;
        for (field, value) in values {
            let converter = &mut self.columns[field].1;
            converter.column.pad_to(row);
            self.bytes += value.size();
            if converter.push(value).is_none()
                && let Some(reason) = self.set_aside(&fields[field], field, value, row)?
            {
                return Ok(Some(reason));
            }
        }
        // A row that deletes has only its key.
        match self.judge(fields, filter.filter(|_| !deletes), row) {
            Ok(is_wanted) => self.selection.add(row, line, is_wanted),
            Err(reason) => {
                self.take_back(row);
                return Ok(Some(reason));
            }
        }
        if !self.odd_values.is_empty() {
            self.odd_values.push(b'}');
            self.rescued.pad_to(row);
            self.rescued.push_bytes(&self.odd_values);
            self.bytes += self.odd_values.len();
            self.odd_values.clear();
        }
        if deletes {
            self.deleted.pad_to(row);
            self.deleted.push_fixed(1);
        }
        self.lines.extend_from_slice(&line.to_le_bytes());
        self.bytes += 8 * (1 + self.columns.len());
        Ok(None)
    }

    /// Takes a run of rows a column at a time, and says whether it did. It takes all of them or none.
    pub fn run(
        &mut self,
        fields: &[FileField],
        filter: Option<&mut Filter<'_>>,
        lines: Range<u64>,
        mut fill: impl FnMut(usize, &mut Converter) -> Option<()>,
    ) -> Result<bool, Halt> {
        if fields.len() != self.columns.len() {
            self.bind(fields)?;
        }
        let (row, count) = (self.lines.len() / 8, (lines.end - lines.start) as usize);
        let mut converters = self.columns.iter_mut().map(|(_, converter)| converter).enumerate();
        let filled = converters.try_for_each(|(field, converter)| {
            converter.column.pad_to(row);
            converter.column.reserve(count);
            fill(field, converter)
        });
        let rows = row..row + count;
        let has_gap = |((_, converter), field): (&(_, Converter), &FileField)| {
            field.is_needed && rows.clone().any(|row| is_blank(&converter.column, row))
        };
        let is_whole = filled.is_some() && !self.columns.iter().zip(fields).any(has_gap);
        let is_judged = filter.is_some() || self.size_limits.is_some() || !self.selection.is_new(lines.start);
        let judged = if is_judged { rows.clone() } else { row..row };
        let Some(wanted) = is_whole.then(|| self.judge_rows(fields, filter, judged)).flatten() else {
            self.take_back(row);
            return Ok(false);
        };
        for ((row, line), is_wanted) in rows.zip(lines.clone()).zip(wanted) {
            self.selection.add(row, line, is_wanted);
        }
        lines.for_each(|line| self.lines.extend_from_slice(&line.to_le_bytes()));
        self.bytes = self.lines.len()
            + self.columns.iter().map(|(_, it)| it.column.byte_size()).sum::<usize>()
            + self.rescued.byte_size();
        Ok(true)
    }

    /// Like [`Self::judge`] for many rows. `None` if one is bad.
    fn judge_rows(
        &mut self,
        fields: &[FileField],
        mut filter: Option<&mut Filter<'_>>,
        rows: Range<usize>,
    ) -> Option<Vec<bool>> {
        if let Some(filter) = filter.as_mut().filter(|_| self.probes.is_empty() && self.size_limits.is_none())
            && let Some(kept) = filter.keeps_rows(rows.clone(), &|field| &self.columns[field].1.column)
        {
            return Some(kept);
        }
        rows.map(|row| self.judge(fields, filter.as_deref_mut(), row).ok()).collect()
    }

    /// Whether `where` keeps a row whose values have been added, or the reason why it is a bad row.
    #[inline]
    fn judge(
        &mut self,
        fields: &[FileField],
        filter: Option<&mut Filter<'_>>,
        row: usize,
    ) -> Result<bool, String> {
        for (field, probe) in &mut self.probes {
            let Some(bytes) = self.columns[*field].1.column.value(row) else { continue };
            let text = String::from_utf8_lossy(bytes);
            if !probe.could_take(Value::Loose(&text)) {
                return Err(fields[*field].unfit(Value::Loose(&text), probe.column.kind()));
            }
        }
        if let Some(filter) = filter
            && !filter.keeps(&|field| Scalar::at(&self.columns[field].1.column, row))?
        {
            return Ok(false);
        }
        let Some(limits) = &self.size_limits else { return Ok(true) };
        let stored = self.columns.iter().zip(fields).filter(|((position, _), _)| position.is_some());
        limits.refusal(stored.map(|((_, it), field)| (&it.column, field)), row).map_or(Ok(true), Err)
    }

    /// Takes back the values from this row on.
    fn take_back(&mut self, row: usize) {
        self.odd_values.clear();
        self.columns.iter_mut().for_each(|(_, converter)| converter.truncate(row));
    }

    /// Rescues a value that does not fit, or takes its row back and gives the reason.
    #[cold]
    fn set_aside(
        &mut self,
        field: &FileField,
        number: usize,
        value: Value<'_>,
        row: usize,
    ) -> Result<Option<String>, Halt> {
        let Some(position) = self.columns[number].0.filter(|_| self.hints.settled) else {
            self.take_back(row);
            return if field.has_column() {
                Err(Halt::Misfit)
            } else {
                Ok(Some(field.unfit(value, ColumnType::Text)))
            };
        };
        let column = &self.table.columns[position];
        // A rescued value leaves a NULL, which would decide for the row.
        if self.hints.rescues && field.policy.declared.is_none() && !field.is_needed && !field.is_tested {
            self.odd_values.push(if self.odd_values.is_empty() { b'{' } else { b',' });
            write_json_string(&column.name, &mut self.odd_values);
            self.odd_values.push(b':');
            value.write_json(&mut self.odd_values);
            return Ok(None);
        }
        self.take_back(row);
        Ok(Some(field.unfit(value, column.kind)))
    }

    /// Finds the columns of the fields that are new.
    #[cold]
    pub fn bind(&mut self, fields: &[FileField]) -> Result<(), Halt> {
        let table = self.table;
        // A field that comes later can have the better claim to a column, and the survey knows of those.
        let header = self.hints.surveyed.map_or(&[][..], |surveyed| &surveyed.header);
        let mut names: Vec<_> =
            fields.iter().filter(|field| field.has_column()).map(|field| field.name.as_str()).collect();
        names.extend(header.iter().skip(names.len()).map(|field| field.name.as_str()));
        let bound = table.bind(&names);
        let positions: Vec<_> = self.columns.iter().filter_map(|(position, _)| *position).collect();
        if positions.iter().zip(&bound).any(|(position, now)| Some(*position) != *now) {
            return Err(Halt::Misfit);
        }
        self.columns.reserve(fields.len() - self.columns.len());
        // The next field's number among those that have columns.
        let mut number = positions.len();
        for field in &fields[self.columns.len()..] {
            if !field.has_column() {
                self.add_column(field, None, ColumnType::Text, field.policy.first_reading());
                continue;
            }
            let position = bound[number].ok_or(Halt::Misfit)?;
            let kind = table.columns[position].kind;
            let wanted = header.get(number).map_or(field.kind, |surveyed| surveyed.kind);
            let fits = match Demand::of(field.policy.declared.is_some(), self.hints.rescues) {
                Demand::Exactly => Some(kind) == field.policy.declared,
                Demand::Keep => kind != ColumnType::Untyped || wanted == kind,
                Demand::Widen => table.columns[position].joined(field.policy.kind_in(kind, wanted)) == kind,
            };
            if !fits {
                return Err(Halt::Misfit);
            }
            let reading = self.hints.surveyed.and_then(|surveyed| surveyed.readings.get(number).copied());
            let reading = reading.unwrap_or_else(|| field.policy.first_reading());
            self.add_column(field, Some(position), kind, reading);
            self.review.add_field(field, kind, self.hints.surveyed);
            number += 1;
        }
        Ok(())
    }

    fn add_column(&mut self, field: &FileField, position: Option<usize>, kind: ColumnType, reading: Reading) {
        if field.clear.is_some() {
            self.probes.extend(field.probe().map(|probe| (self.columns.len(), probe)));
        }
        self.columns.push((position, Converter::new(kind, field.policy.clone(), reading)));
    }

    /// The warnings about the file's values. Call it once the last batch is finished.
    pub fn warnings(&mut self, fields: &[FileField], has_header: bool) -> Vec<Warning> {
        let stored = self
            .columns
            .iter()
            .zip(fields)
            .filter_map(|((position, it), field)| Some(((*position)?, it, field)));
        let (fields, remarks): (Vec<_>, Vec<_>) =
            stored.clone().map(|(_, it, field)| (field, &it.remarks)).unzip();
        let mut warnings = self.review.warnings(&fields, &remarks, has_header);
        warnings.extend(
            stored
                .into_iter()
                .find_map(|(position, _, field)| field.warning_for(&self.table.columns[position]))
                .map(Warning::from),
        );
        warnings
    }

    /// The rows since the last batch, if any of them is kept.
    pub fn finish(
        &mut self,
        file: u32,
        member: &str,
        fields: &[FileField],
        is_last: bool,
    ) -> Result<Option<Batch>, Fault> {
        let rows = self.unfinished_rows();
        if rows == 0 {
            return Ok(None);
        }
        let pack = |column: &mut ColumnBuilder, position| {
            column.pad_to(rows);
            column.finish(position)
        };
        let mut batch = Batch {
            file,
            member: member.to_owned(),
            table: self.index,
            lines: std::mem::take(&mut self.lines).into(),
            columns: Vec::with_capacity(self.columns.len()),
            rescued: (self.rescued.rows() > 0).then(|| pack(&mut self.rescued, 0)),
            deleted: (self.deleted.rows() > 0).then(|| pack(&mut self.deleted, 0)),
        };
        let (lines, kept) = (batch.lines.as_chunks().0, self.selection.finish(rows));
        let is_kept = |row: usize| kept.as_ref().is_none_or(|kept| kept[row]);
        let (mut kinds, mut stored) = (Vec::new(), Vec::new());
        for ((position, converter), field) in self.columns.iter_mut().zip(fields) {
            converter.remarks.finish(lines);
            let column = pack(&mut converter.column, position.unwrap_or_default());
            batch.columns.push(match field.usage {
                Usage::Stored => column,
                Usage::Masked => {
                    let key =
                        self.hints.mask_key.ok_or_else(|| Fault::bug("a column is masked with no key"))?;
                    masked(&column, rows, is_kept, key)
                }
                _ => continue,
            });
            kinds.push(converter.column.kind());
            stored.push(field);
        }
        let columns = kinds.iter().copied().zip(batch.columns.iter().map(ColumnView::trusted)).collect();
        self.review.add_batch(
            &Reviewed { columns, lines, is_kept: &is_kept, is_last },
            &stored,
            self.hints.surveyed,
        );
        if let Some(kept) = &kept {
            keep_rows(&mut batch, kinds.into_iter(), kept);
        }
        (self.rows, self.bytes) = (self.rows + row_count(&batch) as u64, 0);
        Ok(Some(batch).filter(|batch| row_count(batch) > 0))
    }
}

/// Whether a row's value is NULL, or only spaces.
#[inline]
fn is_blank(column: &ColumnBuilder, row: usize) -> bool {
    let is_filled = |bytes: &[u8]| {
        column.kind().is_fixed_width()
            || bytes.first().is_some_and(u8::is_ascii_graphic)
            || !String::from_utf8_lossy(bytes).trim().is_empty()
    };
    !column.value(row).is_some_and(is_filled)
}
