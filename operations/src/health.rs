//! The health of a running pipeline. A coordinator works it out, and adds it to the report of `status`.

use std::collections::BTreeSet;

use blobsluice_model::Fault;
use blobsluice_model::alert::Late;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PipelineView {
    pub name: String,
    /// Rises each time that a change to the pipeline is applied.
    pub generation: u64,
    pub health: Health,
    /// The number of file events that are not finished.
    pub backlog: u64,
    pub scanned_at: Option<DateTime<Utc>>,
    /// Whether a scan is under way, and so may add to the backlog.
    #[serde(default)]
    pub is_scanning: bool,
    /// When a coordinator or `run` last saw rows committed.
    pub loaded_at: Option<DateTime<Utc>>,
    /// Null unless there is a backlog.
    pub progress: Option<Progress>,
    pub faults: Vec<Fault>,
    /// The rules and partners that do not keep to their `expect`.
    #[serde(default)]
    pub late: Vec<Late>,
    /// The first warnings of the latest scans, such as that a deleted file's rows have escaped a mask.
    #[serde(default)]
    pub warnings: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    Ok,
    /// No scan has ended yet.
    Starting,
    Paused,
    /// A storage account is throttling the pipeline.
    Deferred,
    Retrying,
    NeedsPerson,
}

/// What has been finished since the backlog was last empty, and what is left of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub files_done: u64,
    pub events_done: u64,
    #[serde(default)]
    pub bytes_done: u64,
    /// A scanner that has restarted does not know what it had queued, so these two may be too low.
    #[serde(default)]
    pub files_left: u64,
    #[serde(default)]
    pub bytes_left: u64,
    /// At the pace so far. Null until there is one.
    #[serde(default)]
    pub seconds_left: Option<u64>,
}
