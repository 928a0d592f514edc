//! The `parquet` crate alone: from rows in memory to bytes that are dropped, with the settings of a Delta table.

use std::fs::File;
use std::path::PathBuf;
use std::time::Instant;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::error::Result;

const BATCH_ROWS: usize = 8192;

pub fn measure(threads: usize, files: &[PathBuf]) -> Result<()> {
    let mut batches = Vec::new();
    for path in files {
        for batch in ParquetRecordBatchReader::try_new(File::open(path)?, BATCH_ROWS)? {
            batches.push(batch?);
        }
    }
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_page_size_limit(64 << 10)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_column_dictionary_enabled("__line".into(), false)
        .build();
    let encode = |first: usize| {
        let mut writer =
            ArrowWriter::try_new(std::io::sink(), batches[0].schema(), Some(properties.clone()))?;
        batches.iter().skip(first).step_by(threads).try_for_each(|batch| writer.write(batch))?;
        Result::Ok(writer.close()?.file_metadata().num_rows())
    };
    let started = Instant::now();
    let rows = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || encode(first))).collect();
        workers.into_iter().map(|it| it.join().map_err(|_| "a thread panicked")?).sum::<Result<i64>>()
    })?;
    println!("{}", serde_json::json!({"seconds": started.elapsed().as_secs_f64(), "rows": rows}));
    Ok(())
}
