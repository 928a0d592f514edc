//! Splits many regular rows at once, so that their cells can be typed a column at a time.
//!
//! A regular row is one line with a cell for each field, some of them filled, and quotes only around cells. A
//! run ends before any other row, and `Splitter` takes that one. Tests hold the two to the same results.

use fearless_simd::{Level, Simd, dispatch};

use super::masks::{BLOCK, masks};
use super::split::CsvDialect;
use crate::formats::nulls::Nulls;
use crate::typing::{Converter, Value};

/// Small enough for a run's text and its cells' offsets to stay in the processor's nearest cache.
const RUN_BYTES: usize = 16 << 10;

pub struct Run<'r> {
    /// The delimiter and the quote are each NUL if the dialect has none.
    delimiter: u8,
    quote: u8,
    nulls: Nulls<'r>,
    /// Where each cell starts, and then where the next row does.
    starts: Vec<u16>,
    width: usize,
    pub rows: usize,
    unescaped: String,
}

impl<'r> Run<'r> {
    /// `None` for a dialect with escapes, line ends of its own, or symbols of several bytes.
    pub fn new(dialect: &CsvDialect, nulls: Nulls<'r>) -> Option<Self> {
        let byte = |symbol: &str| match symbol.as_bytes() {
            [] => Some(0),
            [b'\r' | b'\n'] => None,
            [only] => Some(*only),
            _ => None,
        };
        let (delimiter, quote) = (byte(&dialect.delimiter)?, byte(&dialect.quote)?);
        let is_simple = dialect.escape.is_empty() && dialect.line_end.is_empty() && delimiter != quote;
        is_simple.then_some(Self {
            delimiter,
            quote,
            nulls,
            starts: Vec::new(),
            width: 0,
            rows: 0,
            unescaped: String::new(),
        })
    }

    /// The bytes that the rows take.
    pub fn length(&self) -> usize {
        self.starts[self.rows * self.width].into()
    }

    /// Finds the regular rows of `width` cells at the start of `text`. It reads no further than the row after them.
    pub fn split(&mut self, text: &str, width: usize) {
        let text = &text.as_bytes()[..text.len().min(RUN_BYTES)];
        if self.starts.len() <= text.len() + BLOCK {
            self.starts.resize(1 + text.len() + BLOCK, 0);
        }
        self.width = width;
        self.rows = dispatch!(Level::new(), simd => self.scan(simd, text));
    }

    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, text: &[u8]) -> usize {
        let (mut rows, mut cells) = (0, 0);
        // What the last byte of the previous block was.
        let (mut was_inside, mut was_closing, mut was_cr, mut was_end) = (0, 0, 0, 1);
        for block in (0..text.len()).step_by(BLOCK) {
            let [delimiters, quotes, lf, cr, nul] =
                masks(simd, &text[block..], [self.delimiter, self.quote, b'\n', b'\r', 0]);
            // From each opening quote up to its closing one. A doubled quote closes and opens again.
            let inside = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |bits, shift| bits ^ bits << shift)
                ^ was_inside;
            let (ends, closing) = ((delimiters | lf) & !inside, quotes & !inside);
            let after_closing = closing << 1 | was_closing;
            let irregular = nul
                | (lf | cr) & inside
                | (cr << 1 | was_cr) & !lf
                | after_closing & !(ends | cr | quotes)
                | quotes & inside & !(after_closing | ends << 1 | was_end);
            (was_inside, was_closing, was_cr, was_end) =
                (0u64.wrapping_sub(inside >> 63), closing >> 63, cr >> 63, ends >> 63);

            // Eight at a time whether there are so many or not, which spares the processor a guess for each.
            let mut left = ends;
            for starts in self.starts[1 + cells..][..BLOCK].as_chunks_mut::<8>().0 {
                for start in starts {
                    *start = (block + 1) as u16 + left.trailing_zeros() as u16;
                    left &= left.wrapping_sub(1);
                }
                if left == 0 {
                    break;
                }
            }
            let mut line_ends = lf & irregular.wrapping_sub(1) & !irregular;
            while line_ends != 0 {
                let so_far = cells + (ends & (line_ends ^ (line_ends - 1))).count_ones() as usize;
                if so_far != (rows + 1) * self.width || !self.is_filled(text, rows) {
                    return rows;
                }
                (rows, line_ends) = (rows + 1, line_ends & (line_ends - 1));
            }
            if irregular != 0 {
                break;
            }
            cells += ends.count_ones() as usize;
        }
        rows
    }

    /// It may miss a row whose only content is a quoted delimiter or the like, which is then no regular one.
    #[inline(always)]
    fn is_filled(&self, text: &[u8], row: usize) -> bool {
        let line = &text[self.starts[row * self.width].into()..self.starts[(row + 1) * self.width].into()];
        // No white space starts with a byte from 0xe4 on, nor with 0xc3 to 0xe0.
        line.iter().any(|byte| {
            matches!(byte, b'!'..=b'~' | 0xc3..=0xe0 | 0xe4..) && ![self.delimiter, self.quote].contains(byte)
        })
    }

    /// Gives `converter` the cells of one field. `None` if one does not fit.
    pub fn fill(&mut self, text: &str, field: usize, converter: &mut Converter) -> Option<()> {
        let is_last = field + 1 == self.width;
        for row in 0..self.rows {
            let &[start, next] = self.starts[row * self.width + field..].first_chunk()?;
            let mut cell = text.get(start.into()..usize::from(next) - 1)?;
            if is_last {
                cell = cell.strip_suffix('\r').unwrap_or(cell);
            }
            let is_quoted = cell.as_bytes().first() == Some(&self.quote);
            if is_quoted {
                cell = cell.get(1..cell.len() - 1)?;
            }
            if self.nulls.has(cell) {
                converter.column.push_null();
                continue;
            }
            if is_quoted && let Some(first) = memchr::memchr(self.quote, cell.as_bytes()) {
                cell = undoubled(cell, first, &mut self.unescaped);
            }
            converter.push(Value::Loose(cell))?;
        }
        Some(())
    }
}

/// The cell with each doubled quote made single. `first` is the offset of its first quote.
fn undoubled<'a>(mut cell: &str, first: usize, out: &'a mut String) -> &'a str {
    let (quote, mut next) = (cell.as_bytes()[first], Some(first));
    out.clear();
    while let Some(at) = next {
        out.push_str(&cell[..=at]);
        cell = &cell[at + 2..];
        next = memchr::memchr(quote, cell.as_bytes());
    }
    out.push_str(cell);
    out
}
