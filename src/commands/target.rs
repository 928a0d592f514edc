//! Where an operation runs: in this process, or through a coordinator.

use std::path::Path;

use blobsluice_model::Fault;
use blobsluice_operations::Operation;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::Client;
use super::from;
use super::outcome::Failure;
use super::pipeline_file::PipelineFile;
use crate::cli::{RemoteArgs, TargetArgs};
use crate::wiring::Components;

/// The pipeline that an operation runs on.
pub enum Target {
    Local(Components),
    Remote { client: Client, name: String },
}

impl Target {
    pub async fn of(TargetArgs { pipeline, from, remote }: &TargetArgs) -> Result<Self, Failure> {
        match pipeline {
            Some(pipeline) => Self::new(pipeline, remote).await,
            None => from::components(from).await.map(Self::Local),
        }
    }

    pub async fn new(pipeline: &str, RemoteArgs { coordinator, auth }: &RemoteArgs) -> Result<Self, Failure> {
        // No pipeline's name has a dot or a slash, so a path means a file even when BLOBSLUICE_COORDINATOR is set.
        let is_path = pipeline.contains(['.', '/']);
        Ok(match coordinator {
            Some(url) if !is_path => {
                Self::Remote { client: Client::connect(url, auth).await?, name: pipeline.to_owned() }
            }
            _ => Self::Local(PipelineFile::read(Path::new(pipeline))?.into_components()),
        })
    }

    /// Returns the report both parsed and as it came, since a newer coordinator may have added fields.
    pub async fn operate<T: DeserializeOwned>(&self, operation: Operation) -> Result<(T, Value), Failure> {
        let json = match self {
            Self::Local(components) => components.operator().operate(operation).await?,
            Self::Remote { client, name } => client.operate(name, operation).await?,
        };
        Ok((T::deserialize(&json).map_err(Fault::bug)?, json))
    }
}
