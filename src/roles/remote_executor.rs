//! Runs a cluster coordinator's operations on other nodes, since the coordinator has no credentials.

use std::sync::Arc;

use async_trait::async_trait;
use blobsluice_bus::Nats;
use blobsluice_config::{Section, redacted};
use blobsluice_coordinator::api::{Executor, PROPAGATION_DELAY};
use blobsluice_coordinator::{Coordinator, no_node};
use blobsluice_model::{Fault, Result};
use blobsluice_node::rpc::{Dialer, LARGEST_MESSAGE, fault_of};
use blobsluice_operations::{CheckReport, DraftOperation, Operation};
use blobsluice_proto::operator_client::OperatorClient;
use blobsluice_proto::{self as proto, Role};
use serde_json::{Value, json};

pub struct RemoteExecutor {
    pub coordinator: Arc<Coordinator>,
    pub dialer: Dialer,
    pub nats: Nats,
}

impl RemoteExecutor {
    /// Sends the request to a random node of this role.
    async fn call(&self, role: Role, request: proto::Operation) -> Result<Value> {
        let url = fastrand::choice(self.coordinator.node_urls(role)).ok_or_else(|| no_node(role))?;
        let mut client =
            OperatorClient::new(self.dialer.channel(&url)?).max_decoding_message_size(LARGEST_MESSAGE);
        let reply =
            client.operate(self.dialer.request(request)).await.map_err(|status| fault_of(&status, &url))?;
        serde_json::from_str(&reply.into_inner().report).map_err(Fault::bug)
    }
}

#[async_trait]
impl Executor for RemoteExecutor {
    async fn operate(&self, pipeline: &str, operation: Operation) -> Result<Value> {
        let request = |operation| proto::Operation {
            pipeline: pipeline.to_owned(),
            request: json!(operation).to_string(),
            ..Default::default()
        };
        if !matches!(operation, Operation::Check {}) {
            return self.call(Role::Decoder, request(operation)).await;
        }
        let (report, hooks) = tokio::join!(
            self.call(Role::Decoder, request(operation)),
            self.call(Role::Scanner, request(Operation::CheckHooks {}))
        );
        let mut report: CheckReport = serde_json::from_value(report?).map_err(Fault::bug)?;
        let faults = hooks.and_then(|faults| serde_json::from_value(faults).map_err(Fault::bug));
        report.add_errors(faults.unwrap_or_else(|fault| vec![fault]));
        Ok(json!(report))
    }

    async fn try_draft(&self, text: &str, operation: DraftOperation) -> Result<Value> {
        let unneeded = operation.unneeded();
        let role = match operation {
            DraftOperation::CheckHooks | DraftOperation::Notify => Role::Scanner,
            _ if unneeded == Section::Sources => Role::Loader,
            _ => Role::Decoder,
        };
        let draft = redacted(text, &[unneeded]).map_err(Fault::bug)?;
        let request = json!(operation).to_string();
        self.call(role, proto::Operation { draft, request, ..Default::default() }).await
    }

    async fn forget(&self, pipeline: &str) {
        // A node that has yet to hear of the deletion would make the stream again.
        tokio::time::sleep(PROPAGATION_DELAY).await;
        if let Err(fault) = self.nats.forget(pipeline).await {
            tracing::warn!(pipeline, "the deleted pipeline's stream may be left in NATS: {}", fault.cause);
        }
    }
}
