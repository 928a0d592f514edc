//! A node's calls to its coordinator, which `run` has in the same process.

use std::sync::Arc;
use std::time::Duration;

use blobsluice_coordinator::Coordinator;
use blobsluice_model::{Fault, Result};
use blobsluice_node::rpc::{Dialer, LARGEST_MESSAGE, fault_of};
use blobsluice_proto::coordinator_client::CoordinatorClient;
use blobsluice_proto::{Assignment, Beat, Catalogue};
use tonic::transport::Channel;

const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);

pub enum CoordinatorLink {
    Local(Arc<Coordinator>),
    Remote { url: String, dialer: Dialer, channel: Channel },
}

impl CoordinatorLink {
    pub fn remote(url: String, dialer: Dialer) -> Result<Self> {
        Ok(Self::Remote { channel: dialer.channel(&url)?, url, dialer })
    }

    pub async fn heartbeat(&self, beat: Beat) -> Result<Assignment> {
        match self {
            Self::Local(coordinator) => Ok(coordinator.heartbeat(beat)),
            Self::Remote { url, dialer, channel } => {
                let mut client =
                    CoordinatorClient::new(channel.clone()).max_decoding_message_size(LARGEST_MESSAGE);
                let answer =
                    tokio::time::timeout(HEARTBEAT_TIMEOUT, client.heartbeat(dialer.request(beat))).await;
                let answer = answer.map_err(|_| Fault::passing(format!("{url} does not answer")))?;
                answer.map(tonic::Response::into_inner).map_err(|status| fault_of(&status, url))
            }
        }
    }

    /// Returns once the coordinator's digest of the pipelines differs from `catalogue`, and never if the call fails.
    pub async fn await_change(&self, catalogue: String) {
        match self {
            Self::Local(coordinator) => drop(coordinator.await_change(&catalogue).await),
            Self::Remote { dialer, channel, .. } => {
                let request = dialer.request(Catalogue { catalogue });
                if CoordinatorClient::new(channel.clone()).await_change(request).await.is_err() {
                    std::future::pending().await
                }
            }
        }
    }
}
