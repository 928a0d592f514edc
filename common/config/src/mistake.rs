//! What is wrong with a pipeline file, and where.

use std::fmt;

use blobsluice_model::{Class, Fault};

/// What is wrong with a pipeline file. It never quotes the file's lines, since any of them can hold a secret.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Mistake {
    /// The key's path, such as `rules[0].delimiter`. Empty for the file as a whole.
    pub key: String,
    /// The line and the column, from 1.
    pub position: Option<(u64, u64)>,
    pub cause: String,
    pub remedy: Option<String>,
}

impl Mistake {
    pub fn new(key: impl Into<String>, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { key: key.into(), position: None, cause: cause.into(), remedy: Some(remedy.into()) }
    }

    /// The same mistake, for a key that lies under `parent`.
    pub fn under(self, parent: &str) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        Self { key: format!("{parent}{dot}{}", self.key), ..self }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((line, _)) = self.position {
            write!(out, "line {line}: ")?;
        }
        if !self.key.is_empty() {
            write!(out, "{}: ", self.key)?;
        }
        out.write_str(&self.cause)?;
        self.remedy.iter().try_for_each(|remedy| write!(out, "; {remedy}"))
    }
}

impl std::error::Error for Mistake {}

/// For a mistake that shows only once the references are resolved.
impl From<Mistake> for Fault {
    fn from(Mistake { key, cause, remedy, .. }: Mistake) -> Self {
        Self { remedy, ..Self::new(Class::NeedsPerson, format!("{key}: {cause}")).at_key(key) }
    }
}
