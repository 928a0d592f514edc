//! Notices a row at the end of a file that holds the sums of rows above it.

use std::ops::Range;

use blobsluice_config::RowPattern;
use blobsluice_model::batch::ColumnView;
use blobsluice_model::report::Fix;
use blobsluice_model::types::ColumnType;

use crate::excerpt::{excerpt, is_withholding};
use crate::typing::{approximate, shown};
use crate::warning::Warning;

/// How many rows may follow the totals, such as an average or the date of a report.
const MAX_FOOTERS: usize = 3;
/// In a column with fewer numbers than this, the last is often the sum of the others by chance.
const MANY_TERMS: u64 = 4;
/// Only so much of a cell is looked at and kept. One may be as large as a record.
const CELL_BYTES: usize = 1 << 10;
#[rustfmt::skip]
const LABELS: [&str; 27] = [
    "total", "totals", "subtotal", "overall", "sum", "summe", "zwischensumme", "gesamt", "gesamtsumme",
    "insgesamt", "totale", "totaal", "totalt", "totaux", "somme", "suma", "razem", "celkem",
    "yhteensä", "összesen", "toplam", "ukupno", "итого", "всего", "合计", "合計", "总计",
];

/// One batch's columns, in the order of the file's fields.
type Columns<'a> = [(ColumnType, ColumnView<'a>)];

#[derive(Default)]
pub struct Totals {
    /// Each field's sum over all the rows so far.
    columns: Vec<Sum>,
    rows: u64,
    /// The rows among the last few in which some number could be a sum.
    candidates: Vec<Candidate>,
    /// The line of the last row that has a number.
    last_line: u64,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    /// How many numbers are not 0. The count stops at [`MANY_TERMS`].
    terms: u64,
    filled: u64,
}

struct Candidate {
    line: u64,
    /// One for each field.
    cells: Vec<Cell>,
    rows_above: u64,
    /// Each field's running sum, with this row included.
    sums: Vec<Sum>,
    /// The row totals only the group of rows since an earlier labelled row, and `sums` are those of that group.
    is_subtotal: bool,
    /// The first cells of the later rows that have numbers, such as `VAT` or `Average`.
    later_labels: Vec<String>,
}

enum Cell {
    Empty,
    Number(f64),
    Other(String),
}

impl Cell {
    fn at(kind: ColumnType, view: ColumnView<'_>, row: usize) -> Self {
        let is_long = !kind.is_fixed_width() && !view.is_null(row) && view.bytes(row).len() > CELL_BYTES;
        if is_long && !kind.is_number() {
            return Self::Other(start_of(view.bytes(row)).to_owned());
        }
        match shown(view, kind, row) {
            Some(text) if kind.is_number() => Self::Number(text.parse().unwrap_or_default()),
            Some(text) if !text.trim().is_empty() => Self::Other(text),
            _ => Self::Empty,
        }
    }
}

impl Totals {
    pub fn add(&mut self, columns: &Columns<'_>, lines: &[[u8; 8]], is_kept: &dyn Fn(usize) -> bool) {
        let rows = lines.len();
        self.columns.resize(columns.len(), Sum::default());
        for (sum, &(kind, view)) in self.columns.iter_mut().zip(columns) {
            sum.add(kind, view, rows);
        }
        let all_rows = self.rows + rows as u64;
        self.candidates.retain(|it| all_rows - it.rows_above <= 1 + MAX_FOOTERS as u64);
        let has_number =
            |row: &usize| columns.iter().any(|(kind, view)| kind.is_number() && !view.is_null(*row));
        let ending = (rows.saturating_sub(1 + MAX_FOOTERS)..rows).filter(has_number);
        let last = ending.clone().next_back();
        for row in ending {
            self.last_line = u64::from_le_bytes(lines[row]);
            let first_text = first_text(columns, row);
            for earlier in &mut self.candidates {
                earlier.later_labels.extend(first_text.map(str::to_owned));
            }
            let is_labelled = first_text.and_then(label_in).is_some();
            if (is_labelled || Some(row) == last) && is_kept(row) {
                self.candidates.extend(self.candidate(columns, row, rows, is_labelled));
            }
        }
        self.rows = all_rows;
    }

