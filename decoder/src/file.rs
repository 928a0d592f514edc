//! A stored file, with all that is needed to read it.

use blobsluice_config::Pipeline;
use blobsluice_model::file::{ObjectName, Shard};

use crate::input::Input;

/// One version of an object that the pipeline takes: a plain file or an archive.
#[derive(Clone, Copy)]
pub struct File<'a> {
    pub pipeline: &'a Pipeline,
    pub shard: &'a Shard,
    pub object: &'a ObjectName,
    pub input: &'a Input,
    pub content_type: Option<&'a str>,
}
