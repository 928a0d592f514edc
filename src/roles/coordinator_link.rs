//! A node's calls to its coordinator, which `run` has in the same process.

use std::sync::Arc;

use blobsluice_coordinator::Coordinator;
use blobsluice_model::Result;
use blobsluice_proto::{Assignment, Beat};

use super::coordinators::Coordinators;

pub enum CoordinatorLink {
    Local(Arc<Coordinator>),
    Remote(Coordinators),
}

impl CoordinatorLink {
    pub async fn heartbeat(&self, beat: Beat) -> Result<Assignment> {
        match self {
            Self::Local(coordinator) => Ok(coordinator.heartbeat(beat)),
            Self::Remote(coordinators) => coordinators.heartbeat(beat).await,
        }
    }

    /// Returns once the coordinator's digest of the pipelines differs from `catalogue`, and never if the call fails.
    pub async fn await_change(&self, catalogue: String) {
        match self {
            Self::Local(coordinator) => drop(coordinator.await_change(&catalogue).await),
            Self::Remote(coordinators) => coordinators.await_change(catalogue).await,
        }
    }
}
