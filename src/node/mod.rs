//! A node that plays some of the roles for whatever pipelines its coordinator names.

mod deployed;
mod services;
mod upstream;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use blobsluice_bus::Nats;
use blobsluice_config::Resolver;
use blobsluice_loader::keys::Keys;
use blobsluice_model::Fault;
use blobsluice_model::file::Shard;
use blobsluice_model::wire::Wire;
use blobsluice_node::Readiness;
use blobsluice_node::rpc::Loaders;
use blobsluice_proto::{Assignment, Beat, PipelineBeat, Role};
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::deployed::Deployed;
pub use self::services::Workers;
pub use self::upstream::Upstream;

const BEAT: Duration = Duration::from_secs(1);
/// Each change brings every pipeline's text, so a run of them is taken up together.
const BETWEEN_CHANGES: Duration = Duration::from_millis(100);

pub struct Setup {
    pub url: String,
    pub roles: Vec<Role>,
    /// `None` in a single process.
    pub nats: Option<Nats>,
    pub loading: Loading,
    pub resolver: Resolver,
    /// The texts of the user's own pipeline files, by name, which may refer to anything.
    pub trusted: HashMap<String, (String, Resolver)>,
}

/// Where this node's batches go.
pub enum Loading {
    Here(Arc<dyn Keys>),
    /// To the loaders that the coordinator names.
    Assigned(Arc<Loaders>),
    /// To one load balancer.
    Balanced(Arc<Loaders>),
}

pub struct Node {
    setup: Setup,
    slots: Arc<Semaphore>,
    /// Asks for a beat before its time.
    news: Arc<Notify>,
    /// Counts the loads under way.
    loads: TaskTracker,
    draining: CancellationToken,
    workers: TaskTracker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` until the coordinator has answered.
    catalogue: Option<String>,
    pipelines: BTreeMap<String, Result<Arc<Deployed>, Fault>>,
    is_cut_off: bool,
}

impl Node {
    pub fn new(setup: Setup) -> Arc<Self> {
        let (news, loads, draining, workers, state) = Default::default();
        Arc::new(Self {
            setup,
            slots: Arc::new(Semaphore::new(blobsluice_decoder::usual_slots())),
            news,
            loads,
            draining,
            workers,
            state,
        })
    }

    /// Beats until `stop`, then says that it is leaving and finishes the events that it has taken.
    pub async fn run(self: Arc<Self>, upstream: Upstream, stop: CancellationToken) {
        let beating = async {
            loop {
                self.beat(&upstream, false).await;
                let change = async {
                    tokio::time::sleep(BETWEEN_CHANGES).await;
                    let known = self.state().catalogue.clone().unwrap_or_default();
                    upstream.await_change(known).await
                };
                tokio::select! {
                    () = tokio::time::sleep(BEAT) => {}
                    () = self.news.notified() => {}
                    () = change => {}
                }
            }
        };
        stop.run_until_cancelled(beating).await;
        self.draining.cancel();
        self.workers.close();
        tokio::join!(self.beat(&upstream, true), self.workers.wait());
    }

    /// While the coordinator does not answer, the last assignment stands.
    pub async fn beat(&self, upstream: &Upstream, leaving: bool) {
        let answer = upstream.heartbeat(self.report(leaving)).await;
        let was_cut_off = std::mem::replace(&mut self.state().is_cut_off, answer.is_err());
        match answer {
            Ok(assignment) if !leaving => self.follow(assignment),
            Err(fault) if !was_cut_off => {
                tracing::warn!(remedy = fault.remedy, "no word from the coordinator: {}", fault.cause)
            }
            _ => {}
        }
    }

    fn report(&self, leaving: bool) -> Beat {
        let state = self.state();
        let report = |(name, deployed): (&String, &Result<Arc<Deployed>, Fault>)| match deployed {
            Ok(deployed) => deployed.report(),
            Err(fault) => PipelineBeat {
                name: name.clone(),
                faults: vec![fault.clone().pack()],
                ..PipelineBeat::default()
            },
        };
        Beat {
            url: self.setup.url.clone(),
            roles: self.setup.roles.iter().map(|role| (*role).into()).collect(),
            catalogue: state.catalogue.clone().unwrap_or_default(),
            loads: self.loads.len() as u32,
            leaving,
            pipelines: state.pipelines.iter().map(report).collect(),
        }
    }

    fn follow(&self, assignment: Assignment) {
        if let Loading::Assigned(loaders) = &self.setup.loading {
            loaders.update(&assignment.loaders).err().iter().for_each(crate::commands::complain);
        }
        let mut state = self.state();
        if state.catalogue.replace(assignment.catalogue.clone()) != Some(assignment.catalogue) {
            let mut before = std::mem::take(&mut state.pipelines);
            for spec in assignment.pipelines {
                let kept = before
                    .remove(&spec.name)
                    .and_then(Result::ok)
                    .filter(|deployed| deployed.generation == spec.generation);
                let deployed = kept.map_or_else(|| Deployed::start(self, &spec), Ok);
                deployed.iter().for_each(|deployed| deployed.follow(self, &spec));
                state.pipelines.insert(spec.name, deployed);
            }
        }
        for (name, deployed) in &state.pipelines {
            let shards = assignment
                .shares
                .iter()
                .filter(|share| share.pipeline == *name)
                .flat_map(|share| share.shards.clone());
            if let Some((watcher, _)) = deployed.as_ref().ok().and_then(|deployed| deployed.watching.as_ref())
            {
                watcher.assign_shards(shards.flat_map(Shard::unpack).collect());
            }
        }
    }

    pub fn readiness(self: &Arc<Self>) -> Readiness {
        let node = self.clone();
        Arc::new(move || match &node.setup.nats {
            _ if node.state().catalogue.is_none() => Err("waiting for the coordinator"),
            Some(nats) if !node.plays(Role::Loader) && !nats.is_connected() => Err("waiting for NATS"),
            _ => Ok(()),
        })
    }

    fn plays(&self, role: Role) -> bool {
        self.setup.roles.contains(&role)
    }

    fn deployed(&self, name: &str) -> Option<Arc<Deployed>> {
        self.state().pipelines.get(name)?.clone().ok()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
