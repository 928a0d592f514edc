//! Decodes the row groups of a large file side by side, and gives their rows in order.

use std::ops::Range;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, Scope};

use arrow_array::RecordBatch;
use blobsluice_model::Result;
use parquet::arrow::FieldLevels;

use super::steps::{Opened, Steps};

/// A smaller file is read in less time than its load takes to start, and beside other files.
const LARGE_FILE_BYTES: u64 = 16 << 20;
/// The one thread that takes the rows keeps up with no more.
const MAX_THREADS: usize = 4;
/// What each thread may take for its pages and one step. A row group that needs more is read alone.
const THREAD_BYTES: u64 = 48 << 20;
/// How many steps a thread may be ahead. A step that takes more memory than `STEP_BYTES` counts as several.
const STEPS_AHEAD: usize = 48;
const STEP_BYTES: usize = 512 << 10;

enum Message {
    Rows(RecordBatch),
    /// Stands for the memory of the rows that follow.
    Weight,
    EndOfGroup,
}

pub struct Ahead<'a> {
    opened: &'a Opened,
    columns: &'a FieldLevels,
    /// One for each thread. They have the row groups in turn.
    threads: Vec<Receiver<Message>>,
    group: usize,
    /// How many rows of this group have been given.
    given: usize,
    /// Reads the rest, once there are no threads.
    alone: Option<Steps<'a>>,
}

pub fn threads_for(opened: &Opened) -> usize {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = cores.min(MAX_THREADS).min(opened.footer.num_row_groups());
    if opened.file.0.size() >= LARGE_FILE_BYTES && threads > 1 { threads } else { 0 }
}

impl<'a> Ahead<'a> {
    pub fn start(
        scope: &'a Scope<'a, '_>,
        opened: &'a Opened,
        columns: &'a FieldLevels,
        count: usize,
    ) -> Self {
        let start = |first: usize| {
            let (sender, receiver) = sync_channel(STEPS_AHEAD);
            let decode = move || {
                for group in (first..opened.footer.num_row_groups()).step_by(count) {
                    let most = opened.most.min(THREAD_BYTES);
                    let mut steps = Steps::of_groups(opened, columns, group..group + 1, most);
                    while let Some(rows) = steps.next().ok()? {
                        for _ in 0..rows.get_array_memory_size() / STEP_BYTES {
                            sender.send(Message::Weight).ok()?;
                        }
                        sender.send(Message::Rows(rows)).ok()?;
                    }
                    sender.send(Message::EndOfGroup).ok()?;
                }
                Some(())
            };
            // A thread that cannot start is like one that has stopped.
            let _ = thread::Builder::new().spawn_scoped(scope, decode);
            receiver
        };
        Self { opened, columns, threads: (0..count).map(start).collect(), group: 0, given: 0, alone: None }
    }

    /// A thread that meets any fault only stops. The rest is then read alone and with all the memory, which gives the
    /// rows or the right fault.
    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        while !self.threads.is_empty() && !self.rest().is_empty() {
            match self.threads[self.group % self.threads.len()].recv() {
                Ok(Message::Rows(rows)) => {
                    self.given += rows.num_rows();
                    return Ok(Some(rows));
                }
                Ok(Message::Weight) => {}
                Ok(Message::EndOfGroup) => (self.group, self.given) = (self.group + 1, 0),
                Err(_) => self.threads.clear(),
            }
        }
        let rest = self.rest();
        let start = || Steps::of_groups(self.opened, self.columns, rest, self.opened.most).after(self.given);
        self.alone.get_or_insert_with(start).next()
    }

    fn rest(&self) -> Range<usize> {
        self.group..self.opened.footer.num_row_groups()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::cast::AsArray;
    use arrow_array::types::Int64Type;
    use arrow_array::{ArrayRef, Int64Array};
    use parquet::arrow::{ArrowWriter, ProjectionMask, parquet_to_arrow_field_levels};
    use parquet::file::properties::WriterProperties;

    use super::*;
    use crate::formats::parquet::file::Ranged;
    use crate::formats::parquet::footer;
    use crate::input::Input;

    const GROUP_ROWS: i64 = 5000;

    /// The values that it gives, and whether a fault ended them.
    fn read(file: &[u8], threads: usize) -> (Vec<i64>, bool) {
        let file = Ranged(Input::memory(file.to_vec().into()));
        let (footer, most) = footer::read(&file, 64 << 20).unwrap();
        let opened = Opened { file, footer, most };
        let schema = opened.footer.file_metadata().schema_descr();
        let columns = parquet_to_arrow_field_levels(schema, ProjectionMask::all(), None).unwrap();
        thread::scope(|scope| {
            let (mut ahead, mut values) = (Ahead::start(scope, &opened, &columns, threads), Vec::new());
            loop {
                match ahead.next() {
                    Ok(Some(rows)) => values.extend(rows.column(0).as_primitive::<Int64Type>().values()),
                    ended => return (values, ended.is_err()),
                }
            }
        })
    }

    #[test]
    fn any_number_of_threads_gives_each_row_once_and_in_order_up_to_a_damaged_page() {
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..7 * GROUP_ROWS));
        let rows = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(GROUP_ROWS as usize))
            .set_dictionary_enabled(false)
            .set_data_page_row_count_limit(1024);
        let mut whole = Vec::new();
        let mut writer = ArrowWriter::try_new(&mut whole, rows.schema(), Some(properties.build())).unwrap();
        writer.write(&rows).unwrap();
        let pages = writer.close().unwrap().page_index_for_row_group(3).page_locations(0).unwrap().clone();
        let mut damaged = whole.clone();
        damaged[pages[3].offset as usize..][..8].fill(0xff);
        for threads in 0..=MAX_THREADS {
            assert_eq!(read(&whole, threads), (Vec::from_iter(0..7 * GROUP_ROWS), false));
            assert_eq!(read(&damaged, threads), (Vec::from_iter(0..3 * GROUP_ROWS + 2048), true));
        }
    }
}
