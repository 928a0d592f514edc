//! The faults that only Delta tables meet. Each says whether it really happened, since other faults may get in its way.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::delta_history::TableHistory;
use super::target::Target;
use crate::harness::{Azurite, Fault, Pipeline, Proxy, wait_for};

#[derive(Clone, Copy, Debug)]
pub enum DeltaStrike {
    KillBeforePublish,
    LostCommitReply,
    TwoPublishers,
    Optimize,
    Vacuum,
}

impl DeltaStrike {
    pub const ALL: [Self; 5] =
        [Self::KillBeforePublish, Self::LostCommitReply, Self::TwoPublishers, Self::Optimize, Self::Vacuum];
}

pub struct DeltaTarget<'a, 'lake> {
    pub p: &'a Pipeline,
    pub target: &'a Mutex<Target>,
    /// In front of the store that has the tables.
    pub proxy: &'a Proxy,
    pub histories: &'a [Mutex<TableHistory<'lake>>],
    pub is_over: &'a AtomicBool,
}

impl DeltaTarget<'_, '_> {
    pub fn strike(&self, strike: DeltaStrike, rng: &mut fastrand::Rng) -> bool {
        let history = &self.histories[rng.usize(..self.histories.len())];
        let table = history.lock().unwrap().replay.table.clone();
        let root = self.p.lake().url().replace("az://", "");
        let commits = format!("PUT /{}/{root}/{}/_delta_log/0", Azurite::ACCOUNT, table.folder).leak();
        match strike {
            DeltaStrike::KillBeforePublish => self.kill_before_publish(commits, history),
            DeltaStrike::LostCommitReply => self.lose_reply(commits),
            DeltaStrike::TwoPublishers => self.race_publishers(commits),
            DeltaStrike::Optimize => table.optimize() > 0,
            // Most tables have nothing to delete, so it goes through them all.
            DeltaStrike::Vacuum => self.histories.iter().any(vacuum),
        }
    }

    fn kill_before_publish(&self, commits: &'static str, history: &Mutex<TableHistory>) -> bool {
        self.proxy.inject(Fault::HoldRequest(commits), usize::MAX);
        if self.struck_commit(1).is_none() {
            return self.give_up();
        }
        let cluster = &mut self.target.lock().unwrap().cluster;
        let loaders: Vec<_> =
            (0..cluster.nodes.len()).filter(|&it| cluster.nodes[it].role == "loader").collect();
        loaders.iter().for_each(|&loader| cluster.nodes[loader].process.kill());
        // Or the held commit would still land.
        self.proxy.cut_connections();
        self.proxy.heal();
        let is_unpublished = self.is_behind_its_ledger(&mut history.lock().unwrap());
        loaders.iter().for_each(|&loader| cluster.restart(loader));
        is_unpublished
    }

    fn is_behind_its_ledger(&self, history: &mut TableHistory) -> bool {
        history.catch_up();
        let (marker, published) = &history.replay.txn;
        let waiting =
            format!("select 1 from _blobsluice.outbox where marker = '{marker}' and number > {published}");
        self.p.db.try_query(&waiting).is_ok_and(|rows| !rows.is_empty())
    }

    fn lose_reply(&self, commits: &'static str) -> bool {
        self.proxy.inject(Fault::LoseReply(commits), 1);
        let Some(commit) = self.struck_commit(1) else { return self.give_up() };
        self.soon(|| self.p.lake().read(&commit).is_some())
    }

    /// Holds a loader's commit until another process sends one for the same version, and lets both go at once.
    fn race_publishers(&self, commits: &'static str) -> bool {
        self.proxy.inject(Fault::HoldRequest(commits), usize::MAX);
        let Some(commit) = self.struck_commit(1) else { return self.give_up() };
        // It publishes whatever waits.
        let mut second = self.p.start(&["verify"]);
        let has_raced = self.struck_commit(2).is_some();
        self.proxy.heal();
        let has_landed = self.soon(|| self.p.lake().read(&commit).is_some());
        // The loser gets time to read the log again.
        self.soon(|| !second.is_running());
        has_raced && has_landed
    }

    /// The path of a version whose commit the proxy has struck so many times.
    fn struck_commit(&self, times: usize) -> Option<String> {
        let find = || {
            let requests = self.proxy.struck_requests();
            let paths: Vec<_> = requests
                .iter()
                .filter_map(|line| line.split([' ', '?']).nth(1)?.split_once("/Tables/"))
                .map(|it| it.1)
                .collect();
            let is_it = |path: &&&str| {
                path.ends_with(".json") && paths.iter().filter(|it| it == path).count() >= times
            };
            paths.iter().find(is_it).map(|path| (*path).to_owned())
        };
        self.soon(|| find().is_some());
        find()
    }

    fn give_up(&self) -> bool {
        self.proxy.heal();
        false
    }

    /// Waits less long than a loader does before it sends a request again.
    fn soon(&self, mut condition: impl FnMut() -> bool) -> bool {
        let (deadline, mut is_met) = (Instant::now() + Duration::from_secs(2), false);
        wait_for("a fault to take effect", || {
            is_met = condition();
            is_met || Instant::now() > deadline || self.is_over.load(Ordering::Relaxed)
        });
        is_met
    }
}

/// Deletes only what the versions that have been checked no longer need.
fn vacuum(history: &Mutex<TableHistory>) -> bool {
    let (table, checked) = {
        let mut history = history.lock().unwrap();
        history.catch_up();
        (history.replay.table.clone(), history.replay.next - 1)
    };
    table.vacuum(checked) > 0
}
