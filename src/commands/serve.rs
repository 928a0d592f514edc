//! The commands that keep running: `run`, and the four roles of a cluster.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use blobsluice_bus::{Nats, NatsOptions};
use blobsluice_config::{Allowed, Mistake, Resolver};
use blobsluice_coordinator::{Coordinator, DataFolder, Refusal, api};
use blobsluice_loader::keys::{MemoryKeys, RedisKeys};
use blobsluice_model::Fault;
use blobsluice_node::rpc::{Dialer, Loaders};
use blobsluice_node::{Access, Identity, Readiness, Server, Token, observe, on_signal};
use blobsluice_proto::{LoaderLoad, Role};
use secrecy::{ExposeSecret, SecretString};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{Failure, PipelineFile, Report};
use crate::cli::{Allowing, Console, Member, NatsFlags, Serving, Trust};
use crate::node::{Loading, Node, Setup, Upstream, Workers};

pub enum Duty {
    Scanner,
    /// With a load balancer's URL.
    Decoder(Option<String>),
    /// With Redis's URL.
    Loader(SecretString),
}

fn wrong(flag: &str, cause: impl Into<String>, remedy: impl Into<String>) -> Failure {
    Failure::Mistake("the command line".to_owned(), Mistake::new(flag, cause, remedy))
}

pub fn node_url(text: &str, flag: &str) -> Result<Url, Failure> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host());
    url.ok_or_else(|| wrong(flag, "this is no URL of a node", "write http://HOST:PORT or https://HOST:PORT"))
}

/// An empty token is none.
fn token(text: Option<&SecretString>, variable: &str) -> Result<Option<Token>, Failure> {
    let unfit = || wrong(variable, "the token cannot stand in a header", "use ASCII without spaces");
    let text = text.map(|text| text.expose_secret().trim()).filter(|text| !text.is_empty());
    text.map(|text| Token::new(text).ok_or_else(unfit)).transpose()
}

pub fn dialer(trust: &Trust) -> Result<Dialer, Failure> {
    let authority = trust.tls_ca.as_ref().map(std::fs::read).transpose();
    let authority =
        authority.map_err(|error| wrong("--tls-ca", format!("cannot read it: {error}"), "check its path"))?;
    Ok(Dialer { token: token(trust.token.as_ref(), "BLOBSLUICE_TOKEN")?, authority })
}

fn resolver(allowing: Allowing) -> Resolver {
    let Allowing { allow_env, allow_secrets, allow_folder, allow_identity } = allowing;
    let variable_prefixes = allow_env.into_iter().filter(|prefix| !prefix.is_empty()).collect();
    Resolver::guarded(Allowed {
        variable_prefixes,
        secret_folders: allow_secrets,
        data_folders: allow_folder,
        identity: allow_identity,
    })
}

async fn nats(flags: NatsFlags) -> Result<Nats, Failure> {
    let options = NatsOptions {
        credentials: flags.nats_creds,
        authority: flags.nats_ca,
        replicas: flags.nats_replicas.into(),
    };
    Ok(Nats::connect(flags.nats.expose_secret(), options).await?)
}

/// A node's port, before it serves.
struct Port {
    server: Server,
    dialer: Dialer,
    access: Access,
    stop: CancellationToken,
    serving: Serving,
}

impl Port {
    async fn open(serving: Serving, mut console: Console) -> Result<Self, Failure> {
        let (dialer, stop) = (dialer(&serving.trust)?, on_signal().map_err(Fault::bug)?);
        if dialer.token.is_none() && !serving.listen.ip().is_loopback() {
            return Err(wrong(
                "--listen",
                "other machines could reach this address, and there is no token",
                "set BLOBSLUICE_TOKEN",
            ));
        }
        let identity = serving
            .tls_cert
            .clone()
            .zip(serving.tls_key.clone())
            .map(|(certificate, key)| Identity { certificate, key });
        let (read_only, variable) = (console.read_only_token.as_ref(), "BLOBSLUICE_READ_ONLY_TOKEN");
        if read_only
            .zip(dialer.token.as_ref())
            .is_some_and(|(text, token)| token.is(text.expose_secret().trim()))
        {
            return Err(wrong(variable, "it is the cluster's token, which can act", "choose another"));
        }
        let tokens = [dialer.token.clone(), token(read_only, variable)?];
        let server = Server::bind(serving.listen, identity).await?;
        console.host.extend(
            gethostname::gethostname().into_string().ok().filter(|_| !serving.listen.ip().is_loopback()),
        );
        Ok(Self { access: Access::new(tokens, server.address, console.host), server, dialer, stop, serving })
    }

    fn url(&self) -> String {
        let (scheme, address) = (self.server.scheme(), self.server.address);
        match address.ip().is_unspecified() {
            true => format!("{scheme}://{}:{}", gethostname::gethostname().to_string_lossy(), address.port()),
            false => format!("{scheme}://{address}"),
        }
    }

