//! Finds the header among the first rows of a delimited file or a sheet. Pure.

use blobsluice_config::Rule;

use crate::typing::looks_typed;

/// How many rows decide what a file looks like.
pub const SAMPLE_ROWS: usize = 50;

/// The outline of a row that is not empty.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub width: usize,
    filled: usize,
    first_filled: usize,
    /// The number of cells up to the last filled one.
    extent: usize,
    /// A bit for each of the first 64 cells that starts as a number or a date does.
    figures: u64,
    /// Its first filled cell is not a number or date.
    starts_with_name: bool,
    /// Its first filled cell ends in a colon, as `Account:` does.
    is_labelled: bool,
    after_gap: bool,
}

impl Shape {
    /// `None` for an empty row.
    pub fn of<'a>(cells: impl ExactSizeIterator<Item = &'a str>, after_gap: bool) -> Option<Self> {
        let width = cells.len();
        let mut filled = cells.map(str::trim_start).enumerate().filter(|(_, cell)| !cell.is_empty());
        let (first_filled, first) = filled.next()?;
        let mut shape = Self {
            width,
            filled: 0,
            first_filled,
            extent: 0,
            figures: 0,
            starts_with_name: !looks_typed(first),
            is_labelled: first.trim_end().ends_with(':'),
            after_gap,
        };
        for (position, cell) in [(first_filled, first)].into_iter().chain(filled) {
            (shape.filled, shape.extent) = (shape.filled + 1, position + 1);
            let is_figure =
                matches!(cell.as_bytes(), [b'0'..=b'9', ..] | [b'-' | b'$' | b'.', b'0'..=b'9', ..]);
            if is_figure && position < 64 {
                shape.figures |= 1 << position;
            }
        }
        Some(shape)
    }

    /// Whether it is a row of names, and most of `rows` fit under it and have a figure in one and the same column.
    pub fn heads_typed(&self, rows: &[Self]) -> bool {
        let is_most =
            |test: &dyn Fn(&Self) -> bool| 2 * rows.iter().filter(|row| test(row)).count() > rows.len();
        self.filled > 1
            && self.figures == 0
            && is_most(&|row| row.extent <= self.width)
            && (0..self.extent.min(64)).any(|position| is_most(&|row| row.figures & (1 << position) != 0))
    }
}

/// Whether these first rows are so plainly a header and its rows that no more need be looked at. Lines above a
/// header are few or narrow.
pub fn starts_plainly(shapes: &[Shape]) -> bool {
    let Some([header, rows @ ..]) = <&[Shape; 8]>::try_from(shapes).ok() else { return false };
    header.width >= 5
        && header.filled == header.width
        && rows.iter().all(|row| row.width == header.width && !row.after_gap && 2 * row.filled > row.width)
        && header.heads_typed(rows)
}

/// How many of the first rows stand above the header.
pub fn titles(shapes: &[Shape], rule: &Rule) -> usize {
    if !rule.header || rule.skip_top.is_some() {
        return 0;
    }
    (1..shapes.len()).find(|count| is_preamble(shapes, *count)).unwrap_or_else(|| lone_cells(shapes))
}

/// Whether the first `count` rows are narrower lines, such as `Account:,Current`, above a table of typed rows.
fn is_preamble(shapes: &[Shape], count: usize) -> bool {
    let (above, header, rows) = (&shapes[..count], &shapes[count], &shapes[count + 1..]);
    let stands_apart = |line: &Shape| {
        // Were the rows no wider than the line, it would be their header, with one long row beneath it.
        let is_narrower = || 2 * rows.iter().filter(|row| row.extent > line.extent).count() > rows.len();
        (line.extent < header.extent && is_narrower())
            || (header.after_gap && (line.filled < header.filled || line.is_labelled))
    };
    above.iter().all(stands_apart) && header.heads_typed(rows)
}

/// How many of the first rows have one filled cell, above a row that heads a wider table.
fn lone_cells(shapes: &[Shape]) -> usize {
    let count = shapes.iter().take_while(|row| row.filled == 1).count();
    let (Some(first), Some([header, rows @ ..])) = (shapes.first(), shapes.get(count..)) else { return 0 };
    let wide_rows = rows.iter().filter(|row| row.width > 1).count();
    let is_table = 2 * wide_rows > rows.len() || (rows.is_empty() && (header.after_gap || first.width > 1));
    // A data frame with its index and one column has the header `,name`.
    let is_indexed = first.width == 2 && first.first_filled == 1;
    let is_titled = is_table && header.starts_with_name && (count > 1 || header.after_gap || !is_indexed);
    if is_titled { count } else { 0 }
}

/// How many columns on the left are empty in all of these rows.
pub fn margin(shapes: &[Shape]) -> usize {
    shapes.iter().map(|row| row.first_filled).min().unwrap_or(0)
}
