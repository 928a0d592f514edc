//! Stores the pipelines, and answers each node's heartbeat with what that node is to do.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use blobsluice_config::{Edit, Mistake, Pipeline, Section, redacted};
use blobsluice_model::Result;
use blobsluice_model::wire::Wire;
use blobsluice_operations::{Health, PipelineView};
use blobsluice_proto::{Assignment, Beat, LoaderLoad, PipelineSpec, Role, Share};
use chrono::Utc;
use tokio::sync::Notify;

use crate::activity::Sample;
use crate::cluster::{Cluster, NodeView};
use crate::folder::DataFolder;
use crate::refusal::Refusal;
use crate::roles::{WORKER_ROLES, has_role, role_name};

const NODE_METRICS_INTERVAL: Duration = Duration::from_millis(500);

pub struct Coordinator {
    folder: Option<DataFolder>,
    cluster: Mutex<Cluster>,
    catalogue_changed: Notify,
    /// Whether the nodes are other processes, of which several may be loaders.
    has_remote_nodes: bool,
}

impl Coordinator {
    /// Without a folder, the pipelines last as long as the process.
    pub fn new(folder: Option<DataFolder>) -> Result<Self> {
        let pipelines = match &folder {
            Some(folder) => folder.read()?,
            None => Vec::new(),
        };
        Ok(Self {
            folder,
            cluster: Mutex::new(Cluster::new(pipelines)),
            catalogue_changed: Notify::new(),
            has_remote_nodes: false,
        })
    }

    /// Refuses the pipelines that only a single process can run.
    pub fn of_cluster(self) -> Self {
        Self { has_remote_nodes: true, ..self }
    }

    /// Creates or updates a pipeline, under a generation higher than any that it had before. The same text again only
    /// asks for a scan, unless the pipeline needs a person, who may be applying it to start it afresh.
    pub fn apply(&self, name: &str, text: String) -> Result<(), Refusal> {
        let pipeline = Pipeline::parse(&text)?;
        if self.has_remote_nodes {
            pipeline.destination.check_for_cluster()?;
        }
        if pipeline.name != name {
            return Err(Mistake::new("name", "it is not the name in the URL", "make them the same").into());
        }
        let mut cluster = self.cluster();
        let before = cluster.pipelines.get(name).cloned().unwrap_or_default();
        if before.text == text && cluster.pipeline_view(&before).health != Health::NeedsPerson {
            drop(cluster);
            return self.request_scan(name);
        }
        let oldest_compatible = match Edit::between(&before.text, &text) {
            Ok(edit) if edit.affects_all() => 0,
            Ok(_) if before.oldest_compatible > 0 => before.oldest_compatible,
            Ok(_) => before.generation,
            // The pipeline is new.
            Err(_) => 0,
        };
        // It comes from the clock, so that it also rises after the pipeline was deleted or the data folder was lost.
        let generation = Utc::now().timestamp_millis().cast_unsigned().max(before.generation + 1);
        self.store(
            &mut cluster,
            PipelineSpec { name: name.to_owned(), text, generation, oldest_compatible, ..before },
        )
    }

    pub fn set_paused(&self, name: &str, paused: bool) -> Result<(), Refusal> {
        let mut cluster = self.cluster();
        let spec = cluster.pipeline(name)?.clone();
        self.store(&mut cluster, PipelineSpec { paused, ..spec })
    }

    pub fn request_scan(&self, name: &str) -> Result<(), Refusal> {
        self.cluster().pipelines.get_mut(name).ok_or(Refusal::NoSuchPipeline)?.scan_requests += 1;
        self.catalogue_changed.notify_waiters();
        Ok(())
    }

    /// Removes the pipeline from the cluster. Its tables and its ledger stay.
    pub fn delete(&self, name: &str) -> Result<(), Refusal> {
        let mut cluster = self.cluster();
        cluster.pipeline(name)?;
        if let Some(folder) = &self.folder {
            folder.remove(name)?;
        }
        cluster.pipelines.remove(name);
        cluster.activity.remove(name);
        self.catalogue_changed.notify_waiters();
        Ok(())
    }

    fn store(&self, cluster: &mut Cluster, spec: PipelineSpec) -> Result<(), Refusal> {
        if let Some(folder) = &self.folder {
            folder.put(&spec)?;
        }
        cluster.pipelines.insert(spec.name.clone(), spec);
        self.catalogue_changed.notify_waiters();
        Ok(())
    }

    /// The pipeline's file, with its secrets.
    pub(crate) fn text(&self, name: &str) -> Result<String, Refusal> {
        Ok(self.cluster().pipeline(name)?.text.clone())
    }

    pub(crate) fn activity(&self, name: &str) -> Result<Vec<Sample>, Refusal> {
        let cluster = self.cluster();
        cluster.pipeline(name)?;
        Ok(cluster.activity.get(name).map(|activity| activity.samples.clone().into()).unwrap_or_default())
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
        let shares = cluster.shards_of(&url).into_iter();
        let loaders = cluster.nodes_with(Role::Loader);
        Assignment {
            catalogue,
            pipelines,
            shares: shares.map(|(pipeline, shards)| Share { pipeline, shards: shards.pack() }).collect(),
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
