//! One generation of one pipeline, at work on this node.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use blobsluice_bus::MemoryQueue;
use blobsluice_config::{Mistake, Pipeline};
use blobsluice_decoder::Worker;
use blobsluice_loader::PipelineLoader;
use blobsluice_model::event::{Backlog, Lane, Queue};
use blobsluice_model::load::Loader;
use blobsluice_model::report::Summary;
use blobsluice_model::wire::Wire;
use blobsluice_model::{Fault, Result};
use blobsluice_node::rpc::RemoteLoader;
use blobsluice_proto::{PipelineBeat, PipelineSpec, Role, Totals};
use blobsluice_scanner::Watcher;
use blobsluice_scanner::trigger::Hook;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Loading, Node};
use crate::wiring::Wired;

const LANES: [Lane; 2] = [Lane::Notified, Lane::Scanned];
const BETWEEN_MEASUREMENTS: Duration = Duration::from_secs(2);
const MOST_FAULTS: usize = 20;

pub struct Deployed {
    pub generation: u64,
    pub wired: Wired,
    pub watching: Option<(Arc<Watcher>, Arc<Hook>)>,
    /// One for each of [`LANES`].
    queues: [Arc<dyn Queue>; 2],
    backlog: Arc<AtomicU64>,
    scan_requests: AtomicU64,
    /// While it is not paused. Dropping it lets the workers finish what they have.
    working: Mutex<Option<DropGuard>>,
    faults: Arc<Faults>,
    totals: Arc<Mutex<Totals>>,
    /// Dropping it abandons all work, which the next generation would refuse anyway.
    retired: DropGuard,
}

/// What has stopped loads of late. The next scan finds the work again, and so renews each fault that still holds.
struct Faults {
    last: Duration,
    seen: Mutex<Vec<(Fault, Instant)>>,
}

impl Faults {
    fn current(&self) -> MutexGuard<'_, Vec<(Fault, Instant)>> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.retain(|(_, at)| at.elapsed() < self.last);
        seen
    }

    fn note(&self, pipeline: &str, summary: Summary) {
        if summary.changed_something() {
            tracing::info!(pipeline, "{summary}");
        }
        let mut seen = self.current();
        for fault in summary.errors {
            if seen.extract_if(.., |(known, _)| *known == fault).count() == 0 {
                tracing::error!(pipeline, remedy = fault.remedy, "{}", fault.cause);
            }
            seen.insert(0, (fault, Instant::now()));
        }
        seen.truncate(MOST_FAULTS);
    }
}

/// The coordinator could read it, so the two are of different releases.
pub fn unreadable(node: &str, mistake: &Mistake) -> Fault {
    Fault::needs_person(format!("{node} cannot read the pipeline: {mistake}"), "upgrade that node")
}

impl Deployed {
    pub fn start(node: &Node, spec: &PipelineSpec) -> Result<Arc<Self>> {
        let setup = &node.setup;
        let pipeline = Pipeline::parse(&spec.text).map(Arc::new);
        let pipeline = pipeline.map_err(|mistake| unreadable(&setup.url, &mistake))?;
        let resolver = &match setup.trusted.get(&spec.name) {
            Some((text, resolver)) if *text == spec.text => resolver.clone(),
            // An edit must not move the file's source or Destination.
            Some((_, resolver)) => setup.resolver.based_like(resolver),
            None => setup.resolver.clone(),
        };
        let loader: Arc<dyn Loader> = match &setup.loading {
            Loading::Here(keys) => Arc::new(PipelineLoader::new(
                pipeline.clone(),
                resolver.clone(),
                keys.clone(),
                setup.nats.as_ref().map(|_| spec.generation),
            )),
            Loading::Assigned(loaders) | Loading::Balanced(loaders) => Arc::new(RemoteLoader {
                loaders: loaders.clone(),
                pipeline: spec.name.clone(),
                generation: spec.generation,
            }),
        };
        let (wired, retired, backlog) =
            (Wired::new(pipeline, resolver, loader), CancellationToken::new(), Arc::default());
        let queues = LANES.map(|lane| {
            setup
                .nats
                .as_ref()
                .map_or_else(|| Arc::new(MemoryQueue::new(lane)) as _, |nats| nats.queue(&spec.name, lane))
        });
        let decoder = wired.decoder.clone();
        tokio::spawn(
            retired.clone().run_until_cancelled_owned(async move { decoder.messages.keep_logging().await }),
        );
        let watching = node.plays(Role::Scanner).then(|| {
            let [notified, scanned] = queues.clone();
            let watcher =
                Watcher::start(wired.scanner(scanned), notified, node.news.clone(), retired.clone());
            watcher.listen(resolver);
            tokio::spawn(retired.clone().run_until_cancelled_owned(measure(
                spec.name.clone(),
                queues.clone(),
                Arc::clone(&backlog),
            )));
            (watcher.clone(), Arc::new(Hook::new(watcher, resolver.clone())))
        });
        Ok(Arc::new(Self {
            generation: spec.generation,
            faults: Arc::new(Faults {
                last: wired.pipeline.interval.saturating_add(Duration::from_secs(10)),
                seen: Mutex::default(),
            }),
            totals: Arc::new(Mutex::new(Totals {
                since: chrono::Utc::now().timestamp_micros(),
                ..Totals::default()
            })),
            wired,
            watching,
            queues,
            backlog,
            scan_requests: spec.scan_requests.into(),
            working: Mutex::default(),
            retired: retired.drop_guard(),
        }))
    }

