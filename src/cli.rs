//! The commands and their flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use blobsluice_config::Moment;
use blobsluice_model::ledger::FileStatus;
use clap::{Args, Parser, Subcommand};
use secrecy::SecretString;

use crate::log::{LogFormat, Style};

/// Keeps database tables exactly in step with the files in Azure Blob Storage, Amazon S3 or a folder.
#[derive(Parser)]
#[command(version, propagate_version = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Look at the files in a folder or a container, and print a pipeline file for them
    #[command(mut_arg("from", |from| from.required(true)))]
    Init(FromArgs),
    /// Load what is new or changed, retry what failed, and exit
    Sync {
        /// The pipeline file
        #[arg(required_unless_present = "from", conflicts_with_all = ["from", "to"])]
        file: Option<PathBuf>,
        #[command(flatten)]
        from: FromArgs,
        /// Remove the rows of deleted files, even if they are more than a rule's `max_deleted`
        #[arg(long)]
        allow_deletes: bool,
    },
    /// Show each rule's files, tables, columns and first rows, and find what would stop a sync
    Check(TargetArgs),
    /// Show tables and files with their states, and the causes of failures and rejects
    Status {
        #[command(flatten)]
        target: TargetArgs,
        /// The most files, rejected rows and lines of history to show
        #[arg(long, default_value_t = 20, value_parser = parse_count)]
        limit: u32,
        /// Show only the files in this state, such as failed or held
        #[arg(long, value_parser = parse_state)]
        state: Option<FileStatus>,
        /// Show only this file and its rejected rows
        #[arg(long, value_name = "PATH")]
        file: Option<String>,
        /// Do not list the storage
        #[arg(long)]
        ledger_only: bool,
    },
    /// Prove that the storage, the ledger and the tables agree
    Verify {
        #[command(flatten)]
        target: TargetArgs,
        /// Read the files again, and compare every value
        #[arg(long)]
        deep: bool,
    },
    /// Load files again
    Resync {
        #[command(flatten)]
        target: TargetArgs,
        /// Only the files of this table
        #[arg(long)]
        table: Option<String>,
        /// Only this file
        #[arg(long, value_name = "PATH")]
        file: Option<String>,
        /// Only the files that changed at this time or later
        #[arg(long, value_name = "TIME", value_parser = parse_moment)]
        since: Option<Moment>,
        /// Also infer the columns of their tables afresh. It loads all their files, so it does not go with --since
        #[arg(long, conflicts_with = "since")]
        rebuild: bool,
        /// Rebuild even if that drops rows whose files can no longer be read, or the values in columns that you added
        #[arg(long, requires = "rebuild")]
        force: bool,
    },
    /// Keep files that are not loaded yet out of the tables, until they change
    Skip {
        #[command(flatten)]
        target: TargetArgs,
        /// Only this file
        #[arg(long, value_name = "PATH", required_unless_present = "before")]
        file: Option<String>,
        /// Every file that changed before this time
        #[arg(long, value_name = "TIME", value_parser = parse_moment)]
        before: Option<Moment>,
    },
    /// Convert a table's stored values to the types that its rules declare, without their files
    Retype {
        #[command(flatten)]
        target: TargetArgs,
        /// The table
        #[arg(long)]
        table: String,
    },
    /// Rename a table or a source, with its rows and its history
    Rename {
        /// A pipeline file, or with --coordinator a pipeline's name
        #[arg(value_name = "FILE_OR_NAME")]
        pipeline: String,
        #[command(flatten)]
        remote: RemoteArgs,
        /// The table
        #[arg(long, required_unless_present = "source", conflicts_with = "source")]
        table: Option<String>,
        /// The source, or '' for a pipeline's single `source`
        #[arg(long, value_name = "NAME")]
        source: Option<String>,
        /// The new name
        #[arg(long, value_name = "NAME")]
        to: String,
    },
    /// Drop a pipeline's tables, and their part of the ledger
    Drop {
        #[command(flatten)]
        target: TargetArgs,
        /// Only this table
        #[arg(long)]
        table: Option<String>,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Keep syncing in one process, with triggers, the API and the console
    Run {
        /// Pipeline files
        files: Vec<PathBuf>,
        /// Where to keep the pipelines that are made in the console or applied. With no FILES, the default is
        /// ./blobsluice-data
        #[arg(long, env = "BLOBSLUICE_DATA_DIR", value_name = "DIR")]
        data_dir: Option<PathBuf>,
        #[command(flatten)]
        server: ServerArgs,
        #[command(flatten)]
        console: ConsoleArgs,
        #[command(flatten)]
        allow: AllowArgs,
    },
    /// A cluster's coordinator: keeps the pipelines, and assigns their containers to scanners
    Coordinator {
        #[command(flatten)]
        store: StoreArgs,
        #[command(flatten)]
        nats: NatsArgs,
        #[command(flatten)]
        server: ServerArgs,
        #[command(flatten)]
        console: ConsoleArgs,
    },
    /// A cluster's scanner: lists containers, and takes notifications
    Scanner(WorkerArgs),
    /// A cluster's decoder: reads files into typed batches
    Decoder {
        #[command(flatten)]
        worker: WorkerArgs,
        /// Send batches to this load balancer, rather than to the least busy loader
        #[arg(long, env = "BLOBSLUICE_LOADER", value_name = "URL")]
        loader: Option<String>,
    },
    /// A cluster's loader: commits batches to the Destination
    Loader {
        #[command(flatten)]
        worker: WorkerArgs,
        /// The Redis server that keeps the idempotency keys, as a redis:// or rediss:// URL
        #[arg(long, env = "BLOBSLUICE_REDIS", value_name = "URL", hide_env_values = true)]
        redis: SecretString,
    },
    /// Create or update a pipeline in a cluster
    Apply {
        /// The pipeline file
        file: PathBuf,
        /// Refuse if the pipeline's generation, which `list --json` shows, is no longer this
        #[arg(long, value_name = "NUMBER")]
        if_generation: Option<u64>,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// List a cluster's pipelines and nodes
    List(ClusterArgs),
    /// Stop scanning and loading a cluster's pipeline
    Pause(NamedPipelineArgs),
    /// Resume a paused pipeline
    Resume(NamedPipelineArgs),
    /// Remove a pipeline from a cluster. Its tables and its ledger stay
    Delete(NamedPipelineArgs),
    /// Print the pipeline for an azure-blob-connector seed
    Import {
        /// The seed's JSON file
        file: PathBuf,
    },
    /// Print the JSON Schema of the pipeline file
    Schema,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

/// Each of the two flags requires the other.
#[derive(Args)]
pub struct FromArgs {
    /// With no pipeline file: a folder, a container's https:// URL with its SAS, az://CONTAINER or s3://BUCKET
    #[arg(long, value_name = "DIR_OR_URL", requires = "to")]
    pub from: Option<SecretString>,
    /// postgres://USER:PASSWORD@HOST/DATABASE, the same with mysql://, sqlite:PATH, delta:FOLDER,
    /// delta:az://CONTAINER/PATH or delta:s3://BUCKET/PATH
    #[arg(long, value_name = "URL", requires = "from")]
    pub to: Option<SecretString>,
}

#[derive(Args)]
pub struct TargetArgs {
    /// A pipeline file, or with --coordinator a pipeline's name
    #[arg(value_name = "FILE_OR_NAME", required_unless_present = "from", conflicts_with_all = ["from", "to"])]
    pub pipeline: Option<String>,
    #[command(flatten)]
    pub from: FromArgs,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
pub struct RemoteArgs {
    /// Work through this coordinator, or `run`, rather than in this process
    #[arg(long, env = "BLOBSLUICE_COORDINATOR", value_name = "URL")]
    pub coordinator: Option<String>,
    #[command(flatten)]
    pub auth: AuthArgs,
}

#[derive(Args)]
pub struct NamedPipelineArgs {
    /// The pipeline's name
    pub name: String,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Args)]
pub struct ClusterArgs {
    /// The coordinator's URL, or several separated by commas
    #[arg(long, env = "BLOBSLUICE_COORDINATOR", value_name = "URL")]
    pub coordinator: String,
    #[command(flatten)]
    pub auth: AuthArgs,
}

#[derive(Args)]
pub struct AuthArgs {
    /// The cluster's token. Prefer the variable, since other users can see a command line
    #[arg(long, env = "BLOBSLUICE_TOKEN", hide_env_values = true)]
    pub token: Option<SecretString>,
    /// The authority that signed the nodes' certificates, in PEM. By default, the system's authorities are trusted
    #[arg(long, env = "BLOBSLUICE_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
}

#[derive(Args)]
pub struct ServerArgs {
    /// The address for HTTP, gRPC, health and metrics. Any but a loopback address needs a token
    #[arg(long, env = "BLOBSLUICE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7600", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// Serve TLS with this certificate chain, in PEM
    #[arg(long, env = "BLOBSLUICE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert, in PEM
    #[arg(long, env = "BLOBSLUICE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// The format of the log on standard error
    #[arg(long, env = "BLOBSLUICE_LOG_FORMAT", value_enum, default_value_t)]
    pub log_format: LogFormat,
    /// How long loads under way may take to finish after SIGTERM. Then they roll back
    #[arg(long, env = "BLOBSLUICE_DRAIN_TIMEOUT", value_name = "TIME", default_value = "25s", value_parser = parse_duration)]
    pub drain_timeout: Duration,
    #[command(flatten)]
    pub auth: AuthArgs,
}

#[derive(Args)]
pub struct StoreArgs {
    /// Where to keep the pipelines, for a single coordinator. With --store, the folder is imported once
    #[arg(long, env = "BLOBSLUICE_DATA_DIR", value_name = "DIR", required_unless_present = "store")]
    pub data_dir: Option<PathBuf>,
    /// Keep the pipelines in this postgres:// database, which several coordinators can share
    #[arg(
        long,
        env = "BLOBSLUICE_STORE",
        value_name = "URL",
        hide_env_values = true,
        requires = "store_key"
    )]
    pub store: Option<SecretString>,
    /// Encrypts the pipelines in --store. Make it with `openssl rand -base64 32`
    #[arg(long, env = "BLOBSLUICE_STORE_KEY", value_name = "KEY", hide_env_values = true)]
    pub store_key: Option<SecretString>,
    /// With --store, the URL at which nodes reach this very coordinator. The default is made from --listen, or from the
    /// host's name
    #[arg(long, env = "BLOBSLUICE_ADVERTISE", value_name = "URL")]
    pub advertise: Option<String>,
}

