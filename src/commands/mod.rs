//! Runs a command, and turns its end into an exit status.

mod client;
mod from;
mod import;
mod serve;
mod show;
mod sync;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use blobsluice_config::{Mistake, Pipeline, Resolver};
use blobsluice_coordinator::operate::{
    Check, Mended, Operation, Resync, Skip, Status, StatusQuery, Verdict, Verify,
};
use blobsluice_model::Fault;
use blobsluice_model::report::{Summary, counted};
use clap::CommandFactory;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::client::Client;
use crate::cli::{Cli, Command, Named, Subject};
use crate::wiring::Wired;

/// Why a command has no report.
pub enum Failure {
    /// In the command, or in the pipeline file of this name.
    Mistake(String, Mistake),
    Fault(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub struct Report {
    json: Value,
    text: String,
    status: u8,
}

impl Report {
    fn new(json: Value, text: String, is_success: bool) -> Self {
        Self { json, text, status: u8::from(!is_success) }
    }
}

pub fn complain(fault: &Fault) {
    tracing::error!(remedy = fault.remedy, "{}", fault.located_cause());
}

pub async fn run(cli: Cli) -> ExitCode {
    let report = dispatch(cli.command).await.unwrap_or_else(|failure| {
        let (fault, status) = match failure {
            Failure::Fault(fault) => {
                complain(&fault);
                (fault, 1)
            }
            Failure::Mistake(file, mistake) => {
                let position =
                    mistake.position.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
                let key =
                    if mistake.key.is_empty() { String::new() } else { format!(", in `{}`", mistake.key) };
                tracing::error!(
                    place = format!("{file}{position}{key}"),
                    remedy = mistake.remedy,
                    "{}",
                    mistake.cause
                );
                (Fault::new(blobsluice_model::Class::NeedsPerson, format!("{file}: {mistake}")), 2)
            }
        };
        Report {
            json: json!(Summary { errors: vec![fault], ..Summary::default() }),
            text: String::new(),
            status,
        }
    });
    let output = if cli.json { format!("{}\n", report.json) } else { report.text };
    // A reader such as `head` may have gone.
    drop(std::io::stdout().write_all(output.as_bytes()));
    report.status.into()
}

async fn dispatch(command: Command) -> Result<Report, Failure> {
    match command {
        Command::Sync { file: Some(file), .. } => {
            Ok(sync::sync(&PipelineFile::read(&file)?.wired(), Summary::default()).await?)
        }
        Command::Sync { from, to, .. } => Ok(sync::sync(
            &from::wired(&from.unwrap_or_default(), &to.unwrap_or_default()).await?,
            Summary::default(),
        )
        .await?),
        Command::Check(subject) => {
            let (check, json): (Check, _) = Reach::new(&subject)?.operate(Operation::Check {}).await?;
            Ok(Report::new(json, show::check(&check), check.errors.is_empty() && check.failures.is_empty()))
        }
        Command::Status { subject, limit, state, file, ledger_only } => {
            let (status, json): (Status, _) = Reach::new(&subject)?
                .operate(Operation::Status(StatusQuery { limit, state, file, ledger_only }))
                .await?;
            Ok(Report::new(json, show::status(&status), status.errors.is_empty()))
        }
        Command::Verify { subject, deep } => {
            let (verdict, json): (Verdict, _) =
                Reach::new(&subject)?.operate(Operation::Verify(Verify { deep })).await?;
            Ok(Report::new(json, show::verdict(&verdict), verdict.differences.is_empty()))
        }
        Command::Resync { subject, table, file, since, rebuild, force } => {
            let (reach, since) = (Reach::new(&subject)?, since.map(|moment| moment.0));
            let (mended, json): (Mended, _) =
                reach.operate(Operation::Resync(Resync { table, file, since, rebuild, force })).await?;
            match reach {
                Reach::Here(wired) if mended.summary.errors.is_empty() => {
                    Ok(sync::sync(&wired, mended.summary).await?)
                }
                _ => {
                    mended.summary.errors.iter().for_each(complain);
                    let text = if rebuild {
                        mended.summary.to_string()
                    } else {
                        format!("{} queued", counted(mended.files_marked, "file"))
                    };
                    Ok(Report::new(json, text + "\n", mended.summary.is_success()))
                }
            }
        }
        Command::Skip { subject, file, before } => {
            let (mended, json): (Mended, _) = Reach::new(&subject)?
                .operate(Operation::Skip(Skip { file, before: before.map(|it| it.0) }))
                .await?;
            Ok(Report::new(json, format!("{} skipped\n", counted(mended.files_marked, "file")), true))
        }
        Command::Apply { file, cluster } => {
            let PipelineFile { text, pipeline, .. } = PipelineFile::read(&file)?;
            blobsluice_config::redacted(&text, &[])
                .map_err(|mistake| Failure::Mistake(file.display().to_string(), mistake))?;
            let json = Client::new(&cluster.coordinator, &cluster.trust)?.apply(&pipeline.name, text).await?;
            Ok(Report::new(json, format!("applied {}\n", pipeline.name), true))
        }
        Command::List(cluster) => {
            let (pipelines, nodes) = Client::new(&cluster.coordinator, &cluster.trust)?.list().await?;
            Ok(Report::new(
                json!({"pipelines": pipelines, "nodes": nodes}),
                show::cluster(&pipelines, &nodes),
                true,
            ))
        }
        Command::Pause(named) => manage(named, "pause").await,
        Command::Resume(named) => manage(named, "resume").await,
        Command::Delete(named) => manage(named, "delete").await,
        Command::Import { file } => {
            let text = import::pipeline(&read(&file)?)
                .map_err(|mistake| Failure::Mistake(file.display().to_string(), mistake))?;
            Ok(Report::new(json!({"pipeline": text}), text, true))
        }
        Command::Schema => Ok(Report::new(
            blobsluice_config::json_schema(),
            format!("{:#}\n", blobsluice_config::json_schema()),
            true,
        )),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "blobsluice", &mut script);
            let script = String::from_utf8_lossy(&script).into_owned();
            Ok(Report::new(json!({"script": script}), script, true))
        }
        Command::Run { files, data_dir, serving, console, allowing } => {
            serve::alone(&files, data_dir, serving, console, allowing).await
        }
        Command::Coordinator { data_dir, nats, serving, console } => {
            serve::coordinator(&data_dir, nats, serving, console).await
        }
        Command::Scanner(member) => serve::member(member, serve::Duty::Scanner).await,
        Command::Decoder { member, loader } => serve::member(member, serve::Duty::Decoder(loader)).await,
        Command::Loader { member, redis } => serve::member(member, serve::Duty::Loader(redis)).await,
    }
}