    /// Takes up what can change without a new generation.
    pub fn follow(&self, node: &Node, spec: &PipelineSpec) {
        if self.scan_requests.swap(spec.scan_requests, Ordering::Relaxed) != spec.scan_requests {
            self.faults.current().clear();
            self.watching.iter().for_each(|(watcher, _)| watcher.request_scans());
        }
        let mut working = self.working.lock().unwrap_or_else(PoisonError::into_inner);
        if spec.paused || !node.plays(Role::Decoder) {
            *working = None;
        } else if working.is_none() {
            let stop = node.draining.child_token();
            for queue in self.queues.clone() {
                let (faults, totals, name) = (self.faults.clone(), self.totals.clone(), spec.name.clone());
                let report = Arc::new(move |summary| {
                    count(&mut totals.lock().unwrap_or_else(PoisonError::into_inner), &summary);
                    faults.note(&name, summary);
                });
                let worker =
                    Worker { decoder: self.wired.decoder.clone(), queue, slots: node.slots.clone(), report };
                node.workers
                    .spawn(self.retired.token().clone().run_until_cancelled_owned(worker.run(stop.clone())));
            }
            *working = Some(stop.drop_guard());
        }
    }

    pub fn report(&self) -> PipelineBeat {
        let (name, watcher) =
            (self.wired.pipeline.name.clone(), self.watching.as_ref().map(|(watcher, _)| watcher));
        let mut faults = watcher.map(|it| it.faults()).unwrap_or_default();
        faults.extend(self.faults.current().iter().map(|(fault, _)| fault.clone()));
        metrics::gauge!("blobsluice_pipeline_faults", "pipeline" => name.clone()).set(faults.len() as f64);
        faults.truncate(MOST_FAULTS);
        PipelineBeat {
            name,
            shards: watcher.map(|it| it.discovered_shards()).unwrap_or_default().pack(),
            faults: faults.pack(),
            throttled: self.wired.sources.is_throttled(),
            backlog: self.backlog.load(Ordering::Relaxed),
            scanned_at: watcher.map_or(0, |it| it.scanned_at()),
            totals: Some(*self.totals.lock().unwrap_or_else(PoisonError::into_inner)),
        }
    }
}

impl Drop for Deployed {
    /// A deleted pipeline must not go on raising alerts.
    fn drop(&mut self) {
        let name = &self.wired.pipeline.name;
        metrics::gauge!("blobsluice_pipeline_faults", "pipeline" => name.clone()).set(0);
        if self.watching.is_some() {
            show_backlog(name, Default::default());
        }
    }
}

fn count(totals: &mut Totals, event: &Summary) {
    totals.events += 1;
    totals.files += event.files_loaded + event.files_unchanged + event.files_failed;
    totals.rows += event.rows_loaded;
    totals.bytes += event.bytes_read;
}

async fn measure(pipeline: String, queues: [Arc<dyn Queue>; 2], total: Arc<AtomicU64>) {
    loop {
        let [notified, scanned] = &queues;
        let backlogs = [notified.backlog().await, scanned.backlog().await].map(Result::unwrap_or_default);
        show_backlog(&pipeline, backlogs);
        total.store(backlogs.iter().map(|it| it.events).sum(), Ordering::Relaxed);
        tokio::time::sleep(BETWEEN_MEASUREMENTS).await;
    }
}

fn show_backlog(pipeline: &str, backlogs: [Backlog; 2]) {
    for (lane, backlog) in LANES.iter().zip(backlogs) {
        let labels = [("pipeline", pipeline.to_owned()), ("lane", lane.to_string())];
        metrics::gauge!("blobsluice_backlog_events", &labels).set(backlog.events as f64);
    }
    let oldest = backlogs[0].age.max(backlogs[1].age);
    metrics::gauge!("blobsluice_oldest_waiting_seconds", "pipeline" => pipeline.to_owned()).set(oldest);
}
