//! The pipelines, the live nodes, and what each node is to do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_config::{Mistake, Pipeline, Section, redacted};
use blobsluice_model::digest::digest;
use blobsluice_model::file::Shard;
use blobsluice_model::wire::Wire;
use blobsluice_model::{Class, Fault, Result};
use blobsluice_proto::{Assignment, Beat, LoaderLoad, PipelineBeat, PipelineSpec, Role, Share};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use utoipa::ToSchema;

use crate::activity::{Activity, Progress, Sample};
use crate::{DataFolder, rendezvous};

/// Nodes beat once a second.
const SILENCE: Duration = Duration::from_secs(5);

pub struct Coordinator {
    folder: Option<DataFolder>,
    state: Mutex<State>,
    catalogue_changed: Notify,
}

#[derive(Default)]
struct State {
    pipelines: BTreeMap<String, PipelineSpec>,
    /// By URL.
    nodes: BTreeMap<String, (Beat, Instant)>,
    /// By pipeline.
    activity: BTreeMap<String, Activity>,
}

#[derive(Debug)]
pub enum Refusal {
    NoSuchPipeline,
    Mistake(Mistake),
    Fault(Fault),
    WrongToken,
}

impl From<Mistake> for Refusal {
    fn from(mistake: Mistake) -> Self {
        Self::Mistake(mistake)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PipelineView {
    pub name: String,
    pub generation: u64,
    pub health: Health,
    /// Events that are not finished.
    pub backlog: u64,
    pub scanned_at: Option<DateTime<Utc>>,
    /// When rows were last committed, if this process has seen that.
    pub loaded_at: Option<DateTime<Utc>>,
    /// While there is a backlog.
    pub progress: Option<Progress>,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    Ok,
    /// No scan has ended yet.
    Starting,
    Paused,
    /// A storage account is throttling it.
    Deferred,
    Retrying,
    NeedsPerson,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    pub url: String,
    pub roles: Vec<String>,
    pub loads: u32,
    /// By pipeline.
    pub shards: BTreeMap<String, Vec<Shard>>,
}

fn role_name(role: Role) -> String {
    role.as_str_name().trim_start_matches("ROLE_").to_lowercase()
}

pub fn no_node(role: Role) -> Fault {
    let role = role_name(role);
    Fault::passing(format!("the cluster has no {role}"))
        .with_remedy(format!("start one with `blobsluice {role}`"))
}

impl Coordinator {
    /// Without a folder, the pipelines last as long as the process.
    pub fn new(folder: Option<DataFolder>) -> Result<Self> {
        let pipelines =
            folder.iter().map(DataFolder::read).collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let pipelines = pipelines.map(|spec| (spec.name.clone(), spec)).collect();
        let state = Mutex::new(State { pipelines, ..State::default() });
        Ok(Self { folder, state, catalogue_changed: Notify::new() })
    }

    /// Creates or updates a pipeline, under a generation above all before it.
    pub fn apply(&self, name: &str, text: String) -> Result<(), Refusal> {
        if Pipeline::parse(&text).map_err(Refusal::Mistake)?.name != name {
            return Err(Refusal::Mistake(Mistake::new(
                "name",
                "it is not the name in the URL",
                "make them the same",
            )));
        }
        let mut state = self.state();
        let before = state.pipelines.get(name).cloned().unwrap_or_default();
        // From the clock, so that it also rises past that of a deleted pipeline, or a lost data folder.
        let generation = Utc::now().timestamp_millis().cast_unsigned().max(before.generation + 1);
        self.store(&mut state, PipelineSpec { name: name.to_owned(), text, generation, ..before })
    }

    pub fn set_paused(&self, name: &str, paused: bool) -> Result<(), Refusal> {
        let mut state = self.state();
        let spec = state.pipelines.get(name).cloned().ok_or(Refusal::NoSuchPipeline)?;
        self.store(&mut state, PipelineSpec { paused, ..spec })
    }

    pub fn request_scan(&self, name: &str) -> Result<(), Refusal> {
        self.state().pipelines.get_mut(name).ok_or(Refusal::NoSuchPipeline)?.scan_requests += 1;
        self.catalogue_changed.notify_waiters();
        Ok(())
    }

    /// Its tables and its ledger stay.
    pub fn delete(&self, name: &str) -> Result<(), Refusal> {
        let mut state = self.state();
        state.pipelines.get(name).ok_or(Refusal::NoSuchPipeline)?;
        self.folder.iter().try_for_each(|folder| folder.remove(name)).map_err(Refusal::Fault)?;
        state.pipelines.remove(name);
        state.activity.remove(name);
        self.catalogue_changed.notify_waiters();
        Ok(())
    }

    fn store(&self, state: &mut State, spec: PipelineSpec) -> Result<(), Refusal> {
        self.folder.iter().try_for_each(|folder| folder.put(&spec)).map_err(Refusal::Fault)?;
        state.pipelines.insert(spec.name.clone(), spec);
        self.catalogue_changed.notify_waiters();
        Ok(())
    }

    /// The pipeline's file, with its secrets.
    pub(crate) fn text(&self, name: &str) -> Result<String, Refusal> {
        Ok(self.state().pipelines.get(name).ok_or(Refusal::NoSuchPipeline)?.text.clone())
    }

    pub(crate) fn activity(&self, name: &str) -> Result<Vec<Sample>, Refusal> {
        let state = self.state();
        state.pipelines.get(name).ok_or(Refusal::NoSuchPipeline)?;
        Ok(state.activity.get(name).into_iter().flat_map(|it| &it.samples).copied().collect())
    }

    /// Keeps the number of live nodes in the metrics, which must fall even when no node is left to beat.
    pub async fn measure(self: std::sync::Arc<Self>) {
        loop {
            for role in [Role::Scanner, Role::Decoder, Role::Loader] {
                metrics::gauge!("blobsluice_nodes", "role" => role_name(role))
                    .set(self.state().with(role).count() as f64);
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    pub fn heartbeat(&self, beat: Beat) -> Assignment {
        let mut state = self.state();
        let (url, known) = (beat.url.clone(), beat.catalogue.clone());
        let has = |role| beat.roles().any(|own| own == role);
        let needs = [
            (Section::Destination, has(Role::Loader)),
            (Section::Sources, has(Role::Scanner) || has(Role::Decoder)),
        ];
        let hidden: Vec<_> =
            needs.into_iter().filter_map(|(part, is_needed)| (!is_needed).then_some(part)).collect();
        state.count(&beat);
        match beat.leaving {
            true => state.nodes.remove(&url),
            false => state.nodes.insert(url.clone(), (beat, Instant::now())),
        };
        let catalogue = state.catalogue();
        let for_node = |spec: &PipelineSpec| {
            let text = if hidden.is_empty() {
                spec.text.clone()
            } else {
                redacted(&spec.text, &hidden).unwrap_or_default()
            };
            PipelineSpec { text, ..spec.clone() }
        };
        Assignment {
            pipelines: state.pipelines.values().filter(|_| catalogue != known).map(for_node).collect(),
            catalogue,
            shares: state
                .shares(&url)
                .into_iter()
                .map(|(pipeline, shards)| Share { pipeline, shards: shards.pack() })
                .collect(),
            loaders: state
                .with(Role::Loader)
                .map(|beat| LoaderLoad { url: beat.url.clone(), loads: beat.loads })
                .collect(),
        }
    }

    /// Gives the catalogue, once it is not the known one.
    pub async fn await_change(&self, known: &str) -> String {
        loop {
            let changed = self.catalogue_changed.notified();
            let catalogue = self.state().catalogue();
            if catalogue != known {
                return catalogue;
            }
            changed.await;
        }
    }

    pub fn pipelines(&self) -> Vec<PipelineView> {
        let state = self.state();
        state.pipelines.values().map(|spec| state.view(spec)).collect()
    }

    pub fn pipeline(&self, name: &str) -> Result<PipelineView, Refusal> {
        let state = self.state();
        state.pipelines.get(name).map(|spec| state.view(spec)).ok_or(Refusal::NoSuchPipeline)
    }

    pub fn nodes(&self) -> Vec<NodeView> {
        let state = self.state();
        let view = |(beat, _): &(Beat, Instant)| NodeView {
            url: beat.url.clone(),
            roles: beat.roles().map(role_name).collect(),
            loads: beat.loads,
            shards: state.shares(&beat.url),
        };
        state.nodes.values().map(view).collect()
    }

    /// The URLs of the nodes that have this role.
    pub fn playing(&self, role: Role) -> Vec<String> {
        self.state().with(role).map(|beat| beat.url.clone()).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.nodes.retain(|_, (_, heard)| heard.elapsed() < SILENCE);
        state
    }
}

impl State {
    fn catalogue(&self) -> String {
        let line =
            |it: &PipelineSpec| format!("{} {} {} {}", it.name, it.generation, it.paused, it.scan_requests);
        digest(self.pipelines.values().map(line))
    }

    /// What a node did before its first beat is not known to be recent.
    fn count(&mut self, beat: &Beat) {
        let Some((last, _)) = self.nodes.get(&beat.url) else { return };
        for report in beat.pipelines.iter().filter(|report| self.pipelines.contains_key(&report.name)) {
            let before = last.pipelines.iter().find(|it| it.name == report.name).and_then(|it| it.totals);
            let backlog = self.reports(&report.name).map(|it| it.backlog).max().unwrap_or(0);
            let activity = self.activity.entry(report.name.clone()).or_default();
            activity.add(before.unwrap_or_default(), report.totals.unwrap_or_default(), backlog, Utc::now());
        }
    }

    fn with(&self, role: Role) -> impl Iterator<Item = &Beat> {
        self.nodes.values().map(|(beat, _)| beat).filter(move |beat| beat.roles().any(|own| own == role))
    }

    fn reports<'a>(&'a self, pipeline: &'a str) -> impl Iterator<Item = &'a PipelineBeat> + Clone {
        self.nodes
            .values()
            .filter_map(move |(beat, _)| beat.pipelines.iter().find(|report| report.name == pipeline))
    }

    fn shares(&self, url: &str) -> BTreeMap<String, Vec<Shard>> {
        let scanners: Vec<_> = self.with(Role::Scanner).map(|beat| beat.url.as_str()).collect();
        let running = self.pipelines.values().filter(|spec| !spec.paused && scanners.contains(&url));
        let share = |PipelineSpec { name, .. }: &PipelineSpec| {
            let found: BTreeSet<Shard> =
                self.reports(name).flat_map(|it| it.shards.iter().cloned().flat_map(Shard::unpack)).collect();
            (
                name.clone(),
                found
                    .into_iter()
                    .filter(|shard| rendezvous::holder(name, shard, &scanners) == Some(url))
                    .collect(),
            )
        };
        running.map(share).collect()
    }

    fn view(&self, spec: &PipelineSpec) -> PipelineView {
        let reports = self.reports(&spec.name);
        let mut faults: Vec<Fault> =
            reports.clone().flat_map(|it| it.faults.iter().cloned().flat_map(Fault::unpack)).collect();
        let missing = [Role::Scanner, Role::Decoder, Role::Loader]
            .into_iter()
            .filter(|role| self.with(*role).next().is_none());
        faults.extend(missing.map(no_node));
        faults.sort_by_key(ToString::to_string);
        faults.dedup();
        let scanned_at = reports
            .clone()
            .map(|it| it.scanned_at)
            .max()
            .filter(|at| *at > 0)
            .and_then(DateTime::from_timestamp_micros);
        let health = match () {
            () if spec.paused => Health::Paused,
            () if faults.iter().any(|fault| fault.class == Class::NeedsPerson) => Health::NeedsPerson,
            () if reports.clone().any(|it| it.throttled) => Health::Deferred,
            () if !faults.is_empty() => Health::Retrying,
            () if scanned_at.is_none() => Health::Starting,
            () => Health::Ok,
        };
        let backlog = reports.map(|it| it.backlog).max().unwrap_or(0);
        PipelineView {
            name: spec.name.clone(),
            generation: spec.generation,
            health,
            backlog,
            scanned_at,
            loaded_at: self.activity.get(&spec.name).and_then(|it| it.loaded_at),
            progress: self.activity.get(&spec.name).and_then(|it| it.progress),
            faults,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const TEXT: &str = "{name: p, destination: {url: 'postgres://u:db-secret@h/d'}, rules: [{}], \
        source: {type: azure, account: a, containers: {}, auth: {type: access_key, key: blob-secret}}}";

    fn beat(url: &str, role: Role) -> Beat {
        let shards = (0..200)
            .map(|n| blobsluice_proto::Shard { source: String::new(), container: format!("c{n}") })
            .collect();
        let pipelines = vec![PipelineBeat { name: "p".to_owned(), shards, ..PipelineBeat::default() }];
        Beat { url: url.to_owned(), roles: vec![role.into()], pipelines, ..Beat::default() }
    }

    fn holders(coordinator: &Coordinator) -> BTreeMap<Shard, String> {
        coordinator
            .nodes()
            .iter()
            .flat_map(|node| node.shards["p"].iter().map(|shard| (shard.clone(), node.url.clone())))
            .collect()
    }

    #[test]
    fn shares_are_even_and_only_a_joining_or_leaving_scanners_move() {
        let coordinator = Coordinator::new(None).unwrap();
        coordinator.apply("p", TEXT.to_owned()).unwrap();
        let mut before = BTreeMap::new();
        for (number, leaving) in (0..8).map(|n| (n, false)).chain((0..7).map(|n| (n, true))) {
            let url = format!("http://scanner-{number}:7600");
            coordinator.heartbeat(Beat { leaving, ..beat(&url, Role::Scanner) });
            let (now, nodes) = (holders(&coordinator), coordinator.nodes());
            assert_eq!((now.len(), nodes.iter().map(|node| node.shards["p"].len()).sum()), (200, 200));
            let fair = 200 / nodes.len();
            assert!(nodes.iter().all(|node| node.shards["p"].len().abs_diff(fair) <= fair / 2), "{nodes:?}");
            assert!(before.iter().all(|(shard, was)| now[shard] == *was || url == *if leaving { was } else { &now[shard] }));
            before = now;
        }
    }

    #[test]
    fn a_waiting_node_learns_of_each_change() {
        let coordinator = Coordinator::new(None).unwrap();
        let changes: [&dyn Fn() -> Result<(), Refusal>; 4] = [
            &|| coordinator.apply("p", TEXT.to_owned()),
            &|| coordinator.request_scan("p"),
            &|| coordinator.set_paused("p", true),
            &|| coordinator.delete("p"),
        ];
        let catalogue = || coordinator.heartbeat(beat("node", Role::Scanner)).catalogue;
        for change in changes {
            let known = catalogue();
            let mut waiting = Box::pin(coordinator.await_change(&known));
            assert_eq!((&mut waiting).now_or_never(), None);
            change().unwrap();
            assert_eq!(waiting.now_or_never(), Some(catalogue()));
        }
    }

    #[test]
    fn each_role_gets_only_its_own_secrets() {
        let coordinator = Coordinator::new(None).unwrap();
        coordinator.apply("p", TEXT.to_owned()).unwrap();
        for (role, sees) in [(Role::Loader, [true, false]), (Role::Decoder, [false, true])] {
            let text = coordinator.heartbeat(beat("node", role)).pipelines.remove(0).text;
            assert_eq!(["db-secret", "blob-secret"].map(|secret| text.contains(secret)), sees);
        }
    }
}
