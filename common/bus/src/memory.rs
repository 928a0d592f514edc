//! The queue of a single process.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use blobsluice_model::Result;
use blobsluice_model::event::{Backlog, Delivery, FileEvent, Lane, Queue, Receipt, Ticket};
use tokio::sync::watch;

use crate::capacity::capacity;

#[derive(Clone)]
pub struct MemoryQueue {
    state: Arc<watch::Sender<State>>,
    lane: Lane,
}

#[derive(Default)]
struct State {
    /// The sequence number of the newest event.
    last_sequence: u64,
    waiting: VecDeque<(u64, FileEvent)>,
    /// When each event was published, by its sequence number, from then until it is finished.
    unfinished: BTreeMap<u64, Instant>,
}

impl MemoryQueue {
    pub fn new(lane: Lane) -> Self {
        Self { state: Arc::default(), lane }
    }

    /// Calls `update` now, and again after every change of the state, until it returns `Some`. Other waiters are then
    /// woken, since it may have changed the state.
    async fn update_when_ready<T>(&self, mut update: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut changes = self.state.subscribe();
        loop {
            let mut result = None;
            self.state.send_if_modified(|state| {
                result = update(state);
                result.is_some()
            });
            if let Some(result) = result {
                return result;
            }
            // This cannot fail, because `self` holds the sender.
            let _ = changes.changed().await;
        }
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn publish(&self, event: FileEvent) -> Result<Ticket> {
        let mut event = Some(event);
        let queued = self.update_when_ready(|state| {
            if state.waiting.len() as u64 >= capacity(self.lane) {
                return None;
            }
            let event = event.take()?;
            state.last_sequence += 1;
            state.waiting.push_back((state.last_sequence, event));
            state.unfinished.insert(state.last_sequence, Instant::now());
            Some(Ticket { epoch: 0, sequence: state.last_sequence })
        });
        Ok(queued.await)
    }

    async fn drained(&self, ticket: Ticket) {
        self.update_when_ready(|state| {
            state.unfinished.keys().next().is_none_or(|first| *first > ticket.sequence).then_some(())
        })
        .await;
    }

    async fn backlog(&self) -> Result<Backlog> {
        let unfinished = &self.state.borrow().unfinished;
        Ok(Backlog {
            events: unfinished.len() as u64,
            age: unfinished.values().next().map(Instant::elapsed).unwrap_or_default(),
        })
    }

    async fn take(&self) -> Option<Delivery> {
        let (sequence, event) = self.update_when_ready(|state| state.waiting.pop_front()).await;
        let receipt = Box::new(MemoryReceipt { queue: self.clone(), sequence });
        Some(Delivery { event, earlier_attempts: 0, receipt })
    }
}

/// Dropping the receipt finishes its event, because a single process has no other decoder to deliver it to.
struct MemoryReceipt {
    queue: MemoryQueue,
    sequence: u64,
}

impl Drop for MemoryReceipt {
    fn drop(&mut self) {
        self.queue.state.send_if_modified(|state| state.unfinished.remove(&self.sequence).is_some());
    }
}

#[async_trait]
impl Receipt for MemoryReceipt {
    async fn keep(&self) {}

    async fn finish(self: Box<Self>) {}
}
