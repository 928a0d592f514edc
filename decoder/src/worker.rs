//! Takes events from one queue as room allows, and keeps each alive while it is handled.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use blobsluice_model::Fault;
use blobsluice_model::event::{Delivery, FileEvent, Queue};
use blobsluice_model::report::Summary;
use blobsluice_tasks::supervised;
use futures::future::OptionFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::decoder::Decoder;

/// An event that so many decoders took and never finished is taken to have killed them.
const MAX_DEATHS: u64 = 4;
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// The most events of throttling sources that wait without holding a slot.
const MAX_WAITING: usize = 1000;

/// Enough loads at once to keep every core busy while some wait for the network.
pub fn usual_slots() -> usize {
    std::thread::available_parallelism().map_or(4, |cores| 2 * cores.get()).clamp(4, 32) - 1
}

#[derive(Clone)]
pub struct Worker {
    pub decoder: Arc<Decoder>,
    pub queue: Arc<dyn Queue>,
    /// A load runs only while it holds a slot. All the workers of a process share these, and each has one more
    /// slot of its own, so that none can starve another.
    pub slots: Arc<Semaphore>,
    pub report: Arc<dyn Fn(Summary) + Send + Sync>,
}

type Slot = Option<OwnedSemaphorePermit>;

/// The semaphores that limit how many of one worker's events run at once.
struct Permits {
    own: Arc<Semaphore>,
    shared: Arc<Semaphore>,
    waiting: Arc<Semaphore>,
    /// By source: lets its events run one at a time while it is throttling.
    turns: BTreeMap<String, Semaphore>,
}

impl Permits {
    async fn slot(&self) -> Slot {
        tokio::select! {
            biased;
            slot = self.own.clone().acquire_owned() => slot.ok(),
            slot = self.shared.clone().acquire_owned() => slot.ok(),
        }
    }

    /// Swaps an event's slot for a permit to wait, if one is left, so that another source's event can run.
    fn yield_slot(&self, slot: &mut Slot) -> bool {
        let Ok(permit) = self.waiting.clone().try_acquire_owned() else { return false };
        *slot = Some(permit);
        true
    }
}

impl Worker {
    /// Handles events until `stop` is cancelled, and then finishes those that it has taken. Dropping the
    /// future abandons them, and their loads roll back.
    pub async fn run(self, stop: CancellationToken) {
        let sources = self.decoder.pipeline.sources.keys();
        let permits = Arc::new(Permits {
            own: Arc::new(Semaphore::new(1)),
            shared: self.slots.clone(),
            waiting: Arc::new(Semaphore::new(MAX_WAITING)),
            turns: sources.map(|name| (name.clone(), Semaphore::new(1))).collect(),
        });
        let mut tasks = JoinSet::new();
        let next = async || {
            let slot = permits.slot().await;
            self.queue.take().await.map(|delivery| (slot, delivery))
        };
        while let Some(taken) = stop.run_until_cancelled(next()).await {
            while tasks.try_join_next().is_some() {}
            if let Some((slot, delivery)) = taken {
                let handling = self.clone().handle(delivery, permits.clone(), slot);
                tasks.spawn(supervised("handling an event", handling).in_current_span());
            }
        }
        while tasks.join_next().await.is_some() {}
    }

    async fn handle(
        self,
        Delivery { event, earlier_attempts, receipt }: Delivery,
        permits: Arc<Permits>,
        mut slot: Slot,
    ) {
        let source = event.shard.source.clone();
        let mut is_waiting = self.decoder.holds_up_others(&source) && permits.yield_slot(&mut slot);
        let turn = permits.turns.get(&source).filter(|_| is_waiting);
        let working = async {
            let _turn = OptionFuture::from(turn.map(Semaphore::acquire)).await;
            self.work(event, earlier_attempts).await
        };
        let keeping = async {
            loop {
                tokio::time::sleep(KEEP_ALIVE).await;
                receipt.keep().await;
                is_waiting =
                    is_waiting || self.decoder.holds_up_others(&source) && permits.yield_slot(&mut slot);
            }
        };
        // After a panic the event is still finished, or it would come back and panic again.
        let panicked = || Summary { errors: vec![Fault::bug("a load panicked")], ..Summary::default() };
        let summary = tokio::select! {
            summary = supervised("loading files", working) => summary.unwrap_or_else(panicked),
            never = keeping => never,
        };
        (self.report)(summary);
        receipt.finish().await;
    }

    async fn work(&self, event: FileEvent, deaths: u64) -> Summary {
        if deaths < MAX_DEATHS {
            return self.decoder.handle(&event, None).await;
        }
        let is_dataset = |name| {
            self.decoder.pipeline.route(&event.shard, name).is_some_and(|it| it.dataset_id().is_some())
        };
        if event.files.len() == 1 || event.files.first().is_some_and(|first| is_dataset(&first.object.name)) {
            let cause = format!("{deaths} decoders died while reading this file");
            let forced_failure =
                Fault::bad_file(cause, "give decoders more memory or lower `limits`, and run `resync`");
            return self.decoder.handle(&event, Some(&forced_failure)).await;
        }
        let mut summary = Summary::default();
        for file in event.files {
            let alone = self.queue.publish(FileEvent { shard: event.shard.clone(), files: vec![file] });
            // A full queue may be waiting for this very event. A later scan finds whatever is dropped here.
            match tokio::time::timeout(Duration::from_secs(10), alone).await {
                Ok(Ok(_)) => {}
                Ok(Err(fault)) => summary.add_error(fault),
                Err(_) => break,
            }
        }
        summary
    }
}
