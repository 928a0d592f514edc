//! Reads the files that a command is given.

use std::path::Path;

use blobsluice_config::{Mistake, Pipeline, Resolver, with_variables};

use super::outcome::Failure;
use crate::wiring::Components;

pub struct PipelineFile {
    /// With the variables in its names resolved.
    pub text: String,
    pub pipeline: Pipeline,
    /// Allows any reference, and starts relative paths at the file's folder.
    pub resolver: Resolver,
}

impl PipelineFile {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let (pipeline, text) = with_variables(&read_text(path)?, |name| std::env::var(name).ok())
            .map_err(|mistake| Failure::in_file(path, mistake))?;
        Ok(Self { text, pipeline, resolver: Resolver::trusting(path.parent().unwrap_or(path)) })
    }

    pub fn into_components(self) -> Components {
        Components::in_process(self.pipeline, &self.resolver)
    }
}

pub fn read_text(path: &Path) -> Result<String, Failure> {
    std::fs::read_to_string(path).map_err(|error| {
        let cause = format!("cannot read the file: {error}");
        Failure::in_file(path, Mistake::new("", cause, "check its path, and that it is UTF-8"))
    })
}
