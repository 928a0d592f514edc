//! Any number of rows, split by their keys into partitions that each fit in memory.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::Write;
use std::os::unix::fs::FileExt;

use blobsluice_model::{Fault, Result};

use super::keyed::{Origins, Row, Sink};

pub const PARTITIONS: usize = 1024;
/// More than this goes to a temporary file.
const MEMORY_BYTES: usize = 24 << 20;

pub struct Spill {
    partitions: Vec<Partition>,
    bytes_in_memory: usize,
    file: Option<File>,
    file_length: u64,
}

#[derive(Clone, Default)]
struct Partition {
    /// Where each of its pieces starts in the file, and how long it is.
    pieces: Vec<(u64, usize)>,
    rest: Vec<u8>,
}

impl Spill {
    pub fn new() -> Self {
        Self {
            partitions: vec![Partition::default(); PARTITIONS],
            bytes_in_memory: 0,
            file: None,
            file_length: 0,
        }
    }

    pub fn is_in_memory(&self) -> bool {
        self.file.is_none()
    }

    pub fn each(&self, partition: usize, mut visit: impl FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        let mut visit_all =
            |mut bytes: &[u8]| std::iter::from_fn(|| Row::decode(&mut bytes)).try_for_each(&mut visit);
        let partition = &self.partitions[partition];
        if let Some(file) = &self.file {
            let mut piece = Vec::new();
            for (start, length) in &partition.pieces {
                piece.resize(*length, 0);
                file.read_exact_at(&mut piece, *start).map_err(no_room)?;
                visit_all(&piece)?;
            }
        }
        visit_all(&partition.rest)
    }

    fn write_out(&mut self) -> std::io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        for partition in self.partitions.iter_mut().filter(|partition| !partition.rest.is_empty()) {
            let piece = std::mem::take(&mut partition.rest);
            file.write_all(&piece)?;
            partition.pieces.push((self.file_length, piece.len()));
            self.file_length += piece.len() as u64;
        }
        self.bytes_in_memory = 0;
        Ok(())
    }
}

impl Sink for Spill {
    fn take(&mut self, row: Row<'_>, _: &Origins) -> Result<()> {
        let hash = foldhash::quality::FixedState::default().hash_one(row.key);
        let rest = &mut self.partitions[hash as usize % PARTITIONS].rest;
        let before = rest.len();
        row.encode(rest);
        self.bytes_in_memory += rest.len() - before;
        if self.bytes_in_memory > MEMORY_BYTES { self.write_out().map_err(no_room) } else { Ok(()) }
    }
}

fn no_room(error: std::io::Error) -> Fault {
    Fault::passing(format!("cannot keep keys in a temporary file: {error}"))
        .with_remedy("set TMPDIR to a folder that has room")
}
