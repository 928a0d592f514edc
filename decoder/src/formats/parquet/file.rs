//! A file as the Parquet library reads it: by ranges.

use std::fmt::Display;

use blobsluice_model::Fault;
use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

use crate::input::{Cursor, Input};

#[derive(Clone)]
pub struct Ranged(pub Input);

impl Length for Ranged {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Ranged {
    type T = Cursor;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Cursor> {
        let mut cursor = self.0.cursor();
        std::io::Seek::seek(&mut cursor, std::io::SeekFrom::Start(start))?;
        Ok(cursor)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.0.read_at(start, length)?)
    }
}

pub fn damaged(error: impl Display) -> Fault {
    Fault::bad_file(
        format!("the Parquet file is damaged or cut short: {error}"),
        "ask for it to be sent again; if it was still being written, set `settle`",
    )
}
