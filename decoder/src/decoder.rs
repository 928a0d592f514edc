//! What all the loads of one pipeline share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use blobsluice_config::Pipeline;
use blobsluice_model::load::Loader;
use blobsluice_model::storage::Storage;

use crate::messages::Messages;

/// Decodes one pipeline's files.
pub struct Decoder {
    pub pipeline: Arc<Pipeline>,
    /// The warnings and failures of files wait here until someone has them logged.
    pub messages: Messages,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) loader: Arc<dyn Loader>,
    pub(crate) rows_decoded: Arc<AtomicU64>,
    /// By source: whether retrying was given up. Until a load succeeds again, each event then gets one attempt.
    pub(crate) has_given_up: BTreeMap<String, AtomicBool>,
}

impl Decoder {
    pub fn new(pipeline: Arc<Pipeline>, storage: Arc<dyn Storage>, loader: Arc<dyn Loader>) -> Self {
        let has_given_up =
            pipeline.sources.keys().map(|name| (name.clone(), AtomicBool::new(false))).collect();
        let messages = Messages::new(&pipeline.name);
        Self { pipeline, messages, storage, loader, rows_decoded: Arc::default(), has_given_up }
    }

    /// How many rows have been decoded, committed or not. It feeds a progress bar.
    pub fn rows_decoded(&self) -> u64 {
        self.rows_decoded.load(Ordering::Relaxed)
    }

    /// Whether this source is throttling, so that its events would hold up those of the pipeline's other sources.
    pub(crate) fn holds_up_others(&self, source: &str) -> bool {
        self.pipeline.sources.len() > 1 && self.storage.throttles(source)
    }

    pub(crate) fn time(&self, stage: &'static str, started: Instant) {
        metrics::histogram!("blobsluice_stage_seconds", "pipeline" => self.pipeline.name.clone(), "stage" => stage).record(started.elapsed());
    }
}
