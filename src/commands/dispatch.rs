//! Runs the command that the command line names.

use std::process::ExitCode;

use blobsluice_model::report::Summary;
use blobsluice_operations::{
    DropOptions, Operation, RenameOptions, ResyncOptions, RetypeOptions, SkipOptions, StatusQuery,
    VerifyOptions,
};
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::outcome::{Failure, Report};
use super::pipeline_file::PipelineFile;
use super::serve::WorkerRole;
use super::target::Target;
use super::{change, from, import, init, manage, operate, serve, sync};
use crate::cli::{Cli, Command};

pub async fn run(cli: Cli) -> ExitCode {
    dispatch(cli.command).await.unwrap_or_else(Failure::log_and_report).print(cli.json)
}

async fn dispatch(command: Command) -> Result<Report, Failure> {
    match command {
        Command::Init(from) => init::init(&from).await,
        Command::Sync { file, from, allow_deletes } => {
            let components = match file {
                Some(file) => PipelineFile::read(&file)?.into_components(),
                None => from::components(&from).await?,
            };
            Ok(sync::sync(&components, Summary::default(), allow_deletes).await?)
        }
        Command::Check(target) => operate::check(&target).await,
        Command::Status { target, limit, state, file, ledger_only } => {
            operate::status(&target, StatusQuery { limit, state, file, ledger_only }).await
        }
        Command::Verify { target, deep } => operate::verify(&target, VerifyOptions { deep }).await,
        Command::Resync { target, table, file, since, rebuild, force } => {
            let since = since.map(|moment| moment.0);
            operate::resync(&target, ResyncOptions { table, file, since, rebuild, force }).await
        }
        Command::Skip { target, file, before } => {
            operate::skip(&target, SkipOptions { file, before: before.map(|moment| moment.0) }).await
        }
        Command::Retype { target, table } => {
            change::change(&Target::of(&target).await?, Operation::Retype(RetypeOptions { table })).await
        }
        Command::Rename { pipeline, remote, table, source, to } => {
            change::change(
                &Target::new(&pipeline, &remote).await?,
                Operation::Rename(RenameOptions { table, source, to }),
            )
            .await
        }
        Command::Drop { target, table, yes } => {
            change::drop_tables(&Target::of(&target).await?, DropOptions { table, yes }).await
        }
        Command::Apply { file, if_generation, cluster } => {
            manage::apply(&file, if_generation, &cluster).await
        }
        Command::List(cluster) => manage::list(&cluster).await,
        Command::Pause(pipeline) => manage::pause(&pipeline).await,
        Command::Resume(pipeline) => manage::resume(&pipeline).await,
        Command::Delete(pipeline) => manage::delete(&pipeline).await,
        Command::Import { file } => import::import(&file),
        Command::Schema => Ok(schema()),
        Command::Completions { shell } => Ok(completions(shell)),
        Command::Run { files, data_dir, server, console, allow } => {
            serve::all_roles(&files, data_dir, server, console, allow).await
        }
        Command::Coordinator { store, nats, server, console } => {
            serve::coordinator(store, nats, server, console).await
        }
        Command::Scanner(worker) => serve::worker(worker, WorkerRole::Scanner).await,
        Command::Decoder { worker, loader } => {
            serve::worker(worker, WorkerRole::Decoder { load_balancer: loader }).await
        }
        Command::Loader { worker, redis } => serve::worker(worker, WorkerRole::Loader { redis }).await,
    }
}

fn schema() -> Report {
    let schema = blobsluice_config::json_schema();
    let text = format!("{schema:#}\n");
    Report::success(schema, text)
}

fn completions(shell: Shell) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "blobsluice", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    Report::success(json!({"script": script}), script)
}