#[derive(Args, Default)]
pub struct ConsoleArgs {
    /// A second token, which can read everything and change nothing
    #[arg(long, env = "BLOBSLUICE_READ_ONLY_TOKEN", hide_env_values = true, requires = "token")]
    pub read_only_token: Option<SecretString>,
    /// A host name by which browsers reach this node. IP addresses and localhost are accepted without this
    #[arg(long, env = "BLOBSLUICE_HOST", value_name = "NAME", value_delimiter = ',')]
    pub host: Vec<String>,
}

/// What a pipeline that comes through the API may refer to on this node.
#[derive(Args)]
pub struct AllowArgs {
    /// Let applied pipelines use the environment variables that start with this prefix
    #[arg(
        long,
        env = "BLOBSLUICE_ALLOW_ENV",
        value_name = "PREFIX",
        value_delimiter = ',',
        default_value = "BLOBSLUICE_VAR_"
    )]
    pub allow_env: Vec<String>,
    /// Let applied pipelines read secrets, keys and certificates in this folder
    #[arg(long, env = "BLOBSLUICE_ALLOW_SECRETS", value_name = "DIR", value_delimiter = ',')]
    pub allow_secrets: Vec<PathBuf>,
    /// Let applied pipelines have local sources, SQLite databases and Delta tables in this folder
    #[arg(long, env = "BLOBSLUICE_ALLOW_FOLDER", value_name = "DIR", value_delimiter = ',')]
    pub allow_folder: Vec<PathBuf>,
    /// Let applied pipelines sign in with this node's own cloud identity
    #[arg(long, env = "BLOBSLUICE_ALLOW_IDENTITY")]
    pub allow_identity: bool,
    /// Let applied pipelines post alerts to this host. `*.example.com` stands for all below that domain
    #[arg(long, env = "BLOBSLUICE_ALLOW_NOTIFY", value_name = "HOST", value_delimiter = ',')]
    pub allow_notify: Vec<String>,
}

