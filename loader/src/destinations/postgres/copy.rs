//! A COPY that is under way. Consecutive batches of one table share it.

use std::pin::Pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::SinkExt;
use tokio_postgres::CopyInSink;

use super::copy_format::{HEADER, MESSAGE_BYTES, TRAILER, encode};
use super::errors::classify;
use crate::error::Result;
use crate::sql::BatchColumn;

/// A COPY is finished and another begun this often, because the server shows progress only between statements.
const RESTART_INTERVAL: Duration = Duration::from_secs(1);

pub struct CopyIn {
    table: String,
    sink: Pin<Box<CopyInSink<Bytes>>>,
    started: Instant,
    unsent: Vec<u8>,
    /// The key of the database's URL, for messages.
    key: &'static str,
}

impl CopyIn {
    pub fn new(table: &str, sink: CopyInSink<Bytes>, key: &'static str) -> Self {
        Self {
            table: table.to_owned(),
            sink: Box::pin(sink),
            started: Instant::now(),
            unsent: HEADER.to_vec(),
            key,
        }
    }

    /// Whether the next rows for `table` may join this COPY.
    pub fn can_continue(&self, table: &str) -> bool {
        self.table == table && self.started.elapsed() < RESTART_INTERVAL
    }

    /// Sends each full message, and keeps the remaining rows for the next call.
    pub async fn write(&mut self, columns: &[BatchColumn<'_>], row_count: usize) -> Result<()> {
        let mut rows = 0..row_count;
        while !rows.is_empty() {
            encode(columns, &mut rows, &mut self.unsent)?;
            if self.unsent.len() >= MESSAGE_BYTES {
                self.send().await?;
            }
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        self.unsent.extend(TRAILER);
        self.send().await?;
        self.sink.as_mut().finish().await.map_err(|error| classify(error, self.key))?;
        Ok(())
    }

    async fn send(&mut self) -> Result<()> {
        self.sink
            .feed(std::mem::take(&mut self.unsent).into())
            .await
            .map_err(|error| classify(error, self.key))
    }
}
