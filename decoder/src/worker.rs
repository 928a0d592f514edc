//! Takes events from one queue as room allows, and keeps each alive while it is handled.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use blobsluice_model::Fault;
use blobsluice_model::event::{Delivery, FileEvent, Queue};
use blobsluice_model::report::Summary;
use futures::future::OptionFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::Decoder;

/// An event that so many decoders took and never finished is taken to have killed them.
const MOST_DEATHS: u64 = 4;
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// The most events that wait aside for sources that are throttling.
const MOST_ASIDE: usize = 1000;

/// Enough loads at once to keep every core busy while some wait for the network.
pub fn usual_slots() -> usize {
    std::thread::available_parallelism().map_or(4, |cores| 2 * cores.get()).clamp(4, 32) - 1
}

#[derive(Clone)]
pub struct Worker {
    pub decoder: Arc<Decoder>,
    pub queue: Arc<dyn Queue>,
    /// Shared by all the workers of a process. Each also has one of its own, so that none can starve another.
    pub slots: Arc<Semaphore>,
    pub report: Arc<dyn Fn(Summary) + Send + Sync>,
}

type Slot = Option<OwnedSemaphorePermit>;

/// What one worker's events need before they may run.
struct Room {
    own: Arc<Semaphore>,
    shared: Arc<Semaphore>,
    aside: Arc<Semaphore>,
    /// By source. The events that start aside run one at a time.
    turns: BTreeMap<String, Semaphore>,
}

impl Room {
    async fn slot(&self) -> Slot {
        tokio::select! {
            biased;
            slot = self.own.clone().acquire_owned() => slot.ok(),
            slot = self.shared.clone().acquire_owned() => slot.ok(),
        }
    }

    /// Frees the slot for another source's event, if there is a place aside.
    fn step_aside(&self, slot: &mut Slot) -> bool {
        self.aside.clone().try_acquire_owned().map(|place| *slot = Some(place)).is_ok()
    }
}

impl Worker {
    /// Once `stop` is cancelled it takes no more, and returns when those that it has are finished. Dropping the
    /// future abandons them, and their loads roll back.
    pub async fn run(self, stop: CancellationToken) {
        let sources = self.decoder.pipeline.sources.keys();
        let room = Arc::new(Room {
            own: Arc::new(Semaphore::new(1)),
            shared: self.slots.clone(),
            aside: Arc::new(Semaphore::new(MOST_ASIDE)),
            turns: sources.map(|name| (name.clone(), Semaphore::new(1))).collect(),
        });
        let mut tasks = JoinSet::new();
        let next = async || {
            let slot = room.slot().await;
            self.queue.take().await.map(|delivery| (slot, delivery))
        };
        while let Some(taken) = stop.run_until_cancelled(next()).await {
            while tasks.try_join_next().is_some() {}
            if let Some((slot, delivery)) = taken {
                tasks.spawn(self.clone().handle(delivery, room.clone(), slot));
            }
        }
        while tasks.join_next().await.is_some() {}
    }

    async fn handle(
        self,
        Delivery { event, earlier_attempts, receipt }: Delivery,
        room: Arc<Room>,
        mut slot: Slot,
    ) {
        let source = event.shard.source.clone();
        let mut is_aside = self.decoder.is_in_the_way(&source) && room.step_aside(&mut slot);
        let turn = room.turns.get(&source).filter(|_| is_aside);
        let working = async {
            let _turn = OptionFuture::from(turn.map(Semaphore::acquire)).await;
            self.work(event, earlier_attempts).await
        };
        let keeping = async {
            loop {
                tokio::time::sleep(KEEP_ALIVE).await;
                receipt.keep().await;
                is_aside = is_aside || self.decoder.is_in_the_way(&source) && room.step_aside(&mut slot);
            }
        };
        let handling = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(working));
        let summary = tokio::select! {
            summary = handling => summary.unwrap_or_else(|_| Summary { errors: vec![Fault::bug("a load panicked")], ..Summary::default() }),
            never = keeping => never,
        };
        (self.report)(summary);
        receipt.finish().await;
    }

    async fn work(&self, event: FileEvent, deaths: u64) -> Summary {
        if deaths < MOST_DEATHS {
            return self.decoder.handle(&event, None).await;
        }
        let is_dataset =
            |name| self.decoder.pipeline.route(&event.shard, name).is_some_and(|it| !it.dataset().is_empty());
        if event.files.len() == 1 || event.files.first().is_some_and(|first| is_dataset(&first.object.name)) {
            let cause = format!("{deaths} decoders died while reading this file");
            let verdict =
                Fault::bad_file(cause, "give decoders more memory or lower `limits`, and run `resync`");
            return self.decoder.handle(&event, Some(&verdict)).await;
        }
        let mut summary = Summary::default();
        for file in event.files {
            let alone = self.queue.publish(FileEvent { shard: event.shard.clone(), files: vec![file] });
            // A full queue may be waiting for this very event. A later scan finds whatever is dropped here.
            match tokio::time::timeout(Duration::from_secs(10), alone).await {
                Ok(published) => published.err().into_iter().for_each(|fault| summary.add_error(fault)),
                Err(_) => break,
            }
        }
        summary
    }
}
