//! Values with `${NAME}` and `${file:PATH}` references, and the node's rules for resolving them.

use std::fmt;
use std::path::{Path, PathBuf};

use blobsluice_model::{Fault, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

/// Text that may hold references, and that is safe to show as written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Template(String);

impl Template {
    pub fn as_written(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Template {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

/// A key, password or token, or a reference to one. It can be neither printed nor serialised.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(with = "String", inline)]
pub struct Secret(SecretString);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("<secret>")
    }
}

impl Secret {
    /// For checks of its form, whose messages must not quote it.
    pub(crate) fn expose_as_written(&self) -> &str {
        self.0.expose_secret()
    }
}

/// Resolves references and relative paths on this node.
#[derive(Clone, Debug)]
pub struct Resolver {
    base: PathBuf,
}

impl Resolver {
    /// For a pipeline file of the user's own, in the folder `base`: it may refer to anything that they can read.
    pub fn trusting(base: impl Into<PathBuf>) -> Self {
        Self { base: base.into() }
    }

    /// `key` is the key's place in the pipeline file, for messages.
    pub fn text(&self, template: &Template, key: &str) -> Result<String> {
        self.expand(&template.0, key, str::to_owned)
    }

    pub fn secret(&self, secret: &Secret, key: &str) -> Result<SecretString> {
        self.expand(secret.0.expose_secret(), key, str::to_owned).map(Into::into)
    }

    /// A URL. References after its scheme are percent-encoded; one at its start stands for a URL itself.
    pub fn secret_url(&self, secret: &Secret, key: &str) -> Result<SecretString> {
        let written = secret.0.expose_secret();
        if written.starts_with("${") || !written.contains("://") {
            return self.secret(secret, key);
        }
        const UNRESERVED: &percent_encoding::AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        self.expand(written, key, |value| utf8_percent_encode(value, UNRESERVED).to_string()).map(Into::into)
    }

    /// A file of credentials, such as a certificate or a private key.
    pub fn secret_file(&self, path: &Path, _key: &str) -> Result<PathBuf> {
        Ok(self.base.join(path))
    }

    /// A local folder of files to load, or an SQLite database.
    pub fn data_path(&self, path: &Path, _key: &str) -> Result<PathBuf> {
        Ok(self.base.join(path))
    }

    /// Allows signing in with the node's own identity: a managed identity, the Azure CLI, AWS's environment.
    pub fn ambient_identity(&self, _key: &str) -> Result<()> {
        Ok(())
    }

    fn expand(&self, written: &str, key: &str, encode: impl Fn(&str) -> String) -> Result<String> {
        let mut expanded = String::new();
        let mut rest = written;
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (reference, after) = after.split_once('}').ok_or_else(|| malformed(key))?;
            expanded.extend([before, &encode(&self.look_up(reference, key)?)]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn look_up(&self, reference: &str, key: &str) -> Result<String> {
        if let Some(path) = reference.strip_prefix("file:") {
            let content =
                std::fs::read_to_string(self.secret_file(Path::new(path), key)?).map_err(|error| {
                    Fault::needs_person(
                        format!("cannot read {path}: {error}"),
                        format!("mend the path in `{key}`"),
                    )
                })?;
            return Ok(content.trim_end_matches(['\r', '\n']).to_owned());
        }
        if reference.is_empty() || !reference.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(malformed(key));
        }
        std::env::var(reference).map_err(|_| {
            Fault::needs_person(
                format!("the variable {reference} is not set"),
                format!("set it, or change `{key}`"),
            )
        })
    }
}

fn malformed(key: &str) -> Fault {
    Fault::needs_person(
        format!("`{key}` has a `${{` that starts no reference"),
        "write `${NAME}` or `${file:PATH}`, or `$${` for the characters themselves",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(text: &str) -> Secret {
        text.to_owned().into()
    }

    #[test]
    fn references_are_encoded_inside_a_url_only() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("pw"), "p@ss/word\n").unwrap();
        let resolver = Resolver::trusting(home.path());
        let url = |text| resolver.secret_url(&secret(text), "url").unwrap().expose_secret().to_owned();
        assert_eq!(url("postgres://u:${file:pw}@db/x"), "postgres://u:p%40ss%2Fword@db/x");
        assert_eq!(url("${file:pw}"), "p@ss/word");
        assert_eq!(resolver.text(&"a$${b}${file:pw}".into(), "key").unwrap(), "a${b}p@ss/word");
    }

    #[test]
    fn messages_name_the_key_and_never_the_secret() {
        for written in ["hunter2${", "hunter2${NO_SUCH_VARIABLE}", "${hunter2!}"] {
            let message =
                Resolver::trusting(".").secret(&secret(written), "auth.key").unwrap_err().to_string();
            assert!(message.contains("auth.key") && !message.contains("hunter2"), "{message}");
        }
        assert_eq!(format!("{:?}", secret("hunter2")), "<secret>");
    }
}
