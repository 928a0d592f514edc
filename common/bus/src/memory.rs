//! The queue of a single process.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use blobsluice_model::Result;
use blobsluice_model::event::{Backlog, Delivery, FileEvent, Lane, Queue, Receipt, Ticket};
use tokio::sync::watch;

#[derive(Clone)]
pub struct MemoryQueue {
    state: Arc<watch::Sender<State>>,
    lane: Lane,
}

#[derive(Default)]
struct State {
    last: u64,
    waiting: VecDeque<(u64, FileEvent)>,
    /// Waiting or taken.
    unfinished: BTreeMap<u64, Instant>,
}

impl MemoryQueue {
    pub fn new(lane: Lane) -> Self {
        Self { state: Arc::default(), lane }
    }

    /// Waits until `change` gives something.
    async fn when<T>(&self, mut change: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut changes = self.state.subscribe();
        loop {
            let mut result = None;
            self.state.send_if_modified(|state| {
                result = change(state);
                result.is_some()
            });
            match result {
                Some(result) => return result,
                // The sender is our own, so it is there.
                None => drop(changes.changed().await),
            }
        }
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn publish(&self, event: FileEvent) -> Result<Ticket> {
        let mut event = Some(event);
        let queued = self.when(|state| {
            let event = event.take_if(|_| (state.waiting.len() as u64) < crate::depth(self.lane))?;
            state.last += 1;
            state.waiting.push_back((state.last, event));
            state.unfinished.insert(state.last, Instant::now());
            Some(Ticket { epoch: 0, sequence: state.last })
        });
        Ok(queued.await)
    }

    async fn drained(&self, ticket: Ticket) {
        self.when(|state| {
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
        let (sequence, event) = self.when(|state| state.waiting.pop_front()).await;
        Some(Delivery { event, earlier_attempts: 0, receipt: Box::new(Taken(self.clone(), sequence)) })
    }
}

/// Dropping it finishes the event, since nobody else could take it.
struct Taken(MemoryQueue, u64);

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.state.send_if_modified(|state| state.unfinished.remove(&self.1).is_some());
    }
}

#[async_trait]
impl Receipt for Taken {
    async fn keep(&self) {}

    async fn finish(self: Box<Self>) {}
}
