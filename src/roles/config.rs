//! What a node is started with, and what follows from that for each pipeline.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use blobsluice_bus::{MemoryQueue, Nats};
use blobsluice_config::{Pipeline, Resolver};
use blobsluice_decoder::stored_value_converter;
use blobsluice_loader::keys::IdempotencyKeys;
use blobsluice_loader::{NewestPipeline, PipelineLoader};
use blobsluice_model::event::{Lane, Queue};
use blobsluice_model::load::Loader;
use blobsluice_model::{Fault, Result};
use blobsluice_node::rpc::{Loaders, RemoteLoader};
use blobsluice_proto::{PipelineSpec, Role};

use super::crash_log::CrashLog;
use super::logged_queue::LoggedQueue;

pub struct AgentConfig {
    /// Where other nodes reach this one. It is also the node's name.
    pub url: String,
    pub roles: Vec<Role>,
    pub queues: QueueLocation,
    pub loader: LoaderLocation,
    /// Resolves the references of pipelines that come through the API, within what the node's flags allow.
    pub resolver: Resolver,
    /// The pipeline files that `run` was started with, by the pipeline's name.
    pub trusted_files: HashMap<String, TrustedFile>,
    /// How long a node that is stopping waits for its loads.
    pub drain_timeout: Duration,
}

pub enum QueueLocation {
    /// In this process, with a crash log unless that could not be opened.
    Memory(Option<Arc<CrashLog>>),
    Nats(Box<Nats>),
}

/// A pipeline file from the command line, which may refer to any variable or file.
pub struct TrustedFile {
    pub text: String,
    pub resolver: Resolver,
}

/// Where the loader is that this node's batches go to.
pub enum LoaderLocation {
    /// In this process, with this store of idempotency keys.
    Local(Arc<dyn IdempotencyKeys>),
    /// On the loader nodes that the coordinator names.
    Assigned(Arc<Loaders>),
    /// Behind one load balancer.
    Balanced(Arc<Loaders>),
}

impl AgentConfig {
    pub fn has_role(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn is_in_cluster(&self) -> bool {
        matches!(self.queues, QueueLocation::Nats(_))
    }

    /// The coordinator has already parsed the text, so a mistake means that this node is of an older release.
    pub fn parse_pipeline(&self, text: &str) -> Result<Pipeline> {
        Pipeline::parse(text).map_err(|mistake| {
            Fault::needs_person(
                format!("{} cannot read the pipeline: {mistake}", self.url),
                "upgrade that node",
            )
        })
    }

    pub fn resolver_for(&self, spec: &PipelineSpec) -> Resolver {
        match self.trusted_files.get(&spec.name) {
            Some(file) if file.text == spec.text => file.resolver.clone(),
            // Once edited through the API it is no longer trusted, but its relative paths keep their meaning.
            Some(file) => self.resolver.based_like(&file.resolver),
            None => self.resolver.clone(),
        }
    }

    pub fn loader_for(
        &self,
        spec: &PipelineSpec,
        pipeline: &Arc<Pipeline>,
        resolver: &Resolver,
        newest: &NewestPipeline,
    ) -> Arc<dyn Loader> {
        match &self.loader {
            LoaderLocation::Local(keys) => {
                let generation = self.is_in_cluster().then_some(spec.generation);
                let loader =
                    PipelineLoader::new(pipeline.clone(), resolver.clone(), keys.clone(), generation);
                Arc::new(loader.following(newest.clone()).converting_with(stored_value_converter))
            }
            LoaderLocation::Assigned(loaders) | LoaderLocation::Balanced(loaders) => Arc::new(RemoteLoader {
                loaders: loaders.clone(),
                pipeline: spec.name.clone(),
                generation: spec.generation,
            }),
        }
    }

    pub fn queue_for(&self, spec: &PipelineSpec, lane: Lane) -> Arc<dyn Queue> {
        match &self.queues {
            QueueLocation::Nats(nats) => nats.queue(&spec.name, lane),
            QueueLocation::Memory(None) => Arc::new(MemoryQueue::new(lane)),
            QueueLocation::Memory(Some(log)) => Arc::new(LoggedQueue {
                queue: MemoryQueue::new(lane),
                pipeline: spec.name.clone(),
                log: log.clone(),
            }),
        }
    }
}
