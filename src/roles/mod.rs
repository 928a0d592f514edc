//! Runs the scanner, decoder and loader roles in a process that keeps running, for the pipelines that a coordinator
//! assigns to it.

mod agent;
mod announcing;
mod backlog;
mod config;
mod coordinator_link;
mod coordinators;
mod counted_queue;
mod crash_log;
mod logged_queue;
mod outages;
mod outcomes;
mod pipeline;
mod postgres_store;
mod probes;
mod recall;
mod recent_faults;
mod remote_executor;
mod services;
mod worker_pool;

pub use self::agent::Agent;
pub use self::config::{AgentConfig, LoaderLocation, QueueLocation, TrustedFile};
pub use self::coordinator_link::CoordinatorLink;
pub use self::coordinators::Coordinators;
pub use self::crash_log::CrashLog;
pub use self::postgres_store::PostgresStore;
pub use self::remote_executor::RemoteExecutor;
