//! The one binary: the command line, and the wiring of the four roles.

mod cli;
mod commands;
mod log;
mod roles;
mod suggest;
mod wiring;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Large buffers pass from thread to thread. With a heap for each, the freed ones would take twice the memory in use.
#[allow(unsafe_code, reason = "jemalloc finds its settings by this name")]
#[used]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_SETTINGS: &[u8; 10] = b"narenas:2\0";

fn main() -> ExitCode {
    let cli = cli::Cli::parse();
    log::start(cli.command.log_style());
    #[allow(deprecated, reason = "ring needs no more than a C compiler to build")]
    drop(rustls::crypto::ring::default_provider().install_default());
    // Each download takes a socket, and a shell's usual limit is lower than a few sources need.
    if let Err(error) = rlimit::increase_nofile_limit(1 << 16) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => {
            tracing::error!("cannot start threads: {error}");
            return ExitCode::FAILURE;
        }
    };
    let status = runtime.block_on(commands::run(cli));
    // Loads that were abandoned roll back by themselves.
    runtime.shutdown_timeout(Duration::from_secs(2));
    status
}