async fn manage(Named { name, cluster }: Named, verb: &str) -> Result<Report, Failure> {
    let json = Client::new(&cluster.coordinator, &cluster.trust)?.manage(&name, verb).await?;
    Ok(Report::new(json, format!("{verb}d {name}\n"), true))
}

fn read(path: &Path) -> Result<String, Failure> {
    let unreadable = |error| {
        Mistake::new("", format!("cannot read the file: {error}"), "check its path, and that it is UTF-8")
    };
    std::fs::read_to_string(path)
        .map_err(|error| Failure::Mistake(path.display().to_string(), unreadable(error)))
}

struct PipelineFile {
    text: String,
    pipeline: Pipeline,
    resolver: Resolver,
}

impl PipelineFile {
    fn read(path: &Path) -> Result<Self, Failure> {
        let text = read(path)?;
        let pipeline = Pipeline::parse(&text)
            .map_err(|mistake| Failure::Mistake(path.display().to_string(), mistake))?;
        Ok(Self { text, pipeline, resolver: Resolver::trusting(path.parent().unwrap_or(path)) })
    }

    fn wired(self) -> Wired {
        Wired::in_process(self.pipeline, &self.resolver)
    }
}

/// Where an operation runs.
enum Reach {
    Here(Wired),
    Cluster(Client, String),
}

impl Reach {
    fn new(Subject { pipeline, coordinator, trust }: &Subject) -> Result<Self, Failure> {
        // No pipeline's name has a dot or a slash, so a path is a file even with BLOBSLUICE_COORDINATOR set.
        Ok(match coordinator.as_ref().filter(|_| !pipeline.contains(['.', '/'])) {
            Some(url) => Self::Cluster(Client::new(url, trust)?, pipeline.clone()),
            None => Self::Here(PipelineFile::read(Path::new(pipeline))?.wired()),
        })
    }

    async fn operate<T: DeserializeOwned>(&self, operation: Operation) -> Result<(T, Value), Failure> {
        let json = match self {
            Self::Here(wired) => wired.operator().operate(operation).await?,
            Self::Cluster(client, name) => client.operate(name, operation).await?,
        };
        Ok((T::deserialize(&json).map_err(Fault::bug)?, json))
    }
}
