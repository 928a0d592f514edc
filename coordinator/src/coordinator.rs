//! Stores the pipelines, and answers each node's heartbeat with what that node is to do.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use blobsluice_config::{Mistake, Pipeline, Section, redacted};
use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use blobsluice_node::Session;
use blobsluice_operations::{Health, PipelineView};
use blobsluice_proto::{Assignment, Beat, LoaderLoad, PipelineSpec, Role, Share};
use chrono::Utc;
use tokio::sync::Notify;

use crate::activity::{Activity, Sample};
use crate::cluster::{Cluster, NodeView};
use crate::edit::{Basis, with_scan_request, with_text};
use crate::folder::DataFolder;
use crate::refusal::Refusal;
use crate::roles::{WORKER_ROLES, has_role, role_name};
use crate::shared::SharedState;

const NODE_METRICS_INTERVAL: Duration = Duration::from_millis(500);
const STORE_INTERVAL: Duration = Duration::from_millis(500);
/// How often an edit is made again after another coordinator's came first.
const MAX_RACES: usize = 50;

/// Where the pipelines are stored.
enum Home {
    Memory,
    Folder(Box<DataFolder>),
    Shared(Box<SharedState>),
}

/// The methods that change a pipeline block until it is stored.
pub struct Coordinator {
    /// Held for a whole edit. Heartbeats need only `cluster`, and so never wait for a store.
    home: Mutex<Home>,
    cluster: Mutex<Cluster>,
    catalogue_changed: Notify,
    /// Whether the nodes are other processes, of which several may be loaders.
    has_remote_nodes: bool,
    is_shared: bool,
}

impl Coordinator {
    /// Without a folder, the pipelines last as long as the process.
    pub fn new(folder: Option<DataFolder>) -> Result<Self> {
        let mut cluster = Cluster::default();
        if let Some(folder) = &folder {
            cluster.set_pipelines(folder.read()?);
            cluster.ended_sessions = folder.ended_sessions()?;
        }
        Ok(Self::at(folder.map_or(Home::Memory, |folder| Home::Folder(folder.into())), cluster))
    }

    /// One of several. Run [`Self::follow_store`] beside it.
    pub fn shared(state: SharedState) -> Result<Self> {
        let mut cluster = Cluster::default();
        cluster.set_pipelines(state.pipelines()?);
        cluster.ended_sessions = state.ended_sessions();
        Ok(Self::at(Home::Shared(state.into()), cluster).of_cluster())
    }

    fn at(home: Home, cluster: Cluster) -> Self {
        Self {
            is_shared: matches!(home, Home::Shared(_)),
            home: Mutex::new(home),
            cluster: Mutex::new(cluster),
            catalogue_changed: Notify::new(),
            has_remote_nodes: false,
        }
    }

    /// Refuses the pipelines that only a single process can run.
    pub fn of_cluster(self) -> Self {
        Self { has_remote_nodes: true, ..self }
    }

    /// Creates or updates a pipeline, under a generation higher than any that it had before. The same text again only
    /// asks for a scan, unless the pipeline needs a person, who may be applying it to start it afresh.
    pub fn apply(&self, name: &str, text: String) -> Result<(), Refusal> {
        self.apply_on(Basis::Anything, name, &text)
    }

    /// Like [`Self::apply`], if the pipeline is still the one that the edit was based on.
    pub fn apply_on(&self, mut basis: Basis, name: &str, text: &str) -> Result<(), Refusal> {
        let pipeline = Pipeline::parse(text)?;
        if self.has_remote_nodes {
            pipeline.destination.check_for_cluster()?;
        }
        if pipeline.name != name {
            return Err(Mistake::new("name", "it is not the name in the URL", "make them the same").into());
        }
        self.edit(name, |cluster| {
            let before = cluster.pipelines.get(name);
            if let Some(same) = before.filter(|before| before.text == text)
                && cluster.pipeline_view(same).health != Health::NeedsPerson
            {
                return Ok(Some(with_scan_request(same)));
            }
            basis.check(before)?;
            // If another coordinator stores a new text first, this edit must not replace it unseen.
            basis = Basis::of(before);
            let before =
                before.cloned().unwrap_or(PipelineSpec { name: name.to_owned(), ..Default::default() });
            Ok(Some(with_text(before, text, Utc::now().timestamp_millis().cast_unsigned())))
        })
    }

