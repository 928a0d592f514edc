//! Values with `${NAME}` and `${file:PATH}` references, and the node's rules for resolving them.

use std::borrow::Cow;
use std::fmt;
use std::path::{Component, Path, PathBuf};

use blobsluice_model::{Fault, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::{Deserialize, Serialize};

use crate::secret_files::SecretFiles;

/// Text that may hold references, and that is safe to show as written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "")]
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

/// Keeps `${` in a value from being read as a reference.
pub fn escape_references(text: &str) -> String {
    text.replace("${", "$${")
}

/// A key, password or token, or a reference to one. It can be neither printed nor serialised.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub struct Secret(SecretString);

impl JsonSchema for Secret {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let description = "The secret, or `${NAME}` or `${file:PATH}` for a node to look up.";
        json_schema!({"type": "string", "format": "password", "description": description})
    }
}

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
    /// The secret as written, for checks of its form. Their messages must not quote it.
    pub(crate) fn expose_as_written(&self) -> &str {
        self.0.expose_secret()
    }
}

/// Resolves references and relative paths on this node.
#[derive(Clone, Debug)]
pub struct Resolver {
    base: PathBuf,
    /// What references may read. `None` allows everything.
    allowed: Option<Allowed>,
    files_read: Option<SecretFiles>,
    is_in_cluster: bool,
}

/// What a pipeline that came over the network may refer to. Otherwise whoever can apply one could have a node
/// send its own files and variables to a server of their choice.
#[derive(Clone, Debug, Default)]
pub struct Allowed {
    pub variable_prefixes: Vec<String>,
    pub secret_folders: Vec<PathBuf>,
    pub data_folders: Vec<PathBuf>,
    pub identity: bool,
    /// The hosts that `notify` may post to. `*.example.com` stands for all below that domain.
    pub notify_hosts: Vec<String>,
}

fn forbidden(what: &str, key: &str, flag: &str) -> Fault {
    Fault::needs_person(
        format!("`{key}` refers to {what}, which this node does not allow"),
        format!("change it, or start the node with `{flag}`"),
    )
    .at_key(key)
}

impl Resolver {
    /// For a pipeline file of the user's own, in the folder `base`: it may refer to anything that they can read.
    pub fn trusting(base: impl Into<PathBuf>) -> Self {
        Self { base: base.into(), allowed: None, files_read: None, is_in_cluster: false }
    }

    /// Relative paths start at the first folder allowed.
    pub fn guarded(allowed: Allowed) -> Self {
        Self { base: PathBuf::new(), allowed: Some(allowed), files_read: None, is_in_cluster: false }
    }

    /// For a node of a cluster, whose files the other nodes may not see.
    pub fn in_cluster(self) -> Self {
        Self { is_in_cluster: true, ..self }
    }

    pub fn is_in_cluster(&self) -> bool {
        self.is_in_cluster
    }

    /// With the same limits, but relative paths start where those of `other` do.
    pub fn based_like(&self, other: &Self) -> Self {
        let base = std::path::absolute(other.base.join(".")).unwrap_or_default();
        Self { base, ..self.clone() }
    }

    /// A resolver like this one, which adds each file of credentials that it is asked for to `files`.
    pub fn recording(&self, files: &SecretFiles) -> Self {
        Self { files_read: Some(files.clone()), ..self.clone() }
    }

    /// Replaces the references. `key` is the key's path in the pipeline file, for messages.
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

    /// A certificate or a private key, given as its PEM text or as the path of its file.
    pub fn secret_content(&self, secret: &Secret, key: &str) -> Result<SecretSlice<u8>> {
        let text = self.secret(secret, key)?;
        if text.expose_secret().contains("-----BEGIN") {
            return Ok(text.expose_secret().as_bytes().to_vec().into());
        }
        let content = std::fs::read(self.secret_file(Path::new(text.expose_secret()), key)?);
        let fault = |error| {
            Fault::needs_person(format!("cannot read the file that `{key}` names: {error}"), "fix its path")
                .at_key(key)
        };
        content.map(Into::into).map_err(fault)
    }

    /// A file of credentials.
    pub fn secret_file(&self, path: &Path, key: &str) -> Result<PathBuf> {
        let first_folder = self.allowed.as_ref().and_then(|allowed| allowed.secret_folders.first());
        self.record(&first_folder.cloned().unwrap_or_default().join(&self.base).join(path));
        self.within(path, |allowed| &allowed.secret_folders)
            .ok_or_else(|| forbidden("a file", key, "--allow-secrets DIR"))
    }

    /// A local folder of files to load, an SQLite database, or a folder of Delta tables.
    pub fn data_path(&self, path: &Path, key: &str) -> Result<PathBuf> {
        self.within(path, |allowed| &allowed.data_folders)
            .ok_or_else(|| forbidden("a local path", key, "--allow-folder DIR"))
    }

