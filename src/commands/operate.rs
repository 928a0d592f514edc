//! `check`, `status`, `verify`, `resync` and `skip`, in this process or through a coordinator.

use std::path::Path;

use blobsluice_model::Fault;
use blobsluice_model::report::counted;
use blobsluice_operations::{
    CheckReport, Operation, RepairReport, ResyncOptions, SkipOptions, StatusQuery, StatusReport,
    VerifyOptions, VerifyReport,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::Client;
use super::outcome::{Failure, Report};
use super::pipeline_file::PipelineFile;
use super::{from, render, sync};
use crate::cli::{RemoteArgs, TargetArgs};
use crate::log;
use crate::wiring::Components;

pub async fn check(target: &TargetArgs) -> Result<Report, Failure> {
    let (report, json) = Target::of(target).await?.operate::<CheckReport>(Operation::Check {}).await?;
    Ok(Report::new(json, render::check(&report), report.errors.is_empty() && report.failures.is_empty()))
}

pub async fn status(target: &TargetArgs, query: StatusQuery) -> Result<Report, Failure> {
    let (report, json) = Target::of(target).await?.operate::<StatusReport>(Operation::Status(query)).await?;
    Ok(Report::new(json, render::status(&report), report.errors.is_empty()))
}

pub async fn verify(target: &TargetArgs, options: VerifyOptions) -> Result<Report, Failure> {
    let (report, json) =
        Target::of(target).await?.operate::<VerifyReport>(Operation::Verify(options)).await?;
    Ok(Report::new(json, render::verify(&report), report.differences.is_empty()))
}

/// With a pipeline file, it goes on to load the files that it has queued. In a cluster, the next scan does.
pub async fn resync(target: &TargetArgs, options: ResyncOptions) -> Result<Report, Failure> {
    let target = Target::of(target).await?;
    let is_rebuild = options.rebuild;
    let (report, json) = target.operate::<RepairReport>(Operation::Resync(options)).await?;
    if let Target::Local(components) = &target
        && report.summary.errors.is_empty()
    {
        return Ok(sync::sync(components, report.summary, false).await?);
    }
    report.summary.errors.iter().for_each(log::fault);
    let text = if is_rebuild {
        format!("{}\n", report.summary)
    } else {
        format!("{} queued\n", counted(report.files_marked, "file"))
    };
    Ok(Report::new(json, text, report.summary.is_success()))
}

pub async fn skip(target: &TargetArgs, options: SkipOptions) -> Result<Report, Failure> {
    let (report, json) = Target::of(target).await?.operate::<RepairReport>(Operation::Skip(options)).await?;
    Ok(Report::success(json, format!("{} skipped\n", counted(report.files_marked, "file"))))
}

/// The pipeline that an operation runs on.
enum Target {
    Local(Components),
    Remote { client: Client, name: String },
}

impl Target {
    async fn of(TargetArgs { pipeline, from, remote }: &TargetArgs) -> Result<Self, Failure> {
        match pipeline {
            Some(pipeline) => Self::new(pipeline, remote).await,
            None => from::components(from).await.map(Self::Local),
        }
    }

    async fn new(pipeline: &str, RemoteArgs { coordinator, auth }: &RemoteArgs) -> Result<Self, Failure> {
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
    async fn operate<T: DeserializeOwned>(&self, operation: Operation) -> Result<(T, Value), Failure> {
        let json = match self {
            Self::Local(components) => components.operator().operate(operation).await?,
            Self::Remote { client, name } => client.operate(name, operation).await?,
        };
        Ok((T::deserialize(&json).map_err(Fault::bug)?, json))
    }
}
