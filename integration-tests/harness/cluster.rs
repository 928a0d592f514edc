//! A cluster of real processes.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Azurite, Container, Nats, Outcome, Pipeline, Process, Redis, Reply, Signal, blobsluice, free_port,
    request, scratch_folder, unique_name, wait_for,
};

pub const TOKEN: &str = "the-cluster-token";
const STORE_KEY: &str = "bm90LWEtc2VjcmV0LW5vdC1hLXNlY3JldC1ub3QtYS0=";

pub struct Cluster {
    pub nats: Nats,
    pub redis: Redis,
    /// The coordinators first.
    pub nodes: Vec<Node>,
    /// What every node and command gets.
    pub env: Vec<(String, String)>,
    pub data: TempDir,
    coordinator_ports: Vec<u16>,
}

pub struct Node {
    pub role: &'static str,
    pub url: String,
    pub process: Process,
    port: u16,
}

impl Cluster {
    /// With no nodes yet.
    pub fn new(nats_flags: &[&str]) -> Self {
        let (nats, redis, data) = (Nats::start(nats_flags), Redis::start(), scratch_folder());
        let port = free_port();
        let mut cluster =
            Self { nats, redis, nodes: Vec::new(), env: Vec::new(), data, coordinator_ports: vec![port] };
        cluster.set("TOKEN", TOKEN);
        cluster.set("NATS", &cluster.nats.url());
        cluster.set("REDIS", &cluster.redis.url());
        cluster.set("COORDINATOR", &format!("http://127.0.0.1:{port}"));
        cluster.set("DATA_DIR", &cluster.data.path().display().to_string());
        cluster
    }

    /// With so many of each worker.
    pub fn start(workers: usize) -> Self {
        let mut cluster = Self::new(&[]);
        cluster.add_all(workers);
        cluster
    }

    /// Makes room for a second coordinator, and has both keep the pipelines in the database at `url`.
    pub fn share_store(&mut self, url: &str) {
        self.env.retain(|(name, _)| name != "BLOBSLUICE_DATA_DIR");
        self.set("STORE", url);
        self.set("STORE_KEY", STORE_KEY);
        self.coordinator_ports.push(free_port());
        let urls: Vec<_> =
            self.coordinator_ports.iter().map(|port| format!("http://127.0.0.1:{port}")).collect();
        self.set("COORDINATOR", &urls.join(","));
    }

    /// Sets `BLOBSLUICE_{name}`.
    pub fn set(&mut self, name: &str, value: &str) {
        self.env.push((format!("BLOBSLUICE_{name}"), value.to_owned()));
    }

    /// The workers start before their coordinators.
    pub fn add_all(&mut self, workers: usize) {
        let coordinators = self.coordinator_ports.len();
        for role in
            [["loader", "decoder", "scanner"].repeat(workers), ["coordinator"].repeat(coordinators)].concat()
        {
            self.add(role);
        }
        self.nodes.reverse();
        wait_for("every node to join", || {
            self.coordinators()
                .all(|it| it.api("GET", "nodes").json().as_array().unwrap().len() == 3 * workers)
        });
    }

    pub fn coordinators(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.role == "coordinator")
    }

    pub fn add(&mut self, role: &'static str) {
        let port = if role == "coordinator" {
            self.coordinator_ports[self.coordinators().count()]
        } else {
            free_port()
        };
        let scheme =
            if self.env.iter().any(|(name, _)| name.ends_with("TLS_CERT")) { "https" } else { "http" };
        self.nodes.push(Node {
            role,
            url: format!("{scheme}://127.0.0.1:{port}"),
            process: self.launch(role, port),
            port,
        });
    }

    pub fn node(&mut self, role: &str) -> &mut Node {
        self.nodes.iter_mut().find(|node| node.role == role).unwrap()
    }

    pub fn restart(&mut self, place: usize) {
        self.nodes[place].process.kill();
        self.nodes[place].process = self.launch(self.nodes[place].role, self.nodes[place].port);
    }

    /// Stops the node with SIGTERM, as a rolling upgrade would.
    #[track_caller]
    pub fn restart_in_order(&mut self, place: usize) {
        let process = &mut self.nodes[place].process;
        process.signal(Signal::CONT);
        process.signal(Signal::TERM);
        wait_for("the node to stop", || !process.is_running());
        self.restart(place);
    }

    fn launch(&self, role: &str, port: u16) -> Process {
        Process::serve(&mut self.command(&[role, "--listen", &format!("127.0.0.1:{port}")]), port)
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = blobsluice();
        command.args(words).envs(self.env.iter().cloned());
        command
    }

    #[track_caller]
    pub fn call(&self, words: &[&str]) -> Outcome {
        Process::start(&mut self.command(words)).finish()
    }

    #[track_caller]
    pub fn apply(&self, pipeline: &Pipeline) {
        self.call(&["apply", pipeline.save().to_str().unwrap()]).expect(0);
    }

    pub fn api(&self, method: &str, path: &str) -> Reply {
        self.nodes[0].api(method, path)
    }
}

impl Node {
    /// `path` is below `/api/v1`.
    pub fn api(&self, method: &str, path: &str) -> Reply {
        self.send(method, path, &[], "")
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let bearer = format!("Bearer {TOKEN}");
        let headers = [headers, &[("authorization", &bearer)]].concat();
        request(method, &format!("{}/api/v1/{path}", self.url), &headers, body)
    }
}

/// What Event Grid sends when a blob is written.
pub fn blob_event(container: &Container, name: &str) -> Value {
    json!({
        "id": unique_name(),
        "topic": format!("/subscriptions/0/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/{}", Azurite::ACCOUNT),
        "subject": format!("/blobServices/default/containers/{}/blobs/{name}", container.name),
        "eventType": "Microsoft.Storage.BlobCreated",
        "data": {"api": "PutBlob"},
    })
}
