//! Pipelines, membership and sharding, the HTTP API, the console, and the commands that inspect or mend a
//! pipeline. None of it is on the path of the data: while a coordinator is down, nodes keep their last assignment.

mod activity;
pub mod api;
mod cluster;
mod console;
mod folder;
pub mod operate;
mod rendezvous;

pub use self::cluster::{Coordinator, Health, NodeView, PipelineView, Refusal, no_node};
pub use self::folder::DataFolder;
