//! Sends this node's heartbeats, and starts and stops pipelines as the coordinator's answers say.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use blobsluice_node::Readiness;
use blobsluice_proto::{Assignment, Beat, PipelineBeat, PipelineSpec, Role};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::config::{AgentConfig, LoaderLocation, QueueLocation};
use super::coordinator_link::CoordinatorLink;
use super::outages::Outages;
use super::pipeline::RunningPipeline;
use super::worker_pool::WorkerPool;
use crate::log;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// Any change to a pipeline brings the text of them all, so a burst of changes is fetched together.
const CHANGE_DEBOUNCE: Duration = Duration::from_millis(100);

/// The part of a node that runs its roles for each pipeline.
pub struct Agent {
    pub(super) config: AgentConfig,
    /// Asks for a heartbeat before the next is due.
    pub(super) heartbeat_now: Arc<Notify>,
    /// Counts the loads that are under way.
    pub(super) loads: TaskTracker,
    workers: WorkerPool,
    /// Of the services that all pipelines share.
    outages: Outages,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The coordinator's digest of the pipelines. `None` until it has answered.
    catalogue: Option<String>,
    /// By name. A pipeline that this node cannot start has the reason.
    pipelines: BTreeMap<String, Result<Arc<RunningPipeline>>>,
    last_heartbeat_failed: bool,
}

impl Agent {
    pub fn new(config: AgentConfig) -> Arc<Self> {
        Arc::new(Self {
            config,
            heartbeat_now: Arc::default(),
            loads: TaskTracker::new(),
            workers: WorkerPool::new(),
            outages: Outages::default(),
            state: Mutex::default(),
        })
    }

    /// Sends heartbeats until `stop`. Then it says that the node is leaving, and finishes or hands back its events.
    pub async fn run(self: Arc<Self>, coordinator: CoordinatorLink, stop: CancellationToken) {
        let running =
            async { tokio::join!(self.keep_sending_heartbeats(&coordinator), self.keep_probing_redis()) };
        stop.run_until_cancelled(running).await;
        let last_heartbeat = self.send(&coordinator, Beat { leaving: true, ..self.report() });
        tokio::join!(self.workers.drain(self.config.drain_timeout), last_heartbeat);
    }

    async fn keep_sending_heartbeats(&self, coordinator: &CoordinatorLink) {
        loop {
            self.heartbeat(coordinator).await;
            let pipelines_changed = async {
                tokio::time::sleep(CHANGE_DEBOUNCE).await;
                let known = self.state().catalogue.clone().unwrap_or_default();
                coordinator.await_change(known).await
            };
            tokio::select! {
                () = tokio::time::sleep(HEARTBEAT_INTERVAL) => {}
                () = self.heartbeat_now.notified() => {}
                () = pipelines_changed => {}
            }
        }
    }

    async fn keep_probing_redis(&self) {
        if let LoaderLocation::Local(keys) = &self.config.loader {
            self.outages.keep_probing("Redis", || keys.probe(), || {}).await;
        }
    }

    /// Sends one heartbeat, and applies the answer. While there is none, the last assignment stands.
    pub async fn heartbeat(&self, coordinator: &CoordinatorLink) {
        if let Some(assignment) = self.send(coordinator, self.report()).await {
            self.apply(assignment);
        }
    }

    /// Logs only the first of a series of failures.
    async fn send(&self, coordinator: &CoordinatorLink, beat: Beat) -> Option<Assignment> {
        let answer = coordinator.heartbeat(beat).await;
        let failed_before = std::mem::replace(&mut self.state().last_heartbeat_failed, answer.is_err());
        if let Err(fault) = &answer
            && !failed_before
        {
            tracing::warn!(remedy = fault.remedy, "a heartbeat to the coordinator failed: {}", fault.cause);
        }
        answer.ok()
    }

    /// What the next heartbeat says.
    pub fn report(&self) -> Beat {
        let node_faults = [self.panics(), self.outages.faults()].concat();
        let state = self.state();
        let pipelines = state.pipelines.iter().map(|(name, pipeline)| match pipeline {
            Ok(pipeline) => pipeline.report(&node_faults),
            Err(fault) => PipelineBeat {
                name: name.clone(),
                faults: vec![fault.clone().pack()],
                ..PipelineBeat::default()
            },
        });
        Beat {
            url: self.config.url.clone(),
            roles: self.config.roles.iter().map(|role| (*role).into()).collect(),
            catalogue: state.catalogue.clone().unwrap_or_default(),
            loads: self.loads.len() as u32,
            leaving: false,
            takes_prefixes: true,
            has_fresh_coordinator: false,
            pipelines: pipelines.collect(),
        }
    }

    /// The panics of this process's background tasks. In a cluster, each names the node that is to be restarted.
    fn panics(&self) -> Vec<Fault> {
        let mut panics = blobsluice_tasks::panics();
        if self.config.is_in_cluster() {
            for fault in &mut panics {
                fault.cause = format!("{}: {}", self.config.url, fault.cause);
            }
        }
        panics
    }

    fn apply(&self, assignment: Assignment) {
        if let LoaderLocation::Assigned(loaders) = &self.config.loader
            && let Err(fault) = loaders.update(&assignment.loaders)
        {
            log::fault(&fault);
        }
        let mut state = self.state();
        // An assignment has the pipelines only when the catalogue has changed.
        if state.catalogue.as_ref() != Some(&assignment.catalogue) {
            state.catalogue = Some(assignment.catalogue);
            let mut before = std::mem::take(&mut state.pipelines);
            for spec in assignment.pipelines {
                let running = before.remove(&spec.name).and_then(Result::ok);
                state.pipelines.insert(spec.name.clone(), self.start_or_update(running, &spec));
            }
        }
        for (name, pipeline) in &state.pipelines {
            let Ok(pipeline) = pipeline else { continue };
            let share = assignment.shares.iter().find(|share| share.pipeline == *name);
            pipeline.assign(share.cloned().unwrap_or_default(), assignment.scanners > 1);
        }
    }

    fn start_or_update(
        &self,
        running: Option<Arc<RunningPipeline>>,
        spec: &PipelineSpec,
    ) -> Result<Arc<RunningPipeline>> {
        let pipeline = match running {
            Some(running) if running.generation == spec.generation => running,
            earlier => {
                Arc::new(RunningPipeline::start(&self.config, spec, earlier.as_deref(), &self.heartbeat_now)?)
            }
        };
        pipeline.update(spec, self.config.has_role(Role::Decoder).then_some(&self.workers));
        Ok(pipeline)
    }

    pub fn readiness(self: &Arc<Self>) -> Readiness {
        let agent = self.clone();
        Arc::new(move || {
            let uses_queues = !agent.config.has_role(Role::Loader);
            if !agent.has_assignment() {
                Err("waiting for the coordinator")
            } else if uses_queues
                && matches!(&agent.config.queues, QueueLocation::Nats(nats) if !nats.is_connected())
            {
                Err("waiting for NATS")
            } else {
                Ok(())
            }
        })
    }

    pub(super) fn has_assignment(&self) -> bool {
        self.state().catalogue.is_some()
    }

    pub(super) fn pipeline(&self, name: &str) -> Option<Arc<RunningPipeline>> {
        self.state().pipelines.get(name)?.clone().ok()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
