//! What the coordinator knows of the cluster, and what follows from it: each scanner's shards, and each pipeline's
//! health. It does no I/O.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use blobsluice_model::alert::Late;
use blobsluice_model::digest::digest;
use blobsluice_model::file::Shard;
use blobsluice_model::wire::Wire;
use blobsluice_model::{Class, Fault};
use blobsluice_operations::{Health, PipelineView};
use blobsluice_proto::{Announcing, Beat, PipelineBeat, PipelineSpec, Role};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::activity::Activity;
use crate::refusal::Refusal;
use crate::rendezvous::{Share, announcer_of, share_of};
use crate::roles::{WORKER_ROLES, has_role, no_node, role_name};

/// A node that has been silent for this long is dropped. Nodes send a heartbeat every second.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    pub url: String,
    pub roles: Vec<String>,
    /// The number of loads that a loader has under way.
    pub loads: u32,
    /// The shards that a scanner holds, by pipeline.
    pub shards: BTreeMap<String, Vec<Shard>>,
    /// The prefixes that it lists of other scanners' shards, by pipeline. Each is the start of a `__file`.
    #[serde(default)]
    pub prefixes: BTreeMap<String, Vec<String>>,
}

#[derive(Default)]
pub struct Cluster {
    /// By name.
    pub pipelines: BTreeMap<String, PipelineSpec>,
    /// By the pipeline's name.
    pub activity: BTreeMap<String, Activity>,
    /// By the pipeline's name, the path of each file that `run` was started with.
    pub files: BTreeMap<String, String>,
    /// The URLs of all that share the store, if there is one.
    pub coordinators: Vec<String>,
    /// Why the shared store could not be read last time.
    pub store_fault: Option<Fault>,
    /// By their ids, the sessions that were signed out, with the second at which each would have ended.
    pub ended_sessions: BTreeMap<String, i64>,
    /// By URL.
    nodes: BTreeMap<String, LiveNode>,
}

struct LiveNode {
    last_beat: Beat,
    heard_at: Instant,
}

impl Cluster {
    pub fn set_pipelines(&mut self, pipelines: Vec<PipelineSpec>) {
        self.pipelines = pipelines.into_iter().map(|spec| (spec.name.clone(), spec)).collect();
        self.activity.retain(|name, _| self.pipelines.contains_key(name));
    }

    pub fn pipeline(&self, name: &str) -> Result<&PipelineSpec, Refusal> {
        // A store that cannot be read may have it.
        let refusal = || self.store_fault.clone().map_or(Refusal::NoSuchPipeline, Refusal::from);
        self.pipelines.get(name).ok_or_else(refusal)
    }

    /// A digest of all that nodes are told about the pipelines. They get the pipelines only when it has changed.
    pub fn catalogue(&self) -> String {
        digest(
            self.pipelines.values().map(|spec| {
                format!("{} {} {} {}", spec.name, spec.generation, spec.paused, spec.scan_requests)
            }),
        )
    }

    pub fn record(&mut self, beat: Beat) {
        self.record_activity(&beat);
        if beat.leaving {
            self.nodes.remove(&beat.url);
        } else {
            self.nodes.insert(beat.url.clone(), LiveNode { last_beat: beat, heard_at: Instant::now() });
        }
    }

    fn record_activity(&mut self, beat: &Beat) {
        // The totals in a node's first heartbeat may be of any age, so they are not counted.
        let Some(LiveNode { last_beat, .. }) = self.nodes.get(&beat.url) else { return };
        for report in beat.pipelines.iter().filter(|report| self.pipelines.contains_key(&report.name)) {
            let before = report_on(last_beat, &report.name).and_then(|report| report.totals);
            let backlog = self.backlog(&report.name);
            let activity = self.activity.entry(report.name.clone()).or_default();
            activity.add(before.unwrap_or_default(), report.totals.unwrap_or_default(), backlog, Utc::now());
        }
    }

    pub fn drop_silent_nodes(&mut self) {
        self.nodes.retain(|_, node| node.heard_at.elapsed() < HEARTBEAT_TIMEOUT);
    }

    /// The last heartbeat of each node that has this role.
    pub fn nodes_with(&self, role: Role) -> impl Iterator<Item = &Beat> {
        self.nodes.values().map(|node| &node.last_beat).filter(move |beat| has_role(beat, role))
    }

    /// What the node at `url` is to scan, by pipeline.
    pub fn shares_of(&self, url: &str) -> BTreeMap<String, Share> {
        let scanners: Vec<_> = self.nodes_with(Role::Scanner).collect();
        let is_scanner = scanners.iter().any(|beat| beat.url == url);
        let running = self.pipelines.values().filter(|spec| is_scanner && !spec.paused);
        running.map(|spec| (spec.name.clone(), share_of(url, &spec.name, &scanners))).collect()
    }

