//! Notices a last row that holds the sums of the rows above it.

use blobsluice_config::RowPattern;
use blobsluice_model::batch::ColumnView;
use blobsluice_model::types::ColumnType;

use crate::excerpt::excerpt;
use crate::typing::{approximate, shown};

/// Rows with no number, such as the date of a report, may follow the totals.
const MOST_FOOTERS: usize = 3;
/// In a column with fewer numbers than this, the last is often the sum of the others by chance.
const MANY_TERMS: u64 = 4;
const LABELS: [&str; 20] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "insgesamt",
    "totale",
    "totaal",
    "totalt",
    "totaux",
    "somme",
    "suma",
    "razem",
    "celkem",
    "итого",
    "всего",
    "合计",
    "合計",
];

#[derive(Default)]
pub struct Totals {
    /// Each field's sum over all the rows so far.
    columns: Vec<Sum>,
    rows: u64,
    last: Option<LastRow>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    /// How many numbers are not 0. The count stops at [`MANY_TERMS`].
    terms: u64,
    filled: u64,
}

/// The last row that has a number, if one of its numbers could be a sum.
struct LastRow {
    line: u64,
    /// How each field spells its numbers and dates.
    cells: Vec<Cell>,
    rows_above: u64,
}

enum Cell {
    Empty,
    Number(f64),
    Other(String),
}

impl Cell {
    fn at(kind: ColumnType, view: ColumnView<'_>, row: usize) -> Self {
        match shown(view, kind, row) {
            Some(text) if kind.is_number() => Self::Number(text.parse().unwrap_or_default()),
            Some(text) if !text.trim().is_empty() => Self::Other(text),
            _ => Self::Empty,
        }
    }
}

impl Totals {
    /// Adds one batch, whose `columns` are in the order of the file's fields.
    pub fn add(&mut self, columns: &[(ColumnType, ColumnView<'_>)], lines: &[[u8; 8]]) {
        let rows = lines.len();
        self.columns.resize(columns.len(), Sum::default());
        for (sum, &(kind, view)) in self.columns.iter_mut().zip(columns) {
            sum.add(kind, view, rows);
        }
        let has_number =
            |row: &usize| columns.iter().any(|(kind, view)| kind.is_number() && !view.is_null(*row));
        if let Some(row) = (0..rows).rev().take(1 + MOST_FOOTERS).find(has_number) {
            let (line, rows_above) = (u64::from_le_bytes(lines[row]), self.rows + row as u64);
            let has_sum = self.columns.iter().zip(columns).any(|(sum, &(kind, view))| {
                number(kind, view, row).is_some_and(|last| sum.is_totalled_by(last, true))
            });
            let cells = columns.iter().map(|&(kind, view)| Cell::at(kind, view, row));
            self.last = has_sum.then(|| LastRow { line, cells: cells.collect(), rows_above });
        } else if rows > MOST_FOOTERS {
            self.last = None;
        }
        self.rows += rows as u64;
    }

    /// The row's line and the warning, if there is such a row. `stray_texts` are the lines at which a column of
    /// numbers or dates has its only text.
    pub fn warning(&self, names: &[&str], stray_texts: &[u64]) -> Option<(u64, String)> {
        let LastRow { line, cells, rows_above } = self.last.as_ref()?;
        let texts =
            || cells.iter().filter_map(|cell| if let Cell::Other(text) = cell { Some(text) } else { None });
        let says_total = texts().any(|text| is_label(text));
        let numbers = cells.iter().enumerate().filter_map(|(field, cell)| match cell {
            Cell::Number(number) => Some((field, *number)),
            _ => None,
        });
        let (sums, others): (Vec<_>, Vec<_>) =
            numbers.partition(|(field, number)| self.columns[*field].is_totalled_by(*number, says_total));
        let &(field, sum) = sums.first()?;

        // 1, 2, 3 is a sum too, so the weaker signs count only where chance is unlikely.
        let has_many_digits = sum.to_string().trim_matches(['-', '0']).len() >= 3;
        let has_many_terms = self.columns[field].terms >= MANY_TERMS;
        let is_gap =
            |field: usize| matches!(cells[field], Cell::Empty) && self.columns[field].filled >= *rows_above;
        let has_gap = is_gap(0)
            || ((0..cells.len()).any(is_gap) && (has_many_digits || has_many_terms || sums.len() > 1));
        let has_other_label = texts().count() == 1 && others.is_empty() && has_many_digits && has_many_terms;
        let is_stray = stray_texts.contains(line);
        if !(says_total || is_stray || has_other_label || (has_gap && others.len() <= sums.len())) {
            return None;
        }

        let remedy = match cells.iter().find(|cell| !matches!(cell, Cell::Empty)) {
            Some(Cell::Other(label)) => format!("set {}", skip_rows_for(label)),
            _ => "it starts with no label for `skip_rows` to match, so have it sent with one, or set `skip_bottom` \
                  if all the rule's CSV or xlsx files end so"
                .to_owned(),
        };
        let rebuild = if is_stray { ", and run `resync --rebuild`" } else { "" };
        let (sum, name) = (excerpt(&sum.to_string()), names[field]);
        let cause =
            format!("{sum} in column {name} is the sum of the rows above, and this totals row loads as data");
        Some((*line, format!("line {line}: {cause}; {remedy}{rebuild}")))
    }
}

/// The key and value that skip the rows whose first filled cell is this one, as YAML spells them.
pub fn skip_rows_for(cell: &str) -> String {
    let pattern = RowPattern::matching(cell).replace('\'', "''");
    format!("`skip_rows: '{pattern}'`")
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
        let is_near = |sum: f64, share: f64| (sum - last).abs() <= last.abs() * share;
        match says_total {
            _ if last == 0.0 => false,
            true => is_near(above, 1e-3) || is_near(above / 2.0, 1e-9),
            false => self.terms > 2 && is_near(above, 1e-9),
        }
    }
}

fn is_label(text: &str) -> bool {
    let text = text.to_lowercase();
    text.split(|it: char| !it.is_alphabetic()).any(|word| LABELS.contains(&word))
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
