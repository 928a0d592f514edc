//! Runs the scanner, decoder and loader roles in a process that keeps running, for the pipelines that a coordinator
//! assigns to it.

mod agent;
mod backlog;
mod config;
mod coordinator_link;
mod pipeline;
mod recent_faults;
mod remote_executor;
mod services;
mod worker_pool;

pub use self::agent::Agent;
pub use self::config::{AgentConfig, LoaderLocation, TrustedFile};
pub use self::coordinator_link::CoordinatorLink;
pub use self::remote_executor::RemoteExecutor;