    /// `rows` is the length of the batch, all of which has been added.
    fn candidate(
        &self,
        columns: &Columns<'_>,
        row: usize,
        rows: usize,
        is_labelled: bool,
    ) -> Option<Candidate> {
        let total_of = |field: usize, rows: Range<usize>| {
            let (kind, view) = columns[field];
            rows.filter_map(|row| number(kind, view, row)).sum::<f64>()
        };
        let with_total = |field: usize, total: f64| Sum { total, ..self.columns[field] };
        let in_file =
            |field: usize| with_total(field, self.columns[field].total - total_of(field, row + 1..rows));
        let has_sum = |sum: &dyn Fn(usize) -> Sum| {
            columns.iter().enumerate().any(|(field, &(kind, view))| {
                number(kind, view, row).is_some_and(|last| sum(field).is_totalled_by(last, true))
            })
        };
        let found = |sum: &dyn Fn(usize) -> Sum, is_subtotal| Candidate {
            line: self.last_line,
            cells: columns.iter().map(|&(kind, view)| Cell::at(kind, view, row)).collect(),
            rows_above: self.rows + row as u64,
            sums: (0..columns.len()).map(sum).collect(),
            is_subtotal,
            later_labels: Vec::new(),
        };
        if has_sum(&in_file) {
            return Some(found(&in_file, false));
        } else if !is_labelled {
            return None;
        }
        let earlier_label =
            (0..row).rfind(|above| first_text(columns, *above).and_then(label_in).is_some())?;
        let in_group = |field: usize| with_total(field, total_of(field, earlier_label + 1..row + 1));
        has_sum(&in_group).then(|| found(&in_group, true))
    }

    /// The row's line and the warning, if there is such a row. `stray_texts` are the lines at which a column of
    /// numbers or dates has its only text.
    pub fn warning(&self, names: &[&str], stray_texts: &[u64]) -> Option<(u64, Warning)> {
        // The advice for a subtotal covers the other groups too, so it comes first.
        let subtotals = self.candidates.iter().filter(|row| row.is_subtotal);
        subtotals.chain(&self.candidates).find_map(|row| {
            let is_stray = stray_texts.contains(&row.line);
            let (field, sum) = row.likely_sum(row.line == self.last_line, is_stray)?;
            let (line, Warning { text: remedy, fixes }) = (row.line, row.remedy(field, sum));
            // The labels may have made a column of numbers text.
            let rebuild =
                if is_stray || !row.later_labels.is_empty() { ", and run `resync --rebuild`" } else { "" };
            let (sum, name) = (excerpt(&sum.to_string()), names[field]);
            let cause = format!(
                "{sum} in column {name} is the sum of the rows above, and this totals row loads as data"
            );
            Some((line, Warning::new(format!("line {line}: {cause}; {remedy}{rebuild}"), fixes)))
        })
    }
}

impl Candidate {
    /// The first field that holds a sum, with that sum, unless chance would explain it. `is_last` says that no later
    /// row has a number, and `is_stray` that this row has the only text of a column of numbers or dates.
    fn likely_sum(&self, is_last: bool, is_stray: bool) -> Option<(usize, f64)> {
        let cells = &self.cells;
        let texts =
            || cells.iter().filter_map(|cell| if let Cell::Other(text) = cell { Some(text) } else { None });
        let says_total = texts().any(|text| label_in(text).is_some());
        let numbers = cells.iter().enumerate().filter_map(|(field, cell)| match cell {
            Cell::Number(number) => Some((field, *number)),
            _ => None,
        });
        let (sums, others): (Vec<_>, Vec<_>) =
            numbers.partition(|(field, number)| self.sums[*field].is_totalled_by(*number, says_total));
        let &(field, sum) = sums.first()?;

        // 1, 2, 3 is a sum too, so the weaker signs count only where chance is unlikely.
        let has_many_digits = sum.to_string().trim_matches(['-', '0']).len() >= 3;
        let has_many_terms = self.sums[field].terms >= MANY_TERMS;
        // A number in the first cell is more often an id than a sum.
        let has_several_sums = sums.len() > 1 && field > 0;
        let is_gap =
            |field: usize| matches!(cells[field], Cell::Empty) && self.sums[field].filled >= self.rows_above;
        let has_gap = is_gap(0)
            || ((0..cells.len()).any(is_gap) && (has_many_digits || has_many_terms || has_several_sums));
        let has_other_label = texts().count() == 1
            && others.is_empty()
            && has_many_terms
            && (has_many_digits || sum.abs() >= 100.0);
        let has_weaker_sign = is_stray || has_other_label || (has_gap && others.len() <= sums.len());
        (says_total || (is_last && has_weaker_sign)).then_some((field, sum))
    }

