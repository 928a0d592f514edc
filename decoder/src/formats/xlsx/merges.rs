//! Fills the value of merged cells down, into each row that they span.

use std::collections::BTreeMap;
use std::io::{self, Read};

use calamine::Dimensions;

use super::cell::Cell;

#[derive(Default)]
pub struct Merges {
    /// The merged ranges that span several rows and have yet to start, with the next one last.
    coming: Vec<Dimensions>,
    /// By column: the last row of the range that is open there, and its value.
    open: BTreeMap<usize, (u32, Cell)>,
}

impl Merges {
    pub fn new(mut ranges: Vec<Dimensions>) -> Self {
        ranges.retain(|range| range.end.0 > range.start.0);
        ranges.sort_by_key(|range| std::cmp::Reverse(range.start));
        Self { coming: ranges, open: BTreeMap::new() }
    }

    /// Rows count from 0, and come in order. One with no value of its own is only the lower half of a tall row, and
    /// must not be given.
    pub fn fill(&mut self, row: u32, cells: &mut Vec<Cell>) {
        self.open.retain(|_, (last_row, _)| *last_row >= row);
        for (column, (_, value)) in &self.open {
            cells.resize_with(cells.len().max(column + 1), Cell::default);
            if cells[*column] == Cell::Empty {
                cells[*column] = value.clone();
            }
        }
        while let Some(range) = self.coming.pop_if(|range| range.start.0 <= row) {
            let column = range.start.1 as usize;
            if let Some(value) =
                cells.get(column).filter(|cell| range.start.0 == row && **cell != Cell::Empty)
            {
                self.open.insert(column, (range.end.0, value.clone()));
            }
        }
    }
}

/// A sheet lists its merged cells after its rows. Searching for the word is far quicker than parsing up to it.
pub fn mentions_merges(mut sheet: impl Read) -> io::Result<bool> {
    const WORD: &[u8] = b"mergeCell";
    let mut text = Vec::new();
    while sheet.by_ref().take(64 << 10).read_to_end(&mut text)? > 0 {
        if memchr::memmem::find(&text, WORD).is_some() {
            return Ok(true);
        }
        text.drain(..text.len().saturating_sub(WORD.len()));
    }
    Ok(false)
}
