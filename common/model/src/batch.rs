//! Builds and reads the packed columns of a [`Batch`], with no allocation per cell.
//! `proto/blobsluice/v1/batch.proto` gives the encodings.

use std::ops::Range;

use blobsluice_proto::Encoding;
pub use blobsluice_proto::{Batch, Column as PackedColumn};

use crate::fault::{Fault, Result};
use crate::types::ColumnType;

/// A decoder closes a batch once its buffers pass this size, so a batch is at most this and one record.
pub const BATCH_BYTES: usize = 1 << 20;

pub fn encoding_of(kind: ColumnType) -> Encoding {
    match kind {
        ColumnType::Untyped => Encoding::Untyped,
        ColumnType::Boolean => Encoding::Boolean,
        ColumnType::Integer => Encoding::Integer,
        ColumnType::Decimal => Encoding::Decimal,
        ColumnType::Float => Encoding::Float,
        ColumnType::Date => Encoding::Date,
        ColumnType::Time => Encoding::Time,
        ColumnType::Timestamp => Encoding::Timestamp,
        ColumnType::TimestampTz => Encoding::TimestampTz,
        ColumnType::Text => Encoding::Text,
        ColumnType::Json => Encoding::Json,
        ColumnType::Bytes => Encoding::Bytes,
    }
}

pub fn row_count(batch: &Batch) -> usize {
    batch.lines.len() / 8
}

pub fn lines(batch: &Batch) -> impl Iterator<Item = u64> {
    batch.lines.as_chunks().0.iter().map(|line| u64::from_le_bytes(*line))
}

/// The bytes in the batch's buffers.
pub fn byte_size(batch: &Batch) -> usize {
    let columns = batch.columns.iter().chain(&batch.rescued).chain(&batch.deleted);
    batch.lines.len() + columns.map(|it| it.validity.len() + it.values.len() + it.ends.len()).sum::<usize>()
}

#[derive(Debug)]
pub struct ColumnBuilder {
    kind: ColumnType,
    rows: usize,
    /// A bit for each row, at least as far as the last that is NULL.
    nulls: Vec<u8>,
    values: Vec<u8>,
    ends: Vec<u8>,
}

impl ColumnBuilder {
    pub fn new(kind: ColumnType) -> Self {
        Self { kind, rows: 0, nulls: Vec::new(), values: Vec::new(), ends: Vec::new() }
    }

    #[inline]
    pub fn kind(&self) -> ColumnType {
        self.kind
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline]
    pub fn byte_size(&self) -> usize {
        self.values.len() + self.ends.len()
    }

    #[inline]
    pub fn push_null(&mut self) {
        if self.kind.is_fixed_width() {
            self.values.extend_from_slice(&[0; 8]);
        } else {
            self.push_end();
        }
        self.set_null(self.rows);
        self.rows += 1;
    }

    /// Makes a row NULL. Its value stays in the buffers, and is never read.
    #[inline]
    pub fn set_null(&mut self, row: usize) {
        if self.nulls.len() <= row / 8 {
            self.nulls.resize(row / 8 + 64, 0);
        }
        self.nulls[row / 8] |= 1 << (row % 8);
    }

    /// Makes room for so many more short values.
    pub fn reserve(&mut self, rows: usize) {
        self.values.reserve(8 * rows);
        self.ends.reserve(if self.kind.is_fixed_width() { 0 } else { 4 * rows });
    }

    pub fn extend_fixed(&mut self, values: impl ExactSizeIterator<Item = i64>) {
        self.rows += values.len();
        append(&mut self.values, values.map(i64::to_le_bytes));
    }

    /// Adds many variable-width values at once. `ends` are the offsets in `values` at which they end.
    pub fn extend_bytes(&mut self, values: &[u8], ends: impl ExactSizeIterator<Item = u32>) {
        let before = self.values.len() as u32;
        self.rows += ends.len();
        append(&mut self.ends, ends.map(|end| (before + end).to_le_bytes()));
        self.values.extend_from_slice(values);
    }

    /// Adds its last row so many more times.
    pub fn repeat_last(&mut self, count: usize) {
        let Some(last) = self.value(self.rows - 1).map(<[u8]>::to_vec) else {
            return self.pad_to(self.rows + count);
        };
        if self.kind.is_fixed_width() {
            self.rows += count;
            self.values.extend(last.repeat(count));
        } else {
            self.extend_bytes(
                &last.repeat(count),
                (1..count as u32 + 1).map(|number| number * last.len() as u32),
            );
        }
    }

    /// Adds NULLs until the column has so many rows.
    #[inline]
    pub fn pad_to(&mut self, rows: usize) {
        while self.rows < rows {
            self.push_null();
        }
    }