    pub fn set_paused(&self, name: &str, paused: bool) -> Result<(), Refusal> {
        self.edit(name, |cluster| Ok(Some(PipelineSpec { paused, ..cluster.pipeline(name)?.clone() })))
    }

    pub fn request_scan(&self, name: &str) -> Result<(), Refusal> {
        self.edit(name, |cluster| Ok(Some(with_scan_request(cluster.pipeline(name)?))))
    }

    /// Removes the pipeline from the cluster. Its tables and its ledger stay.
    pub fn delete(&self, name: &str) -> Result<(), Refusal> {
        self.delete_on(Basis::Anything, name)
    }

    pub(crate) fn delete_on(&self, basis: Basis, name: &str) -> Result<(), Refusal> {
        self.edit(name, |cluster| basis.check(Some(cluster.pipeline(name)?)).map(|()| None))
    }

    /// Whether it cannot reach the store while another coordinator can, and so should get no requests.
    pub fn is_cut_off(&self) -> bool {
        self.cluster().is_cut_off()
    }

    /// Stores what `change` makes of the latest pipeline, or deletes it.
    fn edit(
        &self,
        name: &str,
        mut change: impl FnMut(&Cluster) -> Result<Option<PipelineSpec>, Refusal>,
    ) -> Result<(), Refusal> {
        // Edits would wait in turn for a store that is known to be down.
        let require_store = || self.cluster().store_fault.clone().map_or(Ok(()), Err);
        require_store()?;
        let mut home = self.home();
        require_store()?;
        for _ in 0..MAX_RACES {
            self.read_store(&mut home)?;
            let after = change(&self.cluster())?;
            match (&mut *home, &after) {
                (Home::Memory, _) => {}
                (Home::Folder(folder), Some(spec)) => folder.put(spec)?,
                (Home::Folder(folder), None) => folder.remove(name)?,
                (Home::Shared(state), _) => {
                    if !state.replace_pipeline(name, after.as_ref())? {
                        continue;
                    }
                }
            }
            let mut cluster = self.cluster();
            if let Some(spec) = after {
                cluster.pipelines.insert(name.to_owned(), spec);
            } else {
                cluster.pipelines.remove(name);
                cluster.activity.remove(name);
            }
            self.catalogue_changed.notify_waiters();
            return Ok(());
        }
        Err(Fault::passing("other coordinators keep changing the pipeline first").into())
    }

    /// Takes in what other coordinators have stored. After a fault, the pipelines stay as they were.
    fn read_store(&self, home: &mut Home) -> Result<()> {
        let Home::Shared(state) = home else { return Ok(()) };
        let read = state.read().and_then(|has_changed| has_changed.then(|| state.pipelines()).transpose());
        let mut cluster = self.cluster();
        let before = std::mem::replace(&mut cluster.store_fault, read.as_ref().err().cloned());
        if let (None, Err(fault)) = (before, &read) {
            tracing::error!(remedy = fault.remedy, "{}", fault.cause);
        }
        if let Some(pipelines) = read? {
            cluster.set_pipelines(pipelines);
            self.catalogue_changed.notify_waiters();
        }
        (cluster.coordinators, cluster.ended_sessions) = (state.coordinators(), state.ended_sessions());
        Ok(())
    }

