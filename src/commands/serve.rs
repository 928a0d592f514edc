//! The commands that keep running: `run`, and the four roles of a cluster.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use blobsluice_bus::{Nats, NatsOptions};
use blobsluice_config::{Allowed, DestinationKind, Mistake, Resolver};
use blobsluice_coordinator::{Coordinator, DataFolder, Key, Refusal, SharedState, api};
use blobsluice_loader::keys::{MemoryKeys, RedisKeys};
use blobsluice_model::digest::digest;
use blobsluice_node::rpc::Loaders;
use blobsluice_proto::{LoaderLoad, Role};
use secrecy::{ExposeSecret, SecretString};

use super::connection::{coordinator_urls, node_url};
use super::listener::{Listener, NodeRoutes};
use super::outcome::{Failure, Report};
use super::pipeline_file::PipelineFile;
use crate::cli::{AllowArgs, ConsoleArgs, NatsArgs, ServerArgs, StoreArgs, WorkerArgs};
use crate::roles::{
    Agent, AgentConfig, CoordinatorLink, Coordinators, CrashLog, LoaderLocation, PostgresStore,
    QueueLocation, RemoteExecutor, TrustedFile,
};

const DEFAULT_DATA_DIR: &str = "blobsluice-data";
/// By then the nodes have learned of a further coordinator from the others, and have sent it a heartbeat.
const WARM_UP: Duration = Duration::from_secs(3);

/// A role other than the coordinator's, with the flags that only it has.
pub enum WorkerRole {
    Scanner,
    Decoder { load_balancer: Option<String> },
    Loader { redis: SecretString },
}

/// `run`: all four roles in one process, with the queues and the idempotency keys in memory.
pub async fn all_roles(
    files: &[PathBuf],
    mut data_dir: Option<PathBuf>,
    server: ServerArgs,
    console: ConsoleArgs,
    mut allow: AllowArgs,
) -> Result<Report, Failure> {
    if files.is_empty() {
        data_dir.get_or_insert(DEFAULT_DATA_DIR.into());
    }
    let folder = data_dir.as_deref().map(DataFolder::open).transpose()?;
    if let Some(folder) = &folder {
        // A pipeline from the console that names no Destination gets a SQLite database there.
        allow.allow_folder.push(folder.for_databases()?);
    }
    let coordinator = Arc::new(Coordinator::new(folder)?);
    let trusted_files = apply_files(&coordinator, files)?;
    let drain_timeout = server.drain_timeout;
    let listener = Listener::bind(server, console).await?;
    if data_dir.is_none() {
        tracing::info!(
            "changes made through the console or the API last until this process stops; `--data-dir` keeps them"
        );
    }
    let agent = Agent::new(AgentConfig {
        url: listener.url(),
        roles: vec![Role::Scanner, Role::Decoder, Role::Loader],
        queues: QueueLocation::Memory(open_crash_log(data_dir.as_deref(), files)),
        loader: LoaderLocation::Local(Arc::new(MemoryKeys::default())),
        resolver: guarded_resolver(allow),
        trusted_files,
        drain_timeout,
    });
    let link = CoordinatorLink::Local(coordinator.clone());
    // This starts the pipelines, so that the first request finds them running.
    agent.heartbeat(&link).await;
    let work = agent.clone().run(link, listener.stop.clone());
    let same_site = api::routes(coordinator, agent.clone(), &listener.access);
    listener.serve(NodeRoutes { webhooks: agent.webhook_routes(), same_site }, agent.readiness(), work).await
}

/// It lies in the data folder, or else among the temporary files, under a name that the pipeline files give it.
fn open_crash_log(data_dir: Option<&Path>, files: &[PathBuf]) -> Option<Arc<CrashLog>> {
    let paths =
        files.iter().flat_map(std::path::absolute).map(|path| path.into_os_string().into_encoded_bytes());
    let folder = match data_dir {
        Some(data_dir) => data_dir.join("reading"),
        None => std::env::temp_dir().join(format!("blobsluice-{}", digest(paths))),
    };
    let log = CrashLog::open(&folder).inspect_err(|error| {
        tracing::warn!(
            remedy = "set `--data-dir` to a folder of its own",
            "cannot use {}, so a file that kills this process will not be marked failed: {error}",
            folder.display()
        );
    });
    log.ok().map(Arc::new)
}

/// Returns the files by their pipelines' names.
fn apply_files(
    coordinator: &Coordinator,
    paths: &[PathBuf],
) -> Result<HashMap<String, TrustedFile>, Failure> {
    let mut files = HashMap::new();
    for path in paths {
        let PipelineFile { text, pipeline, resolver } = PipelineFile::read(path)?;
        if files.contains_key(&pipeline.name) {
            let mistake =
                Mistake::new("name", "another of the pipeline files has this name", "change one of them");
            return Err(Failure::in_file(path, mistake));
        }
        // The text has been parsed, so only storing it can fail.
        if let Err(Refusal::Fault(fault)) = coordinator.apply(&pipeline.name, text.clone()) {
            return Err(fault.into());
        }
        coordinator.set_file(&pipeline.name, path.display().to_string());
        files.insert(pipeline.name.clone(), TrustedFile { text, resolver });
    }
    Ok(files)
}

