//! A queue that knows how many files and bytes are in the events that this node has published to it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use blobsluice_model::Result;
use blobsluice_model::event::{Backlog, Delivery, EventSize, FileEvent, Queue, Ticket};

#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub files: u64,
    pub bytes: u64,
}

impl std::ops::Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { files: self.files + other.files, bytes: self.bytes + other.bytes }
    }
}

pub struct CountedQueue {
    queue: Arc<dyn Queue>,
    /// `None` on a node that never calls [`Self::left`], where it would only grow.
    published: Option<Mutex<BTreeMap<(EventSize, Ticket), Amount>>>,
}

impl CountedQueue {
    pub fn new(queue: Arc<dyn Queue>, is_counted: bool) -> Arc<Self> {
        Arc::new(Self { queue, published: is_counted.then(Mutex::default) })
    }

    /// What the unfinished events hold. It forgets the others.
    pub async fn left(&self) -> Result<Amount> {
        for size in [EventSize::Small, EventSize::Large] {
            let keys: Vec<_> = self.published().iter().flat_map(|it| it.keys().copied()).collect();
            let asked: Vec<_> = keys.into_iter().filter(|key| key.0 == size).map(|key| key.1).collect();
            if asked.is_empty() {
                continue;
            }
            let mut unfinished = self.queue.unfinished(size, asked.clone()).await?;
            unfinished.sort_unstable();
            let Some(mut published) = self.published() else { continue };
            for ticket in asked.into_iter().filter(|it| unfinished.binary_search(it).is_err()) {
                published.remove(&(size, ticket));
            }
        }
        Ok(self.published().iter().flat_map(|it| it.values()).fold(Amount::default(), |sum, it| sum + *it))
    }

    fn published(&self) -> Option<MutexGuard<'_, BTreeMap<(EventSize, Ticket), Amount>>> {
        self.published.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[async_trait]
impl Queue for CountedQueue {
    async fn publish(&self, event: FileEvent) -> Result<Ticket> {
        let (size, bytes) = (event.size(), event.files.iter().map(|file| file.size).sum());
        let amount = Amount { files: event.files.len() as u64, bytes };
        let ticket = self.queue.publish(event).await?;
        if let Some(mut published) = self.published() {
            published.insert((size, ticket), amount);
        }
        Ok(ticket)
    }

    async fn drained(&self, ticket: Ticket) {
        self.queue.drained(ticket).await;
    }

    async fn unfinished(&self, size: EventSize, tickets: Vec<Ticket>) -> Result<Vec<Ticket>> {
        self.queue.unfinished(size, tickets).await
    }

    async fn take(&self) -> Option<Delivery> {
        self.queue.take().await
    }

    async fn take_sized(&self, size: EventSize) -> Option<Delivery> {
        self.queue.take_sized(size).await
    }

    async fn take_waiting(&self, limit: usize) -> Vec<Delivery> {
        self.queue.take_waiting(limit).await
    }

    async fn backlog(&self) -> Result<Backlog> {
        self.queue.backlog().await
    }
}
