//! The `source` of a pipeline: where the files lie, and how to sign in.

use blobsluice_model::table::Layout;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Mistake, Template};

/// Where the files lie.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", expecting = "a map with a `type`")]
pub enum Source {
    /// A folder on this machine.
    Local(LocalSource),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LocalSource {
    /// The folder. A relative path starts at the pipeline file's folder.
    pub path: Template,
}

impl Source {
    /// The source that `--from` names. The folder is the part of the container, if any, that it points into.
    pub fn from_location(location: &str) -> Result<(Self, String), Mistake> {
        Ok((Self::Local(LocalSource { path: location.replace("${", "$${").as_str().into() }), String::new()))
    }

    /// The columns that this source adds to every table.
    pub(crate) fn layout(&self) -> Layout {
        Layout::default()
    }

    /// Keys in a mistake are relative to the source.
    pub(crate) fn validate(&self) -> Result<(), Mistake> {
        match self {
            Self::Local(local) if local.path.as_written().is_empty() => {
                Err(Mistake::new("path", "the path is empty", "use `.` for the pipeline file's folder"))
            }
            Self::Local(_) => Ok(()),
        }
    }
}