    /// Adds a value of a fixed-width type. A float is given as its bits.
    #[inline]
    pub fn push_fixed(&mut self, value: i64) {
        debug_assert!(self.kind.is_fixed_width());
        self.values.extend_from_slice(&value.to_le_bytes());
        self.rows += 1;
    }

    /// Adds a value of a variable-width type.
    #[inline]
    pub fn push_bytes(&mut self, value: &[u8]) {
        self.push_with(|values| values.extend_from_slice(value));
    }

    /// Adds a value of a variable-width type, which `write` appends.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        debug_assert!(!self.kind.is_fixed_width());
        write(&mut self.values);
        self.push_end();
        self.rows += 1;
    }

    /// The bytes of a row that has been added. `None` for NULL, and past the last row.
    #[inline]
    pub fn value(&self, row: usize) -> Option<&[u8]> {
        if row >= self.rows || self.nulls.get(row / 8).is_some_and(|bits| bits & (1 << (row % 8)) != 0) {
            return None;
        }
        if self.kind.is_fixed_width() {
            return self.values.get(row * 8..row * 8 + 8);
        }
        let end = |row: usize| u32::from_le_bytes(self.ends.as_chunks().0[row]) as usize;
        self.values.get(row.checked_sub(1).map_or(0, end)..end(row))
    }

    /// Takes back the rows after the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        if rows >= self.rows {
            return;
        }
        self.rows = rows;
        self.nulls.truncate(rows.div_ceil(8));
        if let Some(partial) = self.nulls.get_mut(rows / 8) {
            *partial &= (1 << (rows % 8)) - 1;
        }
        self.ends.truncate(rows * 4);
        let last_end = self.ends.last_chunk().map_or(0, |end| u32::from_le_bytes(*end) as usize);
        let before = self.values.len();
        self.values.truncate(if self.kind.is_fixed_width() { rows * 8 } else { last_end });
        // Otherwise each column would keep the room of the longest value that it ever gave back.
        if before - self.values.len() > BATCH_BYTES / 16 {
            self.values.shrink_to_fit();
        }
    }

    /// The rows so far, as the table's column at `position`. The builder is left empty.
    pub fn finish(&mut self, position: usize) -> PackedColumn {
        // The next batch will be much like this one.
        let [values, ends] = [&self.values, &self.ends].map(|it| Vec::with_capacity(it.len() + it.len() / 8));
        std::mem::replace(self, Self { values, ends, ..Self::new(self.kind) }).finish_last(position)
    }

    /// Like [`Self::finish`], where no more rows will come.
    fn finish_last(mut self, position: usize) -> PackedColumn {
        self.nulls.resize(self.rows.div_ceil(8), 0);
        self.nulls.iter_mut().for_each(|bits| *bits = !*bits);
        PackedColumn {
            position: position as u32,
            encoding: encoding_of(self.kind).into(),
            validity: self.nulls.into(),
            values: self.values.into(),
            ends: self.ends.into(),
        }
    }

    #[inline]
    fn push_end(&mut self) {
        self.ends.extend_from_slice(&(self.values.len() as u32).to_le_bytes());
    }
}

/// The column with only these rows, which must rise. `spans` are the same rows, as ranges.
pub fn select(
    column: &PackedColumn,
    kind: ColumnType,
    rows: &[usize],
    spans: &[Range<usize>],
) -> PackedColumn {
    let (view, mut kept) = (ColumnView::trusted(column), ColumnBuilder::new(kind));
    if kind.is_fixed_width() {
        kept.extend_fixed(rows.iter().map(|row| view.fixed(*row)));
    } else {
        kept.values.reserve(view.values.len());
        for span in spans {
            kept.values.extend_from_slice(&view.values[view.start(span.start)..view.start(span.end)]);
        }
        let mut end = 0;
        let ends = rows.iter().map(|row| {
            end += (view.end(*row) - view.start(*row)) as u32;
            end.to_le_bytes()
        });
        append(&mut kept.ends, ends);
        kept.rows = rows.len();
    }
    if view.validity.iter().any(|bits| *bits != u8::MAX) {
        let nulls =
            |eight: &[usize]| eight.iter().rfold(0, |bits, row| bits << 1 | u8::from(view.is_null(*row)));
        kept.nulls = rows.chunks(8).map(nulls).collect();
    }
    kept.finish_last(column.position as usize)
}

fn append<const N: usize>(out: &mut Vec<u8>, items: impl ExactSizeIterator<Item = [u8; N]>) {
    let before = out.len();
    out.resize(before + N * items.len(), 0);
    out[before..].as_chunks_mut().0.iter_mut().zip(items).for_each(|(slot, item)| *slot = item);
}

/// A packed column whose encoding and buffer sizes have been checked.
#[derive(Clone, Copy, Debug)]
pub struct ColumnView<'a> {
    validity: &'a [u8],
    values: &'a [u8],
    ends: &'a [[u8; 4]],
}

