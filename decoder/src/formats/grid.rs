//! What delimited files and spreadsheets share: title lines, a header, and rows that may be short or long.

use blobsluice_config::Rule;
use blobsluice_model::types::ColumnType;

use crate::read::{Halt, Sink};
use crate::typing::{Value, looks_typed};

/// How many rows decide what a file looks like.
pub const SAMPLE_ROWS: usize = 50;

/// The look of a row that is not empty.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub width: usize,
    has_one_filled: bool,
    first_filled: usize,
    /// Its first filled cell is no number or date.
    pub starts_with_name: bool,
    after_gap: bool,
}

impl Shape {
    /// `None` for an empty row.
    pub fn of<'a>(cells: impl ExactSizeIterator<Item = &'a str>, after_gap: bool) -> Option<Self> {
        let width = cells.len();
        let mut filled = cells.enumerate().filter(|(_, cell)| !cell.trim().is_empty());
        let (first_filled, first) = filled.next()?;
        Some(Self {
            width,
            has_one_filled: filled.next().is_none(),
            first_filled,
            starts_with_name: !looks_typed(first),
            after_gap,
        })
    }
}

/// How many of the first rows are titles: rows of one filled cell, above a row that heads a wider table.
pub fn titles(shapes: &[Shape], rule: &Rule) -> usize {
    let count = shapes.iter().take_while(|row| row.has_one_filled).count();
    let (Some(first), Some([header, rows @ ..])) = (shapes.first(), shapes.get(count..)) else { return 0 };
    let wide_rows = rows.iter().filter(|row| row.width > 1).count();
    let is_table = 2 * wide_rows > rows.len() || (rows.is_empty() && (header.after_gap || first.width > 1));
    // A data frame with its index and one column has the header `,name`.
    let is_indexed = first.width == 2 && first.first_filled == 1;
    let is_titled = is_table && header.starts_with_name && (count > 1 || header.after_gap || !is_indexed);
    if rule.header && rule.skip_top.is_none() && is_titled { count } else { 0 }
}

fn warn_of_blank_names(sink: &mut Sink) {
    if sink.rule().header && sink.rule().skip_top.is_none() {
        sink.warn_once("blank names", || {
            "the header leaves a column without a name; if the real header is further down, set `skip_top`"
                .to_owned()
        });
    }
}

/// Gives rows to a sink by the position of their cells.
pub struct Grid {
    /// The header's cells, or with no header as many as a row has.
    width: usize,
    /// The cells that have a field. Blank names at the header's end get one only when a value comes.
    fields: usize,
    named: usize,
    to_skip: u64,
}

impl Grid {
    pub fn headerless(rule: &Rule) -> Self {
        Self { width: usize::MAX, fields: 0, named: 0, to_skip: rule.skip_after_header }
    }

    pub fn under<'a>(
        header: impl Iterator<Item = &'a str>,
        rule: &Rule,
        sink: &mut Sink,
    ) -> Result<Self, Halt> {
        let names: Vec<&str> = header.collect();
        let named = names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
        for name in &names[..named] {
            sink.field(name, ColumnType::Untyped)?;
        }
        // A data frame's index has no name, and comes first.
        if names[..named].iter().skip(1).any(|name| name.trim().is_empty()) {
            warn_of_blank_names(sink);
        }
        Ok(Self { width: names.len(), fields: named, named, to_skip: rule.skip_after_header })
    }

    pub fn fields(&self) -> usize {
        self.fields
    }

    /// Whether `skip_after_header` takes the next row.
    pub fn skips(&mut self) -> bool {
        self.to_skip.checked_sub(1).map(|left| self.to_skip = left).is_some()
    }

    /// `filled` is the number of cells up to the last one that is not empty.
    #[inline]
    pub fn row<'a>(
        &mut self,
        sink: &mut Sink,
        line: u64,
        cells: impl ExactSizeIterator<Item = Value<'a>> + Clone,
        filled: usize,
        raw: &dyn Fn(&Sink) -> String,
    ) -> Result<(), Halt> {
        if filled > self.width {
            let reason = format!("the row has {filled} cells, and the header has {}", self.width);
            return sink.reject(line, &reason, &raw(sink));
        }
        let wanted = if self.width == usize::MAX && self.fields == 0 { cells.len() } else { filled };
        while self.fields < wanted {
            self.fields = 1 + sink.field("", ColumnType::Untyped)?;
            warn_of_blank_names(sink);
        }
        if cells.len() < self.named {
            sink.warn_once("short", || {
                format!("line {line} is the first row with fewer cells than the header; the rest are NULL")
            });
        }
        sink.row(line, cells.take(self.fields).enumerate(), raw)
    }
}
