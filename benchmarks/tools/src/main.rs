//! Helpers of `benchmarks/main.py`.

mod azure;
mod decode;
mod delay;
mod encode;
mod error;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;

use self::error::Result;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[derive(Parser)]
enum Tool {
    /// Decodes files into typed batches, and prints the time and the totals
    Decode { rule: String, threads: usize, files: Vec<PathBuf> },
    /// Reads Parquet files into memory, and prints the time that encoding their rows again takes
    Encode { threads: usize, files: Vec<PathBuf> },
    /// Lists so many blobs, and serves the folder's files for them in turn
    Azure {
        port: u16,
        blobs: usize,
        folder: PathBuf,
        /// Spreads the blobs over so many folders
        #[arg(long, default_value_t = 0)]
        folders: usize,
    },
    /// Passes connections on to another port of loopback, and holds back all that clients send
    Delay { port: u16, to: u16, milliseconds: u64 },
}

fn main() -> Result<()> {
    match Tool::parse() {
        Tool::Decode { rule, threads, files } => decode::measure(&rule, threads, &files),
        Tool::Encode { threads, files } => encode::measure(threads, &files),
        Tool::Azure { port, blobs, folder, folders } => azure::serve(port, blobs, folders, &folder),
        Tool::Delay { port, to, milliseconds } => delay::serve(port, to, Duration::from_millis(milliseconds)),
    }
}
