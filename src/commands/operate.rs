//! `check`, `status`, `verify`, `resync` and `skip`, in this process or through a coordinator.

use blobsluice_model::report::counted;
use blobsluice_operations::{
    CheckReport, Operation, RepairReport, ResyncOptions, SkipOptions, StatusQuery, StatusReport,
    VerifyOptions, VerifyReport,
};

use super::outcome::{Failure, Report};
use super::target::Target;
use super::{render, sync};
use crate::cli::TargetArgs;
use crate::log;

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
