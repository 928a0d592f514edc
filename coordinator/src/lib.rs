//! Pipelines, membership and sharding, the HTTP API and the console. No rows pass through the coordinator: while it
//! is down, nodes keep their last assignment.

#[macro_use]
mod deprecated;

mod activity;
pub mod api;
mod censuses;
mod cluster;
mod console;
mod coordinator;
mod edit;
mod folder;
mod refusal;
mod rendezvous;
mod roles;
mod sealing;
mod secrets;
mod shared;

pub use blobsluice_operations::{Health, PipelineView};

pub use self::cluster::NodeView;
pub use self::coordinator::Coordinator;
pub use self::edit::Basis;
pub use self::folder::DataFolder;
pub use self::refusal::Refusal;
pub use self::roles::no_node;
pub use self::sealing::Key;
pub use self::shared::{SharedState, SharedStore};

former_names!(root);
