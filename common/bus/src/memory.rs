//! The queue of a single process.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_model::Result;
use blobsluice_model::event::{Delivery, FileChanges, Queue, Receipt, Ticket};
use tokio::sync::watch;

/// Far enough ahead of the decoders for a progress bar, and a few megabytes at most.
const MOST_WAITING: usize = 256;

#[derive(Clone, Default)]
pub struct MemoryQueue(Arc<watch::Sender<State>>);

#[derive(Default)]
struct State {
    last: u64,
    waiting: VecDeque<(u64, FileChanges)>,
    /// Waiting or taken.
    unfinished: BTreeSet<u64>,
}

impl MemoryQueue {
    /// The events that are not finished.
    pub fn backlog(&self) -> usize {
        self.0.borrow().unfinished.len()
    }

    /// Waits until `change` gives something.
    async fn when<T>(&self, mut change: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut changes = self.0.subscribe();
        loop {
            let mut result = None;
            self.0.send_if_modified(|state| {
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
    async fn publish(&self, event: FileChanges) -> Result<Ticket> {
        let mut event = Some(event);
        let queued = self.when(|state| {
            let event = event.take_if(|_| state.waiting.len() < MOST_WAITING)?;
            state.last += 1;
            state.waiting.push_back((state.last, event));
            state.unfinished.insert(state.last);
            Some(Ticket { epoch: 0, sequence: state.last })
        });
        Ok(queued.await)
    }

    async fn drained(&self, ticket: Ticket) {
        self.when(|state| {
            state.unfinished.first().is_none_or(|first| *first > ticket.sequence).then_some(())
        })
        .await;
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
        self.0.0.send_if_modified(|state| state.unfinished.remove(&self.1));
    }
}

#[async_trait]
impl Receipt for Taken {
    async fn keep(&self) {}

    async fn finish(self: Box<Self>) {}
}
