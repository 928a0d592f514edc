//! A Redis server that keeps nothing on disk.

use super::{Process, free_port, tool};

pub struct Redis {
    pub port: u16,
    pub process: Process,
}

impl Redis {
    pub fn start() -> Self {
        Self::on(free_port())
    }

    /// Comes back empty, on the same port.
    pub fn restart(&mut self) {
        self.process.kill();
        *self = Self::on(self.port);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// The reply to one command, a line for each value.
    pub fn call(&self, words: &[&str]) -> String {
        let mut client = tool("redis-cli");
        client.args(["-e", "-h", "127.0.0.1", "-p", &self.port.to_string()]).args(words);
        Process::start(&mut client).finish().expect(0).stdout.trim_end().to_owned()
    }

    fn on(port: u16) -> Self {
        let flags = ["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""];
        Self { port, process: Process::serve(tool("redis-server").args(flags), port) }
    }
}
