//! A cluster with two of each role and all its servers, and the faults that strike it whatever the Destination.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::writer::rules;
use crate::harness::{Azurite, Cluster, MySql, Pipeline, Postgres, Proxy, Signal, wait_for};

#[derive(Clone, Copy, Debug)]
pub enum Strike {
    RestartDatabases,
    WipeNats,
    RestartRedis,
    EmptyRedis,
    KillNode,
    StopNode,
    Apply,
    Silence,
    FreezeNode,
}

/// How many of each are in a round. They come in random order.
pub const ROUND: [(Strike, usize); 9] = [
    (Strike::RestartDatabases, 1),
    (Strike::WipeNats, 1),
    (Strike::RestartRedis, 1),
    (Strike::EmptyRedis, 1),
    (Strike::KillNode, 4),
    (Strike::StopNode, 3),
    (Strike::Apply, 3),
    (Strike::Silence, 2),
    (Strike::FreezeNode, 9),
];

pub struct Target {
    pub cluster: Cluster,
    postgres: Postgres,
    mysql: Option<MySql>,
    /// In front of PostgreSQL, Azurite, NATS, Redis and any MySQL.
    proxies: Vec<Proxy>,
    /// The pipeline, as it was last applied.
    pub config: Value,
    rest_of_round: Vec<Strike>,
}

impl Target {
    /// Starts a pipeline that writes to PostgreSQL, after `adapt` has had its say.
    pub fn start(adapt: impl FnOnce(Pipeline) -> Pipeline) -> (Self, Pipeline) {
        Self::start_with(None, adapt)
    }

    /// PostgreSQL has only the coordinators' store.
    pub fn start_with_mysql() -> (Self, Pipeline) {
        Self::start_with(Some(MySql::start(&[])), |p| p)
    }

    fn start_with(mysql: Option<MySql>, adapt: impl FnOnce(Pipeline) -> Pipeline) -> (Self, Pipeline) {
        let (postgres, mut cluster) =
            (Postgres::start(&["fsync=off", "max_connections=300"]), Cluster::new(&[]));
        let ports = [postgres.port, Azurite::shared().port, cluster.nats.port, cluster.redis.port];
        let proxies: Vec<_> =
            ports.into_iter().chain(mysql.iter().map(|it| it.port)).map(Proxy::to).collect();
        cluster.set("NATS", &proxies[2].reroute(&cluster.nats.url()));
        cluster.set("REDIS", &proxies[3].reroute(&cluster.redis.url()));
        cluster.share_store(&proxies[0].reroute(&postgres.new_database().url));
        cluster.set("DRAIN_TIMEOUT", "100ms");
        cluster.add_all(2);
        let (db, proxy) = match &mysql {
            Some(mysql) => (mysql.new_database(), &proxies[4]),
            None => (postgres.new_database(), &proxies[0]),
        };
        let mut p = adapt(Pipeline::into_database(db).on_azure());
        let database = if p.db.lake.is_some() { "ledger" } else { "url" };
        p.config["destination"][database] = json!(proxy.reroute(&p.db.url));
        p.config["source"]["endpoint"] = json!(proxies[1].reroute(&Azurite::shared().endpoint));
        p.config["source"]["read_timeout"] = json!("3s");
        (p.config["interval"], p.config["destination"]["stall_timeout"]) = (json!("1s"), json!("3s"));
        p.config["triggers"] = json!([{"type": "event_grid", "key": "k"}]);
        p.config["rules"] = rules();
        cluster.apply(&p);
        (Self { cluster, postgres, mysql, proxies, config: p.config.clone(), rest_of_round: Vec::new() }, p)
    }

    pub fn scanner_urls(&self) -> Vec<String> {
        self.cluster.nodes.iter().filter(|node| node.role == "scanner").map(|node| node.url.clone()).collect()
    }

    /// Gives the fault, unless it found nothing to strike.
    pub fn strike(&mut self, rng: &mut fastrand::Rng) -> Option<Strike> {
        if self.rest_of_round.is_empty() {
            self.rest_of_round = ROUND.iter().flat_map(|&(strike, times)| vec![strike; times]).collect();
            rng.shuffle(&mut self.rest_of_round);
        }
        let (strike, node) = (self.rest_of_round.pop()?, rng.usize(..self.cluster.nodes.len()));
        assert!(self.cluster.nodes[node].process.is_running(), "a node ended by itself");
        match strike {
            Strike::RestartDatabases => {
                self.postgres.restart();
                self.mysql.iter_mut().for_each(MySql::restart);
            }
            Strike::WipeNats => self.cluster.nats.wipe(),
            Strike::RestartRedis => self.cluster.redis.restart(),
            Strike::EmptyRedis => drop(self.cluster.redis.call(&["flushall"])),
            Strike::KillNode => self.cluster.restart(node),
            Strike::StopNode => self.cluster.restart_in_order(node),
            Strike::Apply => self.apply(rng),
            Strike::Silence => {
                let silenced = self.proxies[rng.usize(..self.proxies.len())].silence_connections();
                return (silenced > 0).then_some(strike);
            }
            Strike::FreezeNode => self.cluster.nodes[node].process.signal(Signal::STOP),
        }
        Some(strike)
    }

    /// Most freezes end soon, and a few outlast the timeouts.
    pub fn thaw_some(&mut self, rng: &mut fastrand::Rng) {
        let thawed = self.cluster.nodes.iter_mut().filter(|_| rng.u8(..3) == 0);
        thawed.for_each(|node| node.process.signal(Signal::CONT));
    }

    pub fn thaw_all(&mut self) {
        self.cluster.nodes.iter_mut().for_each(|node| node.process.signal(Signal::CONT));
    }

    /// Applies the pipeline unchanged, with an edit that affects no load, or with one that reads a table's files again.
    fn apply(&mut self, rng: &mut fastrand::Rng) {
        match rng.u8(..3) {
            0 => {}
            1 => self.config["interval"] = json!(format!("{}ms", rng.u64(500..1500))),
            _ => {
                let rule = [0, 1, 3, 4][rng.usize(..4)];
                self.config["rules"][rule]["null_values"] = json!([format!("none{}", rng.u64(..))]);
            }
        }
        let file = self.cluster.data.path().join("applied.yaml");
        std::fs::write(&file, self.config.to_string()).unwrap();
        self.cluster.node("coordinator").process.signal(Signal::CONT);
        // A coordinator whose connection was silenced refuses one edit.
        wait_for("the edit", || self.cluster.call(&["apply", file.to_str().unwrap()]).status == Some(0));
    }

    pub fn assert_that_coordinators_have_the_last_edit(&self) {
        let last = blobsluice_config::shown(&self.config.to_string()).unwrap();
        wait_for("both coordinators to have the last edit", || {
            self.cluster.coordinators().all(|it| it.api("GET", "pipelines/test/file").body == last)
        });
    }
}

pub fn pause(rng: &mut fastrand::Rng, milliseconds: Range<u64>) {
    thread::sleep(Duration::from_millis(rng.u64(milliseconds)));
}