    /// Runs a method that blocks, off the async threads.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let coordinator = self.clone();
        tokio::task::spawn_blocking(move || work(&coordinator)).await.map_err(Fault::bug)?
    }

    /// Lets a request see the edit that its caller has just made through another coordinator. It does not wait for a
    /// store that is known to be down, and every pipeline then shows that fault.
    pub(crate) async fn catch_up(self: &Arc<Self>) {
        let is_up = |coordinator: &Self| coordinator.cluster().store_fault.is_none();
        if self.is_shared && is_up(self) {
            let read = move |coordinator: &Self| {
                let mut home = coordinator.home();
                Ok(is_up(coordinator).then(|| coordinator.read_store(&mut home)))
            };
            let _ = self.blocking(read).await;
        }
    }

    /// Keeps reading the shared store and telling it of this coordinator, until `stop`.
    pub async fn follow_store(self: Arc<Self>, stop: impl Future<Output = ()>) {
        let follow = |coordinator: &Self| {
            let mut home = coordinator.home();
            coordinator.read_store(&mut home)?;
            if let Home::Shared(state) = &mut *home {
                state
                    .keep_up()
                    .inspect_err(|fault| coordinator.cluster().store_fault = Some(fault.clone()))?;
            }
            Ok(())
        };
        let following = async {
            loop {
                let _ = self.blocking(follow).await;
                tokio::time::sleep(STORE_INTERVAL).await;
            }
        };
        tokio::select! {
            () = stop => {}
            never = following => never,
        }
        // If this fails, its record lapses.
        let leave = |coordinator: &Self| match &mut *coordinator.home() {
            Home::Shared(state) => Ok(state.leave()?),
            Home::Memory | Home::Folder(_) => Ok(()),
        };
        let _ = self.blocking(leave).await;
    }

    pub(crate) fn ended_sessions(&self) -> Vec<Session> {
        self.cluster()
            .ended_sessions
            .iter()
            .map(|(id, ends_at)| Session { id: id.clone(), ends_at: *ends_at })
            .collect()
    }

    /// Has every coordinator refuse the session from now on, also after a restart.
    pub(crate) fn end_session(&self, Session { id, ends_at }: Session) -> Result<()> {
        let mut home = self.home();
        let mut ended = self.cluster().ended_sessions.clone();
        ended.retain(|_, ends_at| *ends_at >= Utc::now().timestamp());
        ended.insert(id.clone(), ends_at);
        match &mut *home {
            Home::Memory => {}
            Home::Folder(folder) => folder.put_ended_sessions(&ended)?,
            Home::Shared(state) => state.end_session(id, ends_at)?,
        }
        self.cluster().ended_sessions = ended;
        Ok(())
    }

    /// With its secrets.
    pub(crate) fn spec(&self, name: &str) -> Result<PipelineSpec, Refusal> {
        self.cluster().pipeline(name).cloned()
    }

    pub(crate) fn activity(&self, name: &str) -> Result<Vec<Sample>, Refusal> {
        let cluster = self.cluster();
        cluster.pipeline(name)?;
        Ok(cluster.activity.get(name).map(|activity| activity.samples.clone().into()).unwrap_or_default())
    }

    /// The pipelines whose activity is not as their ledgers have it.
    pub(crate) fn unrecorded_activities(&self) -> Vec<String> {
        let cluster = self.cluster();
        let is_recorded = |name: &String| cluster.activity.get(name).is_some_and(Activity::is_recorded);
        cluster.pipelines.keys().filter(|name| !is_recorded(name)).cloned().collect()
    }

    /// `None` if there is no such pipeline.
    pub(crate) fn with_activity<T>(&self, name: &str, work: impl FnOnce(&mut Activity) -> T) -> Option<T> {
        let mut cluster = self.cluster();
        cluster.pipelines.get(name)?;
        Some(work(cluster.activity.entry(name.to_owned()).or_default()))
    }

    /// Notes that this process applies the pipeline from a file at each start.
    pub fn set_file(&self, name: &str, path: String) {
        self.cluster().files.insert(name.to_owned(), path);
    }

    pub(crate) fn file_of(&self, name: &str) -> Option<String> {
        self.cluster().files.get(name).cloned()
    }

    pub(crate) fn coordinator_urls(&self) -> Vec<String> {
        self.cluster().coordinators.clone()
    }

    /// Keeps the number of live nodes in the metrics, and never returns. Heartbeats cannot do this, since the number
    /// must also fall when no node is left to send one.
    pub async fn update_node_metrics(self: Arc<Self>) {
        loop {
            for role in WORKER_ROLES {
                let count = self.cluster().nodes_with(role).count();
                metrics::gauge!("blobsluice_nodes", "role" => role_name(role)).set(count as f64);
            }
            tokio::time::sleep(NODE_METRICS_INTERVAL).await;
        }
    }

    pub fn heartbeat(&self, beat: Beat) -> Assignment {
        let url = beat.url.clone();
        let known_catalogue = beat.catalogue.clone();
        let hidden = unneeded_sections(&beat);
        let mut cluster = self.cluster();
        cluster.record(beat);
        let catalogue = cluster.catalogue();
        let pipelines = if catalogue == known_catalogue {
            Vec::new()
        } else {
            cluster.pipelines.values().map(|spec| without_secrets(spec, &hidden)).collect()
        };
        let shares = cluster.shares_of(&url).into_iter().map(|(pipeline, share)| Share {
            announcing: cluster.announcing(&url, &pipeline),
            pipeline,
            shards: share.shards.pack(),
            prefixes: Vec::from_iter(share.prefixes).pack(),
            left_out: Vec::from_iter(share.left_out).pack(),
        });
        let loaders = cluster.nodes_with(Role::Loader);
        Assignment {
            catalogue,
            pipelines,
            shares: shares.collect(),
            scanners: cluster.nodes_with(Role::Scanner).filter(|beat| beat.takes_prefixes).count() as u32,
            coordinators: cluster.coordinators.clone(),
            is_stale: cluster.store_fault.is_some(),
            loaders: loaders.map(|beat| LoaderLoad { url: beat.url.clone(), loads: beat.loads }).collect(),
        }
    }

    /// Waits until the catalogue, which is a digest of all the pipelines, differs from `known`, and returns it.
    pub async fn await_change(&self, known: &str) -> String {
        loop {
            let changed = self.catalogue_changed.notified();
            let catalogue = self.cluster().catalogue();
            if catalogue != known {
                return catalogue;
            }
            changed.await;
        }
    }

    pub fn pipelines(&self) -> Vec<PipelineView> {
        let cluster = self.cluster();
        cluster.pipelines.values().map(|spec| cluster.pipeline_view(spec)).collect()
    }

    pub fn pipeline(&self, name: &str) -> Result<PipelineView, Refusal> {
        let cluster = self.cluster();
        Ok(cluster.pipeline_view(cluster.pipeline(name)?))
    }

    pub fn nodes(&self) -> Vec<NodeView> {
        self.cluster().node_views()
    }

    /// The URLs of the live nodes that have this role.
    pub fn node_urls(&self, role: Role) -> Vec<String> {
        self.cluster().nodes_with(role).map(|beat| beat.url.clone()).collect()
    }

    fn home(&self) -> MutexGuard<'_, Home> {
        self.home.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cluster(&self) -> MutexGuard<'_, Cluster> {
        let mut cluster = self.cluster.lock().unwrap_or_else(PoisonError::into_inner);
        cluster.drop_silent_nodes();
        cluster
    }
}

/// The sections of a pipeline whose secrets this node's roles do not need.
fn unneeded_sections(beat: &Beat) -> Vec<Section> {
    let mut sections = Vec::new();
    if !has_role(beat, Role::Loader) {
        sections.push(Section::Destination);
    }
    if !has_role(beat, Role::Scanner) && !has_role(beat, Role::Decoder) {
        sections.push(Section::Sources);
    }
    sections
}

fn without_secrets(spec: &PipelineSpec, sections: &[Section]) -> PipelineSpec {
    if sections.is_empty() {
        return spec.clone();
    }
    PipelineSpec { text: redacted(&spec.text, sections).unwrap_or_default(), ..spec.clone() }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use blobsluice_model::file::Shard;
    use blobsluice_proto::PipelineBeat;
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
    fn shares_are_even_and_only_the_shards_of_a_joining_or_leaving_scanner_move() {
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
            for (shard, was) in &before {
                let changed_scanner = if leaving { was } else { &now[shard] };
                assert!(now[shard] == *was || *changed_scanner == url);
            }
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
