//! A NATS server with JetStream.

use std::path::Path;

use tempfile::TempDir;

use super::{Process, free_port, scratch_folder, tool};

pub struct Nats {
    pub port: u16,
    /// Serves `/jsz` and the other monitoring pages.
    pub monitor_port: u16,
    pub process: Process,
    flags: Vec<String>,
    store: TempDir,
}

impl Nats {
    pub fn start(flags: &[&str]) -> Self {
        let (port, monitor_port, store) = (free_port(), free_port(), scratch_folder());
        let mut flags: Vec<_> = flags.iter().map(ToString::to_string).collect();
        flags.push(format!("--http_port={monitor_port}"));
        Self { port, monitor_port, process: serve(port, store.path(), &flags), flags, store }
    }

    /// Is killed, and comes back on the same port with what its store held.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = serve(self.port, self.store.path(), &self.flags);
    }

    /// Is killed, and comes back on the same port with no stream, consumer or message.
    pub fn wipe(&mut self) {
        self.process.kill();
        self.store = scratch_folder();
        self.restart();
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }
}

fn serve(port: u16, store: &Path, flags: &[String]) -> Process {
    let mut command = tool("nats-server");
    command.args(["--jetstream", "--addr=127.0.0.1", &format!("--port={port}")]).args(flags);
    Process::serve(command.arg("--store_dir").arg(store), port)
}
