//! Joins the roles of one pipeline. A single process and a cluster differ only in the loader and the queues.

use std::sync::Arc;

use blobsluice_alerts::Announcer;
use blobsluice_config::{Pipeline, Resolver};
use blobsluice_decoder::{Decoder, stored_value_converter};
use blobsluice_loader::PipelineLoader;
use blobsluice_loader::keys::MemoryKeys;
use blobsluice_model::event::Queue;
use blobsluice_model::load::Loader;
use blobsluice_operations::Operator;
use blobsluice_scanner::Scanner;
use blobsluice_storage::Sources;

/// The parts that work on one pipeline. None does I/O, or resolves a secret, until it is used.
pub struct Components {
    pub pipeline: Arc<Pipeline>,
    pub sources: Arc<Sources>,
    pub loader: Arc<dyn Loader>,
    pub decoder: Arc<Decoder>,
}

impl Components {
    pub fn new(pipeline: Arc<Pipeline>, resolver: &Resolver, loader: Arc<dyn Loader>) -> Self {
        let sources = Arc::new(Sources::new(pipeline.clone(), resolver.clone()));
        let decoder = Arc::new(Decoder::new(pipeline.clone(), sources.clone(), loader.clone()));
        Self { pipeline, sources, loader, decoder }
    }

    pub fn in_process(pipeline: Pipeline, resolver: &Resolver) -> Self {
        let pipeline = Arc::new(pipeline.resolving_with(resolver.clone()));
        let loader =
            PipelineLoader::new(pipeline.clone(), resolver.clone(), Arc::new(MemoryKeys::default()), None);
        Self::new(pipeline, resolver, Arc::new(loader.converting_with(stored_value_converter)))
    }

    pub fn scanner(&self, queue: Arc<dyn Queue>) -> Scanner {
        Scanner {
            pipeline: self.pipeline.clone(),
            storage: self.sources.clone(),
            loader: self.loader.clone(),
            queue,
        }
    }

    pub fn announcer(&self) -> Announcer {
        Announcer { pipeline: self.pipeline.clone(), loader: self.loader.clone() }
    }

    pub fn operator(&self) -> Operator {
        Operator {
            pipeline: self.pipeline.clone(),
            storage: self.sources.clone(),
            loader: self.loader.clone(),
            inspector: self.decoder.clone(),
        }
    }
}