    /// What the node at `url` needs to know, if it is the one to send the pipeline's alerts.
    pub fn announcing(&self, url: &str, pipeline: &str) -> Option<Announcing> {
        let scanners: Vec<_> = self.nodes_with(Role::Scanner).map(|beat| beat.url.as_str()).collect();
        (announcer_of(pipeline, &scanners) == Some(url)).then(|| Announcing {
            faults: self.faults(pipeline).pack(),
            has_scanned: self.reports_on(pipeline).any(|report| report.scanned_at > 0),
            backlog: self.backlog(pipeline),
        })
    }

    /// Whether this coordinator cannot reach the store while another can.
    pub fn is_cut_off(&self) -> bool {
        self.store_fault.is_some() && self.nodes.values().any(|node| node.last_beat.has_fresh_coordinator)
    }

    pub fn node_views(&self) -> Vec<NodeView> {
        let view = |LiveNode { last_beat: beat, .. }: &LiveNode| {
            let roles = beat.roles().map(role_name).collect();
            let (shards, prefixes) = Default::default();
            let mut view = NodeView { url: beat.url.clone(), roles, loads: beat.loads, shards, prefixes };
            for (pipeline, share) in self.shares_of(&beat.url) {
                let paths = share
                    .prefixes
                    .iter()
                    .flat_map(|(shard, own)| own.iter().map(|prefix| shard.path(prefix)));
                view.prefixes.insert(pipeline.clone(), paths.collect());
                view.shards.insert(pipeline, share.shards);
            }
            view
        };
        self.nodes.values().map(view).collect()
    }

    pub fn pipeline_view(&self, spec: &PipelineSpec) -> PipelineView {
        let name = &spec.name;
        let mut faults = self.faults(name);
        faults.extend(
            self.reports_on(name).flat_map(|report| report.alert_faults.clone()).flat_map(Fault::unpack),
        );
        // While the turn passes to another scanner, both report.
        let late = self.reports_on(name).map(|report| &report.late).find(|late| !late.is_empty());
        // A node that has finished no scan reports 0.
        let scan_times = self.reports_on(name).map(|report| report.scanned_at).filter(|micros| *micros > 0);
        let scanned_at = scan_times.max().and_then(DateTime::from_timestamp_micros);
        let health = if spec.paused {
            Health::Paused
        } else if faults.iter().any(|fault| fault.class == Class::NeedsPerson) {
            Health::NeedsPerson
        } else if self.reports_on(name).any(|report| report.throttled) {
            Health::Deferred
        } else if !faults.is_empty() {
            Health::Retrying
        } else if scanned_at.is_none() {
            Health::Starting
        } else {
            Health::Ok
        };
        let activity = self.activity.get(name);
        let files_left = self.reports_on(name).map(|report| report.files_left).sum();
        let bytes_left = self.reports_on(name).map(|report| report.bytes_left).sum();
        PipelineView {
            name: name.clone(),
            generation: spec.generation,
            health,
            backlog: self.backlog(name),
            scanned_at,
            is_scanning: self.reports_on(name).any(|report| report.is_scanning),
            loaded_at: activity.and_then(|activity| activity.loaded_at),
            progress: activity.and_then(|activity| activity.progress(files_left, bytes_left, Utc::now())),
            faults,
            late: late.into_iter().flatten().cloned().flat_map(Late::unpack).collect(),
            warnings: self.reports_on(name).flat_map(|report| report.warnings.clone()).collect(),
        }
    }

    /// The faults that nodes report, the roles that no node has, and the coordinator's own.
    fn faults(&self, pipeline: &str) -> Vec<Fault> {
        let reported = self.reports_on(pipeline).flat_map(|report| report.faults.iter().cloned());
        let mut faults: Vec<Fault> = reported.flat_map(Fault::unpack).collect();
        let missing_roles = WORKER_ROLES.into_iter().filter(|role| self.nodes_with(*role).next().is_none());
        faults.extend(missing_roles.map(no_node));
        faults.extend(blobsluice_tasks::panics().into_iter().chain(self.store_fault.clone()));
        faults.sort_by_key(ToString::to_string);
        faults.dedup();
        faults
    }

    /// Every scanner measures the same queues, so their figures are not added up.
    fn backlog(&self, pipeline: &str) -> u64 {
        self.reports_on(pipeline).map(|report| report.backlog).max().unwrap_or(0)
    }

    fn reports_on(&self, pipeline: &str) -> impl Iterator<Item = &PipelineBeat> {
        self.nodes.values().filter_map(move |node| report_on(&node.last_beat, pipeline))
    }
}

fn report_on<'a>(beat: &'a Beat, pipeline: &str) -> Option<&'a PipelineBeat> {
    beat.pipelines.iter().find(|report| report.name == pipeline)
}