pub async fn coordinator(
    store: StoreArgs,
    nats: NatsArgs,
    server: ServerArgs,
    console: ConsoleArgs,
) -> Result<Report, Failure> {
    let listener = Listener::bind(server, console).await?;
    let warm_up = if store.store.is_some() { WARM_UP } else { Duration::ZERO };
    let coordinator = Arc::new(open_coordinator(store, listener.url())?);
    let executor = Arc::new(RemoteExecutor {
        coordinator: coordinator.clone(),
        dialer: listener.dialer.clone(),
        nats: connect_to_nats(nats).await?,
    });
    let heartbeats = listener.access.guard(api::heartbeats(coordinator.clone()));
    let same_site = api::routes(coordinator.clone(), executor, &listener.access).merge(heartbeats);
    let (started, watched) = (Instant::now(), coordinator.clone());
    let readiness = Arc::new(move || {
        if started.elapsed() < warm_up {
            Err("waiting for the nodes")
        } else if watched.is_cut_off() {
            Err("cut off from the store, which another coordinator can reach")
        } else {
            Ok(())
        }
    });
    let work = coordinator.follow_store(listener.stop.clone().cancelled_owned());
    listener.serve(NodeRoutes { webhooks: Router::new(), same_site }, readiness, work).await
}

fn open_coordinator(args: StoreArgs, own_url: String) -> Result<Coordinator, Failure> {
    let folder = args.data_dir.as_deref().map(DataFolder::open).transpose()?;
    let Some((url, key)) = args.store.zip(args.store_key) else {
        return Ok(Coordinator::new(folder)?.of_cluster());
    };
    let key = Key::parse(key.expose_secret().as_bytes()).ok_or_else(|| {
        Failure::in_flag(
            "--store-key",
            "it is not 32 bytes in base64",
            "make one with `openssl rand -base64 32`",
        )
    })?;
    if DestinationKind::of_url(url.expose_secret()) != Some(DestinationKind::Postgres) {
        let remedy = "write postgres://USER:PASSWORD@HOST/DATABASE";
        return Err(Failure::in_flag("--store", "it names no PostgreSQL database", remedy));
    }
    let own_url = args.advertise.unwrap_or(own_url);
    node_url(&own_url, "--advertise")?;
    let store = PostgresStore::new(&url.expose_secret().to_owned().into())?;
    let mut state = SharedState::open(Box::new(store), key, own_url)?;
    if let Some(folder) = &folder {
        state.import(folder)?;
    }
    Ok(Coordinator::shared(state)?)
}

pub async fn worker(args: WorkerArgs, role: WorkerRole) -> Result<Report, Failure> {
    let coordinators = coordinator_urls(&args.coordinator)?;
    if let Some(url) = &args.advertise {
        node_url(url, "--advertise")?;
    }
    let drain_timeout = args.server.drain_timeout;
    let listener = Listener::bind(args.server, ConsoleArgs::default()).await?;
    let loaders = Arc::new(Loaders::new(listener.dialer.clone()));
    let (role, loader) = match role {
        WorkerRole::Scanner => (Role::Scanner, LoaderLocation::Assigned(loaders)),
        WorkerRole::Decoder { load_balancer: None } => (Role::Decoder, LoaderLocation::Assigned(loaders)),
        WorkerRole::Decoder { load_balancer: Some(url) } => {
            node_url(&url, "--loader")?;
            loaders.update(&[LoaderLoad { url, loads: 0 }])?;
            (Role::Decoder, LoaderLocation::Balanced(loaders))
        }
        WorkerRole::Loader { redis } => {
            (Role::Loader, LoaderLocation::Local(Arc::new(RedisKeys::new(redis.expose_secret())?)))
        }
    };
    let agent = Agent::new(AgentConfig {
        url: args.advertise.unwrap_or_else(|| listener.url()),
        roles: vec![role],
        queues: QueueLocation::Nats(connect_to_nats(args.nats).await?.into()),
        loader,
        resolver: guarded_resolver(args.allow).in_cluster(),
        trusted_files: HashMap::new(),
        drain_timeout,
    });
    let link = CoordinatorLink::Remote(Coordinators::new(coordinators, listener.dialer.clone())?);
    let work = agent.clone().run(link, listener.stop.clone());
    let same_site = listener.access.guard(agent.grpc_routes());
    listener.serve(NodeRoutes { webhooks: agent.webhook_routes(), same_site }, agent.readiness(), work).await
}

fn guarded_resolver(allow: AllowArgs) -> Resolver {
    Resolver::guarded(Allowed {
        variable_prefixes: allow.allow_env.into_iter().filter(|prefix| !prefix.is_empty()).collect(),
        secret_folders: allow.allow_secrets,
        data_folders: allow.allow_folder,
        identity: allow.allow_identity,
        notify_hosts: allow.allow_notify,
    })
}

async fn connect_to_nats(args: NatsArgs) -> Result<Nats, Failure> {
    let options = NatsOptions {
        credentials: args.nats_creds,
        authority: args.nats_ca,
        replicas: args.nats_replicas.into(),
    };
    Ok(Nats::connect(args.nats.expose_secret(), options).await?)
}
