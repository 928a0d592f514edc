//! What a column's values showed while they were converted, kept until their rows are sure to load.

use strum::EnumCount;

use crate::excerpt::{Example, excerpt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount)]
pub enum Remark {
    /// A time lost digits past the microsecond.
    CutDigits,
    /// `2.155` was read with a decimal point, and has another reading.
    OpenSeparator,
    ProvenPoint,
    /// `05.06.2026` was read with the month first, against the custom.
    OpenMonthFirst,
    ProvenMonthFirst,
    /// The zone's clocks showed the time twice.
    RepeatedTime,
    /// A decimal in a key is not in its shortest spelling, so `1.1` and `1.10` would be one row.
    LongKeySpelling,
    /// A text column got a JSON string.
    String,
    /// A text column got a value that its file gives another type.
    NotText,
}

/// The first value that drew each remark.
#[derive(Default)]
pub struct Remarks {
    /// By remark: the example, and its row in the unfinished batch. Finishing the batch turns the row into a line.
    first: [Option<(Option<usize>, Example)>; Remark::COUNT],
}

impl Remarks {
    #[inline]
    pub fn note(&mut self, remark: Remark, row: usize, text: &str) {
        if !self.has(remark) {
            self.first[remark as usize] = Some((Some(row), Example { line: 0, text: excerpt(text) }));
        }
    }

    #[inline]
    pub fn has(&self, remark: Remark) -> bool {
        self.first[remark as usize].is_some()
    }

    pub fn get(&self, remark: Remark) -> Option<&Example> {
        self.first[remark as usize].as_ref().map(|(_, example)| example)
    }

    /// Forgets those of the unfinished batch's rows after the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        for first in &mut self.first {
            first.take_if(|(row, _)| row.is_some_and(|row| row >= rows));
        }
    }

    /// `lines` are those of the finished batch's rows.
    pub fn finish(&mut self, lines: &[[u8; 8]]) {
        for (row, example) in self.first.iter_mut().flatten() {
            if let Some(line) = row.take().and_then(|row| lines.get(row)) {
                example.line = u64::from_le_bytes(*line);
            }
        }
    }
}
