//! Goes through every version of a table, and reads each data file only once. A real reader would take far longer for
//! thousands of versions. It knows no deletion vectors.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use axum::body::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::table::{DeltaTable, paths};

/// How many rows have each `__file` and each set of values in the chosen columns.
pub type Counts = BTreeMap<(String, Vec<i64>), u64>;

pub struct Replay<'a> {
    pub table: DeltaTable<'a>,
    /// The first version that has not been read.
    pub next: u64,
    /// The `appId` and `version` of the latest `txn` action.
    pub txn: (String, u64),
    /// They hold whole numbers.
    columns: &'static [&'static str],
    live: BTreeMap<String, Counts>,
}

impl<'a> Replay<'a> {
    pub fn new(table: DeltaTable<'a>, columns: &'static [&'static str]) -> Self {
        Self { table, next: 0, txn: Default::default(), columns, live: BTreeMap::new() }
    }

    /// The rows of the next version, if it is there yet.
    pub fn advance(&mut self) -> Option<Counts> {
        let actions = self.table.commit(self.next)?;
        let place = format!("version {} of {}", self.next, self.table.folder);
        for path in paths(&actions, "remove") {
            assert!(self.live.remove(&path).is_some(), "{place} removes {path}, which is not in the table");
        }
        for path in paths(&actions, "add") {
            let content = self.table.read(&path).unwrap_or_else(|| panic!("{place} lacks its file {path}"));
            assert!(self.live.insert(path, self.count(content)).is_none(), "{place} adds a file again");
        }
        for txn in actions.iter().filter_map(|action| action.get("txn")) {
            self.txn = (txn["appId"].as_str().unwrap().to_owned(), txn["version"].as_u64().unwrap());
        }
        self.next += 1;
        let mut all = Counts::new();
        for (values, rows) in self.live.values().flatten() {
            *all.entry(values.clone()).or_default() += rows;
        }
        Some(all)
    }

    fn count(&self, content: Vec<u8>) -> Counts {
        // Each writer notes Arrow types of its own choice in the file.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let reader =
            ParquetRecordBatchReaderBuilder::try_new_with_options(Bytes::from(content), options).unwrap();
        let wanted = ProjectionMask::columns(reader.parquet_schema(), [&["__file"], self.columns].concat());
        let mut counts = Counts::new();
        for batch in reader.with_projection(wanted).build().unwrap() {
            let batch = batch.unwrap();
            let numbers: Vec<_> =
                self.columns.iter().map(|name| batch[*name].as_primitive::<Int64Type>()).collect();
            for (row, file) in batch["__file"].as_string::<i32>().iter().enumerate() {
                let values = numbers.iter().map(|column| column.value(row)).collect();
                *counts.entry((file.unwrap().to_owned(), values)).or_default() += 1;
            }
        }
        counts
    }
}
