//! Rows that are on their way into one table: by LOAD DATA LOCAL, or by INSERT where the server refuses that.
//! Consecutive batches share a statement, and the server stores rows while the next are being spelled.

use std::time::{Duration, Instant};

use blobsluice_model::Fault;

use super::client::{Client, Objection};
use super::errors::NO_LOCAL_INFILE;
use super::rows::{RowWriter, Syntax, column_list};
use crate::error::Result;
use crate::sql::BatchColumn;

/// Rows are finished this often, so that the server hears from a slow load, and its errors show soon.
const FINISH_INTERVAL: Duration = Duration::from_secs(1);
const DATA_PACKET_BYTES: usize = 64 << 10;
const INSERT_BYTES: usize = 256 << 10;

pub struct Bulk {
    /// As a finished statement names it.
    table: String,
    syntax: Syntax,
    /// How many bytes of `unsent` come before the first row of an INSERT.
    start: usize,
    unsent: Vec<u8>,
    /// The rows of the statement that is being built.
    rows: u64,
    /// The rows of the statement that the server has yet to answer.
    unanswered: Option<u64>,
    started: Instant,
}

impl Bulk {
    pub async fn start(client: &mut Client, table: String, columns: &[BatchColumn<'_>]) -> Result<Self> {
        let list = column_list(columns);
        if client.server.has_local_infile {
            // Binary data is taken as it is. The server still checks that the text in a column is UTF-8.
            let load = format!(
                "load data local infile 'rows' into table {table} character set binary \
                 fields terminated by x'09' escaped by x'5c' lines terminated by x'0a' ({list})"
            );
            match client.start_data(&load).await? {
                Ok(()) => {}
                Err(refusal) if NO_LOCAL_INFILE.contains(&refusal.code) => {
                    client.server.has_local_infile = false
                }
                Err(refusal) => return Err(Objection::Error(refusal).into()),
            }
        }
        let (syntax, start) = if client.server.has_local_infile {
            (Syntax::Lines, Vec::new())
        } else {
            (Syntax::Tuples, format!("insert into {table} ({list}) values ").into_bytes())
        };
        Ok(Self {
            table,
            syntax,
            start: start.len(),
            unsent: start,
            rows: 0,
            unanswered: None,
            started: Instant::now(),
        })
    }

    /// Whether the next rows for `table` may join these.
    pub fn can_continue(&self, table: &str) -> bool {
        self.table == table && self.started.elapsed() < FINISH_INTERVAL
    }

    pub async fn write(
        &mut self,
        client: &mut Client,
        columns: &[BatchColumn<'_>],
        row_count: usize,
    ) -> Result<()> {
        let writer = RowWriter::new(self.syntax, columns)?;
        let insert_bytes = INSERT_BYTES.min(client.server.max_packet - 2);
        for row in 0..row_count {
            let row_start = self.unsent.len();
            writer.write(row, &mut self.unsent)?;
            match self.syntax {
                Syntax::Lines if self.unsent.len() >= DATA_PACKET_BYTES => self.send_lines(client).await?,
                // The last row waits for the next statement, so that a long one has a whole packet to itself.
                Syntax::Tuples if self.unsent.len() > insert_bytes && self.rows > 0 => {
                    self.send_tuples(client, row_start).await?
                }
                _ => {}
            }
            self.rows += 1;
        }
        Ok(())
    }

    pub async fn finish(mut self, client: &mut Client) -> Result<()> {
        match self.syntax {
            Syntax::Lines => {
                self.send_lines(client).await?;
                client.send_data(&[]).await?;
                self.unanswered = Some(self.rows);
            }
            Syntax::Tuples if self.rows > 0 => self.send_tuples(client, self.unsent.len()).await?,
            Syntax::Tuples => {}
        }
        self.check_answer(client).await
    }

    async fn send_lines(&mut self, client: &mut Client) -> Result<()> {
        for packet in self.unsent.chunks((2 * DATA_PACKET_BYTES).min(client.server.max_packet / 2)) {
            client.send_data(packet).await?;
        }
        self.unsent.clear();
        Ok(())
    }

    /// Sends the tuples before `end`, without their last comma.
    async fn send_tuples(&mut self, client: &mut Client, end: usize) -> Result<()> {
        self.check_answer(client).await?;
        client.send(&self.unsent[..end - 1]).await?;
        self.unsent.drain(self.start..end);
        self.unanswered = Some(std::mem::take(&mut self.rows));
        Ok(())
    }

    async fn check_answer(&mut self, client: &mut Client) -> Result<()> {
        let Some(sent) = self.unanswered.take() else { return Ok(()) };
        let stored = client.receive().await??.affected_rows;
        if stored == sent {
            return Ok(());
        }
        let cause = format!("the server stored {stored} of {sent} rows in {}", self.table);
        Err(Fault::bad_file(cause, "drop the index or trigger of yours that skips rows").into())
    }
}