    /// Only the `open` routes answer to any name. `work` ends by itself after a signal. Requests are still
    /// answered while it does.
    async fn serve(
        self,
        open: Router,
        own: Router,
        readiness: Readiness,
        work: impl Future<Output = ()>,
    ) -> Result<Report, Failure> {
        let (stop, closing) = (self.stop.clone(), CancellationToken::new());
        let readiness = Arc::new(move || if stop.is_cancelled() { Err("stopping") } else { readiness() });
        let routes = observe(readiness)?.merge(open).merge(self.access.for_own_site(own));
        tracing::info!("listening at {}", self.url());
        let working = async {
            work.await;
            closing.cancel();
        };
        let deadline = async {
            self.stop.cancelled().await;
            tracing::info!("stopping once the work under way is done");
            tokio::time::sleep(self.serving.drain_timeout).await;
        };
        tokio::select! {
            _ = futures::future::join(self.server.serve(routes, closing.clone()), working) => {}
            () = deadline => tracing::warn!("stopping now, and the loads under way roll back"),
        }
        Ok(Report::new(serde_json::json!({}), String::new(), true))
    }
}

/// All four roles, with queues and keys in memory.
pub async fn alone(
    files: &[PathBuf],
    data_dir: Option<PathBuf>,
    serving: Serving,
    console: Console,
    mut allowing: Allowing,
) -> Result<Report, Failure> {
    let data_dir = data_dir.or_else(|| files.is_empty().then(|| "blobsluice-data".into()));
    let folder = data_dir.as_deref().map(DataFolder::open).transpose()?;
    // So that a pipeline from the console can have the default Destination.
    allowing.allow_folder.extend(folder.as_ref().map(DataFolder::for_databases).transpose()?);
    let coordinator = Arc::new(Coordinator::new(folder)?);
    let mut trusted = HashMap::new();
    for path in files {
        let PipelineFile { text, pipeline, resolver } = PipelineFile::read(path)?;
        if trusted.insert(pipeline.name.clone(), (text.clone(), resolver)).is_some() {
            return Err(Failure::Mistake(
                path.display().to_string(),
                Mistake::new("name", "another of the files has this name", "change one"),
            ));
        }
        if let Err(Refusal::Fault(fault)) = coordinator.apply(&pipeline.name, text) {
            return Err(fault.into());
        }
    }
    let port = Port::open(serving, console).await?;
    if data_dir.is_none() {
        tracing::info!(
            "changes made through the console or the API last until this process stops; `--data-dir` keeps them"
        );
    }
    let node = Node::new(Setup {
        url: port.url(),
        roles: vec![Role::Scanner, Role::Decoder, Role::Loader],
        nats: None,
        loading: Loading::Here(Arc::new(MemoryKeys::default())),
        resolver: resolver(allowing),
        trusted,
    });
    let upstream = Upstream::Here(coordinator.clone());
    // The first request must find the pipelines.
    node.beat(&upstream, false).await;
    let work = node.clone().run(upstream, port.stop.clone());
    let api = api::routes(coordinator, node.clone(), &port.access);
    port.serve(node.open_routes(), api, node.readiness(), work).await
}

pub async fn coordinator(
    data_dir: &Path,
    flags: NatsFlags,
    serving: Serving,
    console: Console,
) -> Result<Report, Failure> {
    let port = Port::open(serving, console).await?;
    let coordinator = Arc::new(Coordinator::new(Some(DataFolder::open(data_dir)?))?);
    let hands = Arc::new(Workers {
        coordinator: coordinator.clone(),
        dialer: port.dialer.clone(),
        nats: nats(flags).await?,
    });
    let (routes, work) = (
        api::routes(coordinator.clone(), hands, &port.access)
            .merge(port.access.guard(api::heartbeats(coordinator))),
        port.stop.clone().cancelled_owned(),
    );
    port.serve(Router::new(), routes, Arc::new(|| Ok(())), work).await
}

pub async fn member(member: Member, duty: Duty) -> Result<Report, Failure> {
    node_url(&member.coordinator, "--coordinator")?;
    member.advertise.iter().try_for_each(|url| node_url(url, "--advertise").map(drop))?;
    let port = Port::open(member.serving, Console::default()).await?;
    let loaders = Arc::new(Loaders::new(port.dialer.clone()));
    let (role, loading) = match duty {
        Duty::Scanner => (Role::Scanner, Loading::Assigned(loaders)),
        Duty::Decoder(None) => (Role::Decoder, Loading::Assigned(loaders)),
        Duty::Decoder(Some(url)) => {
            node_url(&url, "--loader")?;
            loaders.update(&[LoaderLoad { url, loads: 0 }])?;
            (Role::Decoder, Loading::Balanced(loaders))
        }
        Duty::Loader(redis) => {
            (Role::Loader, Loading::Here(Arc::new(RedisKeys::new(redis.expose_secret())?)))
        }
    };
    let node = Node::new(Setup {
        url: member.advertise.unwrap_or_else(|| port.url()),
        roles: vec![role],
        nats: Some(nats(member.nats).await?),
        loading,
        resolver: resolver(member.allowing),
        trusted: HashMap::new(),
    });
    let work =
        node.clone().run(Upstream::remote(member.coordinator, port.dialer.clone())?, port.stop.clone());
    let guarded = port.access.guard(node.guarded_routes());
    port.serve(node.open_routes(), guarded, node.readiness(), work).await
}
