//! The `source` of a pipeline: where the files lie, and how to sign in.

mod shared;

use blobsluice_model::table::Layout;
use schemars::JsonSchema;
use serde::Deserialize;
use shared::source_keys;
pub use shared::{Filter, Moment, Transfer};

use crate::{Mistake, Template};

/// Where the files lie.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", expecting = "a map with a `type`")]
pub enum Source {
    /// A folder on this machine.
    Local(LocalSource),
}

source_keys! {
    pub struct LocalSource {
        /// The folder. A relative path starts at the pipeline file's folder.
        pub path: Template,
    }
}

impl Source {
    /// The source that `--from` names. The folder is the part of the container, if any, that it points into.
    pub fn from_location(location: &str) -> Result<(Self, String), Mistake> {
        Ok((Self::Local(LocalSource::with(location.replace("${", "$${").as_str().into())), String::new()))
    }

    /// Whether `__file` starts with a container's name.
    pub(crate) fn spans_containers(&self) -> bool {
        false
    }

    pub fn filter(&self) -> Filter<'_> {
        match self {
            Self::Local(local) => local.filter(),
        }
    }

    pub fn transfer(&self) -> Transfer {
        match self {
            Self::Local(local) => local.transfer(),
        }
    }

    /// The columns that this source adds to every table.
    pub(crate) fn layout(&self) -> Layout {
        Layout::default()
    }

    /// Keys in a mistake are relative to the source.
    pub(crate) fn validate(&self) -> Result<(), Mistake> {
        self.transfer().validate()?;
        match self {
            Self::Local(local) if local.path.as_written().is_empty() => {
                Err(Mistake::new("path", "the path is empty", "use `.` for the pipeline file's folder"))
            }
            Self::Local(_) => Ok(()),
        }
    }
}