    /// Allows signing in with the node's own identity: a managed identity, the Azure CLI, AWS's environment.
    pub fn ambient_identity(&self, key: &str) -> Result<()> {
        let is_allowed = self.allowed.as_ref().is_none_or(|allowed| allowed.identity);
        is_allowed.then_some(()).ok_or_else(|| forbidden("the node's own identity", key, "--allow-identity"))
    }

    /// Allows posting alerts to this host, which is in lower case.
    pub fn notify_host(&self, host: &str, key: &str) -> Result<()> {
        let matches = |allowed: &String| match allowed.to_lowercase().strip_prefix("*.") {
            Some(domain) => host.ends_with(&format!(".{domain}")),
            None => host.eq_ignore_ascii_case(allowed),
        };
        let is_allowed = self.allowed.as_ref().is_none_or(|allowed| allowed.notify_hosts.iter().any(matches));
        is_allowed.then_some(()).ok_or_else(|| forbidden("a host", key, "--allow-notify HOST"))
    }

    /// A file of the node's own identity, whose path comes from the node's environment and not from a pipeline.
    pub fn identity_file(&self, path: PathBuf, key: &str) -> Result<PathBuf> {
        self.ambient_identity(key)?;
        self.record(&path);
        Ok(path)
    }

    fn record(&self, path: &Path) {
        if let Some(files) = &self.files_read {
            files.add(path);
        }
    }

    /// Links are followed as far as the path exists.
    fn within(&self, path: &Path, folders: impl Fn(&Allowed) -> &Vec<PathBuf>) -> Option<PathBuf> {
        let Some(folders) = self.allowed.as_ref().map(folders) else { return Some(self.base.join(path)) };
        let path = folders.first()?.join(&self.base).join(path);
        let (real, rest) = path
            .ancestors()
            .find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)))?;
        let goes_down = rest.components().all(|part| matches!(part, Component::Normal(_)));
        let is_inside = folders
            .iter()
            .filter_map(|folder| folder.canonicalize().ok())
            .any(|folder| real.starts_with(folder));
        (goes_down && is_inside).then(|| real.components().chain(rest.components()).collect())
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
                        format!("fix the path in `{key}`"),
                    )
                })?;
            return Ok(content.trim_end_matches(['\r', '\n']).to_owned());
        }
        if reference.is_empty() || !reference.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(malformed(key));
        }
        if let Some(Allowed { variable_prefixes, .. }) = &self.allowed
            && !variable_prefixes.iter().any(|prefix| reference.starts_with(prefix))
        {
            // The flag replaces its default, which other pipelines may need.
            let prefixes: String = variable_prefixes.iter().map(|prefix| format!("{prefix},")).collect();
            let flag = format!("--allow-env {prefixes}{reference}");
            return Err(forbidden(&format!("the variable {reference}"), key, &flag));
        }
        std::env::var(reference).map_err(|_| {
            Fault::needs_person(
                format!("the variable {reference} is not set"),
                format!("set it, or change `{key}`"),
            )
            .at_key(key)
        })
    }
}

fn malformed(key: &str) -> Fault {
    Fault::needs_person(
        format!("`{key}` has a `${{` that starts no reference"),
        "write `${NAME}` or `${file:PATH}`, or `$${` for the characters themselves",
    )
    .at_key(key)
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
    fn a_guarded_node_refers_only_to_what_it_allows() {
        let home = tempfile::tempdir().unwrap();
        let inside = home.path().join("inside");
        std::fs::create_dir(&inside).unwrap();
        std::os::unix::fs::symlink(home.path(), inside.join("link")).unwrap();
        let allowed = Allowed {
            variable_prefixes: vec!["CARGO_PKG_".into()],
            data_folders: vec![inside],
            ..Allowed::default()
        };
        let resolver = Resolver::guarded(allowed);
        assert!(
            resolver.data_path(Path::new("new/a.db"), "key").is_ok()
                && resolver.text(&"${CARGO_PKG_NAME}".into(), "key").is_ok()
        );
        for path in ["..", "new/../../x", "link/x", "/"] {
            assert!(resolver.data_path(Path::new(path), "key").is_err(), "{path}");
        }
        for (text, flag) in [("${PATH}", "--allow-env"), ("${file:a}", "--allow-secrets")] {
            assert!(resolver.text(&text.into(), "key").unwrap_err().to_string().contains(flag));
        }
        assert!(resolver.ambient_identity("key").is_err());
    }

    #[test]
    fn a_secret_that_is_rotated_by_moving_a_link_has_changed() {
        let home = tempfile::tempdir().unwrap();
        let link_to = |name| {
            std::fs::write(home.path().join(name), name).unwrap();
            std::os::unix::fs::symlink(name, home.path().join("next")).unwrap();
            std::fs::rename(home.path().join("next"), home.path().join("key")).unwrap();
        };
        link_to("old");
        let allowed = Allowed { secret_folders: vec![home.path().into()], ..Allowed::default() };
        let files = SecretFiles::default();
        Resolver::guarded(allowed).recording(&files).secret(&secret("${file:key}"), "key").unwrap();
        assert!(!files.have_changed());
        link_to("new");
        assert!(files.have_changed());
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