    fn remedy(&self, field: usize, sum: f64) -> Warning {
        let Some(Cell::Other(text)) = self.cells.iter().find(|cell| !matches!(cell, Cell::Empty)) else {
            return "it starts with no label for `skip_rows` to match, so have it sent with one, or set `skip_bottom` \
                    if all the rule's CSV or xlsx files end so"
                .to_owned().into();
        };
        if is_withholding() {
            return "set `skip_rows` to match its first cell".to_owned().into();
        }
        // Each group's subtotal may have the group's name beside the label.
        let group_label = label_in(text).filter(|_| self.is_subtotal);
        let first =
            group_label.map_or_else(|| RowPattern::matching(text), |label| format!(r"(?i)\b{label}\b"));
        let later =
            self.later_labels.iter().filter(|it| group_label.is_none() || label_in(it) != group_label);
        let later: String = later.map(|it| "|".to_owned() + &RowPattern::matching(it)).collect();
        let mut remedy = format!("set {}", skip_rows(&first));
        let mut patterns = vec![first.clone()];
        if !later.is_empty() {
            let both = first + &later;
            remedy += &format!(", or {} if the rows after it are not data either", skip_rows(&both));
            patterns.push(both);
        }
        if !self.is_subtotal && self.sums[field].is_doubled_by_subtotals(sum) {
            remedy += ", and extend it to match the subtotals above";
        }
        Warning::new(remedy, patterns.into_iter().map(|pattern| Fix::of_rule("skip_rows", pattern)))
    }
}

/// The key and value that skip the rows whose first filled cell is this one, as YAML spells them.
pub fn skip_rows_for(cell: &str) -> String {
    skip_rows(&RowPattern::matching(cell))
}

fn skip_rows(pattern: &str) -> String {
    format!("`skip_rows: '{}'`", pattern.replace('\'', "''"))
}

impl Sum {
    fn add(&mut self, kind: ColumnType, view: ColumnView<'_>, rows: usize) {
        let filled = view.count_filled(rows);
        self.filled += filled as u64;
        if !kind.is_number() {
            return;
        }
        let numbers = (0..rows).filter_map(|row| number(kind, view, row));
        let terms = numbers.clone().filter(|number| *number != 0.0);
        self.terms += terms.take((MANY_TERMS - self.terms) as usize).count() as u64;
        self.total += match kind {
            ColumnType::Integer if filled == rows => view.fixed_values().map(i128::from).sum::<i128>() as f64,
            ColumnType::Decimal if filled == rows => view.byte_values().map(approximate).sum(),
            _ => numbers.sum(),
        };
    }

    /// `last` is among the terms. A row that says that it is a total may be rounded, or come after subtotals.
    fn is_totalled_by(self, last: f64, says_total: bool) -> bool {
        let above = self.total - last;
        match (says_total, last == 0.0) {
            // Amounts that cancel out, as in a journal.
            (true, true) => self.terms > 1 && above.abs() < 1e-6,
            (true, false) => is_near(above, last, 1e-3) || self.is_doubled_by_subtotals(last),
            (false, true) => false,
            (false, false) => self.terms > 2 && is_near(above, last, 1e-9),
        }
    }

    fn is_doubled_by_subtotals(self, last: f64) -> bool {
        last != 0.0 && is_near((self.total - last) / 2.0, last, 1e-9)
    }
}

fn is_near(sum: f64, wanted: f64, share: f64) -> bool {
    (sum - wanted).abs() <= wanted.abs() * share
}

/// The row's first filled cell, if it is text.
fn first_text<'a>(columns: &Columns<'a>, row: usize) -> Option<&'a str> {
    match columns.iter().find(|(_, view)| !view.is_null(row))? {
        (ColumnType::Text, view) => Some(start_of(view.bytes(row))),
        _ => None,
    }
}

fn start_of(cell: &[u8]) -> &str {
    cell[..cell.len().min(CELL_BYTES)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// The word of `text` that says that its row is a total.
fn label_in(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let mut words = text.split(|it: char| !it.is_alphabetic());
    words.find_map(|word| LABELS.iter().copied().find(|label| *label == word))
}

#[inline(always)]
fn number(kind: ColumnType, view: ColumnView<'_>, row: usize) -> Option<f64> {
    match kind {
        _ if view.is_null(row) => None,
        ColumnType::Integer => Some(view.fixed(row) as f64),
        ColumnType::Float => Some(f64::from_bits(view.fixed(row).cast_unsigned())),
        ColumnType::Decimal => Some(approximate(view.bytes(row))),
        _ => None,
    }
}
