//! The pipeline file as it is written, before any check.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::destination::Destination;
use crate::limits::Limits;
use crate::notify::Notify;
use crate::policies::{DeletedFiles, UpdatedFiles};
use crate::rule::Rule;
use crate::source::Source;
use crate::template::Secret;
use crate::trigger::Trigger;

/// A blobsluice pipeline: the files of a source, and the tables that are kept in step with them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a pipeline, with the keys `name`, `source` and `rules`")]
#[schemars(rename = "Pipeline")]
pub struct PipelineFile {
    /// Letters, digits, `_` and `-`. The ledger knows the pipeline by this name.
    pub name: String,
    /// Where the files lie.
    pub source: Option<Source>,
    /// Several sources by name, in place of `source`. The name comes first in `__file`.
    pub sources: Option<BTreeMap<String, Source>>,
    #[serde(default)]
    pub destination: Destination,
    /// The time between scans, for `run` and clusters.
    #[serde(default = "default_interval", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub interval: Duration,
    #[serde(default)]
    pub updated_files: UpdatedFiles,
    #[serde(default)]
    pub deleted_files: DeletedFiles,
    /// Tables to leave out, as `schema.table`. Their files are not read.
    #[serde(default)]
    pub exclude_tables: Vec<String>,
    #[serde(default)]
    pub compression: Compression,
    #[serde(default)]
    pub limits: Limits,
    /// The secret under which `mask: hash` hashes values.
    pub mask_key: Option<Secret>,
    /// How the pipeline hears of a file before its next scan.
    #[serde(default)]
    pub triggers: Vec<Trigger>,
    /// Webhooks that hear of failures, late files and more.
    #[serde(default)]
    pub notify: Vec<Notify>,
    /// The first rule that matches a file takes it.
    pub rules: Vec<Rule>,
}

fn default_interval() -> Duration {
    Duration::from_secs(300)
}

/// Whether compressed files and archives are opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Compression {
    /// Known by name, or else by content.
    #[default]
    Auto,
    /// Every file is read as it is.
    None,
}

/// The JSON Schema of the pipeline file, for editors.
pub fn json_schema() -> serde_json::Value {
    schemars::schema_for!(PipelineFile).to_value()
}
