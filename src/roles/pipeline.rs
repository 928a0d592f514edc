//! One generation of one pipeline, running on this node.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use blobsluice_config::Resolver;
use blobsluice_decoder::Worker;
use blobsluice_model::event::Lane;
use blobsluice_model::file::Shard;
use blobsluice_model::load::Loader;
use blobsluice_model::prefixes::Prefixes;
use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use blobsluice_proto::{PipelineBeat, PipelineSpec, Role, ShardPrefixes, Share};
use blobsluice_scanner::Watcher;
use blobsluice_scanner::trigger::Hook;
use futures::FutureExt;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Span;

use super::announcing::Announcing;
use super::backlog::{self, Measure, Queues};
use super::config::AgentConfig;
use super::counted_queue::CountedQueue;
use super::outages::Outages;
use super::outcomes::EventOutcomes;
use super::probes::Probes;
use super::recall::Lineage;
use super::recent_faults::MAX_FAULTS;
use super::worker_pool::WorkerPool;
use crate::wiring::Components;

pub struct RunningPipeline {
    pub generation: u64,
    pub components: Components,
    /// Names the pipeline in whatever its tasks log.
    pub span: Span,
    /// `None` unless this node is a scanner.
    scanning: Option<Scanning>,
    queues: Queues,
    /// The spec's count of requested scans, as last seen.
    scan_requests: AtomicU64,
    /// `Some` while the workers run. Dropping the guard lets them finish the events that they have.
    stop_workers: Mutex<Option<DropGuard>>,
    outcomes: Arc<EventOutcomes>,
    probes: Arc<Probes>,
    lineage: Arc<Lineage>,
    /// The earlier generations whose loads may still finish, and the loader that serves them.
    predecessor: Option<(Range<u64>, Arc<dyn Loader>)>,
    /// Dropping it ends every task of this generation but its loads.
    _cancel_tasks: DropGuard,
}

struct Scanning {
    watcher: Arc<Watcher>,
    webhook: Arc<Hook>,
    backlog: Arc<Mutex<Measure>>,
    announcing: Announcing,
}

impl RunningPipeline {
    /// Starts all but the workers, which [`Self::update`] does. `heartbeat_now` is notified when the sources' shards
    /// change. `earlier` is the generation that this one replaces.
    pub fn start(
        config: &AgentConfig,
        spec: &PipelineSpec,
        earlier: Option<&Self>,
        heartbeat_now: &Arc<Notify>,
    ) -> Result<Self> {
        // A span of a lower level would be off whenever the log shows only warnings or errors.
        let span = tracing::error_span!("running", pipeline = spec.name);
        let _entered = span.enter();
        let resolver = config.resolver_for(spec);
        let pipeline = Arc::new(config.parse_pipeline(&spec.text)?.resolving_with(resolver.clone()));
        let compatible_generations = spec.oldest_compatible..spec.generation;
        let compatible = earlier
            .filter(|it| spec.oldest_compatible > 0 && compatible_generations.contains(&it.generation));
        let lineage =
            compatible.map_or_else(|| Arc::new(Lineage::new(&spec.text, &pipeline)), |it| it.lineage.clone());
        lineage.advance(&spec.text, &pipeline);
        let loader = config.loader_for(spec, &pipeline, &resolver, &lineage.newest);
        let outcomes = Arc::new(EventOutcomes::new(pipeline.interval));
        let components = Components::new(pipeline, &resolver, loader);
        // The queues of `run` would otherwise lose their events.
        let queues = earlier.map(|it| it.queues.clone()).unwrap_or_else(|| {
            let queue =
                |lane| CountedQueue::new(config.queue_for(spec, lane), config.has_role(Role::Scanner));
            Queues { notified: queue(Lane::Notified), scanned: queue(Lane::Scanned) }
        });

        let cancel = CancellationToken::new();
        let decoder = components.decoder.clone();
        let logging = async move { decoder.messages.keep_logging().await };
        blobsluice_tasks::spawn(
            "logging the files' warnings",
            cancel.clone().run_until_cancelled_owned(logging),
        );
        let scanning = config
            .has_role(Role::Scanner)
            .then(|| Scanning::start(&components, &resolver, &queues, heartbeat_now, &cancel));
        let probes = Arc::new(Probes {
            outages: Outages::default(),
            is_paused: spec.paused.into(),
            source_names: components.pipeline.sources.keys().cloned().collect(),
            storage: components.sources.clone(),
            loader: components.loader.clone(),
            queue: queues.scanned.clone(),
            watcher: scanning.as_ref().map(|it| it.watcher.clone()),
            outcomes: outcomes.clone(),
        });
        let probing = if config.has_role(Role::Scanner) || config.has_role(Role::Decoder) {
            probes.clone().run().boxed()
        } else {
            probes.clone().run_for_destination().boxed()
        };
        blobsluice_tasks::spawn("probing services", cancel.clone().run_until_cancelled_owned(probing));
        Ok(Self {
            generation: spec.generation,
            components,
            span: span.clone(),
            scanning,
            queues,
            scan_requests: spec.scan_requests.into(),
            stop_workers: Mutex::default(),
            outcomes,
            probes,
            lineage,
            predecessor: compatible.map(|it| (compatible_generations, it.components.loader.clone())),
            _cancel_tasks: cancel.drop_guard(),
        })
    }

