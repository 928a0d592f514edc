//! Names the keys of the pipeline file, so that a message can say which one to change.

use std::fmt;

use blobsluice_config::{Resolver, Template};
use blobsluice_model::{Fault, Result};

const DESTINATION: &str = "destination.storage";

/// The dotted path of a map in the pipeline file, such as `sources.eu.auth`.
#[derive(Clone, Debug)]
pub struct ConfigPath(String);

impl ConfigPath {
    /// A pipeline with a single `source` gives that source an empty name.
    pub fn of_source(name: &str) -> Self {
        Self(if name.is_empty() { "source".to_owned() } else { format!("sources.{name}") })
    }

    /// A Delta Destination's `storage` has the keys of a source.
    pub fn of_destination() -> Self {
        Self(DESTINATION.to_owned())
    }

    pub fn is_destination(&self) -> bool {
        self.0 == DESTINATION
    }

    /// The path of a map inside this one.
    pub fn child(&self, name: &str) -> Self {
        Self(self.key(name))
    }

    /// The full name of a key in this map.
    pub fn key(&self, name: &str) -> String {
        match name {
            "container" | "bucket" if self.is_destination() => "destination.url".to_owned(),
            _ => format!("{}.{name}", self.0),
        }
    }
}

impl fmt::Display for ConfigPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Resolves a name that goes into a host name or a URL's path without being encoded, such as a bucket's.
pub fn resolve_name(resolver: &Resolver, template: &Template, config_key: &str) -> Result<String> {
    let name = resolver.text(template, config_key)?;
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '$')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.$".contains(c));
    if !is_valid {
        return Err(Fault::needs_person(
            format!("`{config_key}` is not a valid name"),
            "use letters, digits and `-`, with no path or URL",
        )
        .at_key(config_key));
    }
    Ok(name)
}
