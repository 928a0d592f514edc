//! How the API gets operations run. The coordinator has no credentials, so it cannot run them itself.

use std::time::Duration;

use async_trait::async_trait;
use blobsluice_model::Result;
use blobsluice_operations::{DraftOperation, Operation};
use serde_json::Value;

/// How long until every node has heard of a change to the pipelines: a little over two heartbeats.
pub const PROPAGATION_DELAY: Duration = Duration::from_millis(2500);

/// Runs operations on a node that has the credentials for them. Any calls may run at once.
#[async_trait]
pub trait Executor: Send + Sync + 'static {
    /// Runs an operation on the applied pipeline of this name, and returns its report.
    async fn operate(&self, pipeline: &str, operation: Operation) -> Result<Value>;

    /// Runs an operation on the pipeline file `text`, which is not applied, and returns its report.
    async fn try_draft(&self, text: &str, operation: DraftOperation) -> Result<Value>;

    /// Removes the queues of a pipeline that has been deleted.
    async fn forget(&self, pipeline: &str);
}