#[derive(Args)]
pub struct NatsArgs {
    /// The URL of a NATS server, or several separated by commas
    #[arg(long, env = "BLOBSLUICE_NATS", value_name = "URL", hide_env_values = true)]
    pub nats: SecretString,
    /// A NATS credentials file
    #[arg(long, env = "BLOBSLUICE_NATS_CREDS", value_name = "FILE")]
    pub nats_creds: Option<PathBuf>,
    /// Require TLS to NATS, with a certificate that this authority signed
    #[arg(long, env = "BLOBSLUICE_NATS_CA", value_name = "FILE")]
    pub nats_ca: Option<PathBuf>,
    /// How many copies of each stream NATS keeps
    #[arg(long, env = "BLOBSLUICE_NATS_REPLICAS", value_name = "COUNT", default_value_t = 1, value_parser = parse_replicas)]
    pub nats_replicas: u8,
}

#[derive(Args)]
pub struct WorkerArgs {
    /// The coordinator's URL, or several separated by commas
    #[arg(long, env = "BLOBSLUICE_COORDINATOR", value_name = "URL")]
    pub coordinator: String,
    /// The URL at which other nodes reach this one. The default is made from --listen, or from the host's name
    #[arg(long, env = "BLOBSLUICE_ADVERTISE", value_name = "URL")]
    pub advertise: Option<String>,
    #[command(flatten)]
    pub nats: NatsArgs,
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    pub allow: AllowArgs,
}

impl Command {
    pub fn log_style(&self) -> Style {
        match self {
            Self::Run { server, .. } | Self::Coordinator { server, .. } => Style::Server(server.log_format),
            Self::Scanner(worker) | Self::Decoder { worker, .. } | Self::Loader { worker, .. } => {
                Style::Server(worker.server.log_format)
            }
            _ => Style::Command,
        }
    }
}

// Each parser's error says what the flag takes, in place of a library's jargon.

fn parse_moment(text: &str) -> Result<Moment, &'static str> {
    text.to_owned().try_into()
}

fn parse_count(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| format!("expected a whole number, from 0 to {}", u32::MAX))
}

fn parse_replicas(text: &str) -> Result<u8, &'static str> {
    text.parse().ok().filter(|count| (1..=5).contains(count)).ok_or("expected a whole number, from 1 to 5")
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "expected a number with its unit, such as `30s` or `5m`")
}

fn parse_state(text: &str) -> Result<FileStatus, &'static str> {
    text.parse().map_err(|_| {
        "expected one of `failed`, `held`, `deferred`, `loading`, `queued`, `loaded`, `skipped`, `superseded`, \
         `deleted`"
    })
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or("expected an address of this machine and a port, such as `127.0.0.1:7600`")
}
