//! Pipelines, membership and sharding, the HTTP API, and the commands that inspect or mend a pipeline. None of it
//! is on the path of the data: while a coordinator is down, nodes carry on with their last assignment.

pub mod api;
mod cluster;
mod folder;
pub mod operate;
mod rendezvous;

pub use self::cluster::{Coordinator, Health, NodeView, PipelineView, Refusal};
pub use self::folder::DataFolder;