    /// Applies what can change without a new generation: a request for a scan, and pausing. `pool` is `None` unless
    /// this node is a decoder.
    pub fn update(&self, spec: &PipelineSpec, pool: Option<&WorkerPool>) {
        let _entered = self.span.enter();
        self.probes.is_paused.store(spec.paused, Ordering::Relaxed);
        if self.scan_requests.swap(spec.scan_requests, Ordering::Relaxed) != spec.scan_requests {
            self.outcomes.faults.clear();
            if let Some(scanning) = &self.scanning {
                scanning.watcher.request_scans();
            }
        }
        let mut stop_workers = self.stop_workers.lock().unwrap_or_else(PoisonError::into_inner);
        match pool {
            Some(pool) if !spec.paused => {
                stop_workers.get_or_insert_with(|| self.start_workers(pool));
            }
            _ => *stop_workers = None,
        }
    }

    fn start_workers(&self, pool: &WorkerPool) -> DropGuard {
        let stop = pool.draining.child_token();
        for queue in [&self.queues.notified, &self.queues.scanned] {
            let outcomes = self.outcomes.clone();
            let span = self.span.clone();
            let worker = Worker {
                decoder: self.components.decoder.clone(),
                queue: queue.clone(),
                slots: pool.slots.clone(),
                report: Arc::new(move |summary| span.in_scope(|| outcomes.record(summary))),
            };
            let decoder = worker.decoder.clone();
            let running = worker.run_with_recall(stop.clone(), self.lineage.recall(pool.out_of_time.clone()));
            let work = async move {
                running.await;
                decoder.messages.log_all();
            };
            blobsluice_tasks::spawn("taking events from a queue", pool.tasks.track_future(work));
        }
        stop.drop_guard()
    }

    /// The loader for a decoder or scanner that has this generation.
    pub fn loader_for(&self, generation: u64) -> Option<Arc<dyn Loader>> {
        if generation == self.generation {
            return Some(self.components.loader.clone());
        }
        let (generations, loader) = self.predecessor.as_ref()?;
        generations.contains(&generation).then(|| loader.clone())
    }

    /// Sets what this node scans, if it is a scanner.
    pub fn assign(&self, share: Share, has_peers: bool) {
        let Some(scanning) = &self.scanning else { return };
        scanning.announcing.assign(share.announcing);
        let unpacked = |sent: Vec<ShardPrefixes>| sent.into_iter().flat_map(<(Shard, Vec<String>)>::unpack);
        let held = share.shards.into_iter().flat_map(Shard::unpack);
        let mut parts: BTreeMap<_, _> = held.map(|shard| (shard, Prefixes::ALL)).collect();
        parts.extend(unpacked(share.left_out).map(|(shard, others)| (shard, Prefixes::AllBut(others))));
        parts.extend(unpacked(share.prefixes).map(|(shard, own)| (shard, Prefixes::Only(own))));
        self.span.in_scope(|| scanning.watcher.assign(parts, has_peers));
    }

    pub fn webhook(&self) -> Option<Arc<Hook>> {
        self.scanning.as_ref().map(|scanning| scanning.webhook.clone())
    }

    /// The pipeline's part of a heartbeat. `node_faults` are those that concern every pipeline on this node.
    pub fn report(&self, node_faults: &[Fault]) -> PipelineBeat {
        let mut report = PipelineBeat {
            name: self.components.pipeline.name.clone(),
            throttled: self.components.sources.is_throttled(),
            totals: Some(*self.outcomes.totals()),
            ..PipelineBeat::default()
        };
        let mut faults = node_faults.to_vec();
        if let Some(Scanning { watcher, backlog, announcing, .. }) = &self.scanning {
            announcing.report(&mut report);
            faults.extend(watcher.faults());
            report.shards = watcher.discovered_shards().pack();
            report.splits = Vec::from_iter(watcher.splits()).pack();
            let Measure { events, left } = *backlog.lock().unwrap_or_else(PoisonError::into_inner);
            (report.backlog, report.files_left, report.bytes_left) = (events, left.files, left.bytes);
            report.is_scanning = watcher.is_scanning();
            report.warnings = watcher.warnings();
            report.scanned_at = watcher.scanned_at();
        }
        faults.extend(self.outcomes.faults.current());
        for fault in self.probes.outages.faults() {
            if !faults.contains(&fault) {
                faults.push(fault);
            }
        }
        // `run` starts its pipelines before it records metrics.
        blobsluice_node::start_counters(&report.name);
        metrics::gauge!("blobsluice_pipeline_faults", "pipeline" => report.name.clone())
            .set((faults.len() + report.alert_faults.len()) as f64);
        faults.truncate(MAX_FAULTS);
        PipelineBeat { faults: faults.pack(), ..report }
    }
}

impl Drop for RunningPipeline {
    /// A deleted pipeline must not go on raising alerts.
    fn drop(&mut self) {
        let name = &self.components.pipeline.name;
        metrics::gauge!("blobsluice_pipeline_faults", "pipeline" => name.clone()).set(0);
        if self.scanning.is_some() {
            backlog::clear_metrics(name);
        }
    }
}

impl Scanning {
    fn start(
        components: &Components,
        resolver: &Resolver,
        queues: &Queues,
        heartbeat_now: &Arc<Notify>,
        cancel: &CancellationToken,
    ) -> Self {
        let scanner = components.scanner(queues.scanned.clone());
        let watcher = Watcher::start(scanner, queues.notified.clone(), heartbeat_now.clone(), cancel.clone());
        watcher.listen(resolver);
        let backlog = Arc::<Mutex<Measure>>::default();
        let measuring =
            backlog::keep_measuring(components.pipeline.name.clone(), queues.clone(), backlog.clone());
        blobsluice_tasks::spawn("measuring a backlog", cancel.clone().run_until_cancelled_owned(measuring));
        Self {
            webhook: Arc::new(Hook::new(watcher.clone(), resolver.clone())),
            watcher,
            backlog,
            announcing: Announcing::start(components.announcer(), cancel),
        }
    }
}