impl<'a> ColumnView<'a> {
    pub fn new(column: &'a PackedColumn, kind: ColumnType, rows: usize) -> Result<Self> {
        let view = Self::trusted(column);
        let sized = if kind.is_fixed_width() {
            view.values.len() == rows * 8
        } else {
            let ends = (0..rows).map(|row| view.end(row));
            view.ends.len() == rows && ends.chain([view.values.len()]).is_sorted()
        };
        if column.encoding() == encoding_of(kind) && view.validity.len() == rows.div_ceil(8) && sized {
            Ok(view)
        } else {
            Err(Fault::bug(format_args!(
                "column {} of a batch is not {rows} rows of {kind}",
                column.position
            )))
        }
    }

    /// A view of a column that a [`ColumnBuilder`] has just made, and that needs no checks.
    pub fn trusted(column: &'a PackedColumn) -> Self {
        Self { validity: &column.validity, values: &column.values, ends: column.ends.as_chunks().0 }
    }

    /// A bit for each row, which is set unless the row is NULL.
    pub fn validity(&self) -> &'a [u8] {
        self.validity
    }

    /// The values of all rows, one after another.
    pub fn all_bytes(&self) -> &'a [u8] {
        self.values
    }

    /// How many of its first `rows` are not NULL.
    pub fn count_filled(&self, rows: usize) -> usize {
        let whole: usize = self.validity[..rows / 8].iter().map(|bits| bits.count_ones() as usize).sum();
        whole + (rows / 8 * 8..rows).filter(|row| !self.is_null(*row)).count()
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.validity[row / 8] & (1 << (row % 8)) == 0
    }

    #[inline]
    pub fn fixed(&self, row: usize) -> i64 {
        i64::from_le_bytes(self.values.as_chunks().0[row])
    }

    #[inline]
    pub fn bytes(&self, row: usize) -> &'a [u8] {
        &self.values[self.start(row)..self.end(row)]
    }

    /// Every row's value, for a fixed-width type. That of a NULL means nothing.
    #[inline]
    pub fn fixed_values(&self) -> impl Iterator<Item = i64> + 'a {
        self.values.as_chunks().0.iter().map(|value| i64::from_le_bytes(*value))
    }

    /// Every row's value, for a variable-width type. That of a NULL means nothing.
    #[inline]
    pub fn byte_values(&self) -> impl Iterator<Item = &'a [u8]> + 'a {
        let (values, mut start) = (self.values, 0);
        self.ends.iter().map(move |end| {
            let end = u32::from_le_bytes(*end) as usize;
            &values[std::mem::replace(&mut start, end)..end]
        })
    }

    #[inline]
    fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |before| self.end(before))
    }

    #[inline]
    fn end(&self, row: usize) -> usize {
        u32::from_le_bytes(self.ends[row]) as usize
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn values_come_back_after_a_truncation(first: Vec<Option<i64>>, kept in 0..100usize, then: Vec<Option<i64>>) {
            let expected: Vec<_> = first.iter().take(kept).chain(&then).copied().collect();
            for kind in [ColumnType::Integer, ColumnType::Text] {
                let mut builder = ColumnBuilder::new(kind);
                for (values, keep) in [(&first, kept), (&then, usize::MAX)] {
                    for value in values {
                        match value {
                            None => builder.push_null(),
                            Some(number) if kind.is_fixed_width() => builder.push_fixed(*number),
                            Some(number) => builder.push_bytes(number.to_string().as_bytes()),
                        }
                    }
                    builder.truncate(keep);
                }
                let packed = builder.finish(0);
                let view = ColumnView::new(&packed, kind, expected.len()).unwrap();
                let read = |row| match kind {
                    ColumnType::Integer => view.fixed(row),
                    _ => str::from_utf8(view.bytes(row)).unwrap().parse().unwrap(),
                };
                let found: Vec<_> = (0..expected.len()).map(|row| (!view.is_null(row)).then(|| read(row))).collect();
                prop_assert_eq!(&found, &expected);
            }
        }
    }

    #[test]
    fn a_long_value_that_is_taken_back_leaves_no_room_behind() {
        let mut builder = ColumnBuilder::new(ColumnType::Text);
        builder.push_bytes(&vec![b'x'; BATCH_BYTES]);
        builder.truncate(0);
        assert_eq!(builder.values.capacity(), 0);
    }

    #[test]
    fn a_column_of_another_type_or_length_is_refused() {
        let mut builder = ColumnBuilder::new(ColumnType::Integer);
        builder.push_fixed(42);
        let packed = builder.finish(0);
        assert!(ColumnView::new(&packed, ColumnType::Float, 1).is_err());
        assert!(ColumnView::new(&packed, ColumnType::Integer, 2).is_err());
    }
}
