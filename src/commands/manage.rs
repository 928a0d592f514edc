//! `apply`, `list`, `pause`, `resume` and `delete`, which manage the pipelines of a coordinator or of `run`.

use std::path::Path;

use serde_json::json;

use super::client::Client;
use super::outcome::{Failure, Report};
use super::pipeline_file::PipelineFile;
use super::render;
use crate::cli::{ClusterArgs, NamedPipelineArgs};

pub async fn apply(path: &Path, generation: Option<u64>, cluster: &ClusterArgs) -> Result<Report, Failure> {
    let PipelineFile { text, pipeline, .. } = PipelineFile::read(path)?;
    // The coordinator checks this too, but could not name the file in its refusal.
    blobsluice_config::redacted(&text, &[]).map_err(|mistake| Failure::in_file(path, mistake))?;
    let json = client(cluster).await?.apply(&pipeline.name, text, generation).await?;
    Ok(Report::success(json, format!("applied {}\n", pipeline.name)))
}

pub async fn list(cluster: &ClusterArgs) -> Result<Report, Failure> {
    let client = client(cluster).await?;
    let pipelines = client.pipelines().await?;
    let nodes = client.nodes().await?;
    Ok(Report::success(json!({"pipelines": pipelines, "nodes": nodes}), render::cluster(&pipelines, &nodes)))
}

pub async fn pause(NamedPipelineArgs { name, cluster }: &NamedPipelineArgs) -> Result<Report, Failure> {
    Ok(Report::success(client(cluster).await?.pause(name).await?, format!("paused {name}\n")))
}

pub async fn resume(NamedPipelineArgs { name, cluster }: &NamedPipelineArgs) -> Result<Report, Failure> {
    Ok(Report::success(client(cluster).await?.resume(name).await?, format!("resumed {name}\n")))
}

pub async fn delete(NamedPipelineArgs { name, cluster }: &NamedPipelineArgs) -> Result<Report, Failure> {
    Ok(Report::success(client(cluster).await?.delete(name).await?, format!("deleted {name}\n")))
}

async fn client(cluster: &ClusterArgs) -> Result<Client, Failure> {
    Client::connect(&cluster.coordinator, &cluster.auth).await
}
