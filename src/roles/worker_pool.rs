//! What the decoder's workers of all the pipelines on a node share.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub struct WorkerPool {
    /// Limits how many events are handled at once.
    pub slots: Arc<Semaphore>,
    /// Cancelled when the node stops.
    pub draining: CancellationToken,
    pub tasks: TaskTracker,
}

impl WorkerPool {
    pub fn new() -> Self {
        let slots = Arc::new(Semaphore::new(blobsluice_decoder::usual_slots()));
        Self { slots, draining: CancellationToken::new(), tasks: TaskTracker::new() }
    }

    /// Stops the workers from taking events, and waits until they have finished those that they have.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
