//! The coordinator's data folder: a file for each pipeline, encrypted because its text may hold secrets.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use blobsluice_model::digest::digest;
use blobsluice_model::{Fault, Result};
use blobsluice_proto::PipelineSpec;

use crate::sealing::{Key, Unsealable, newer_format};

const SIGNED_OUT: &str = "signed-out.json";

pub struct DataFolder {
    pipelines: PathBuf,
    key: Key,
    identity: String,
    /// Keeps a second coordinator out.
    _lock: File,
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Fault {
    Fault::needs_person(
        format!("cannot use {}: {cause}", path.display()),
        "set `--data-dir` to a folder that this user can read and write",
    )
}

fn damaged(path: &Path) -> Fault {
    unusable(path, "it is damaged")
        .with_remedy("restore it from a backup, or remove it and apply the pipeline again")
}

/// Writes the file whole or not at all, readable only by this user.
fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(content)?;
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    File::open(folder)?.sync_all()
}

impl DataFolder {
    pub fn open(path: &Path) -> Result<Self> {
        let (pipelines, key_file) = (path.join("pipelines"), path.join("key"));
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&pipelines)
            .map_err(|error| unusable(path, error))?;
        let lock = File::create(path.join("lock")).map_err(|error| unusable(path, error))?;
        lock.try_lock().map_err(|_| {
            unusable(path, "another coordinator is using it")
                .with_remedy("stop that one, or give this one another `--data-dir`")
        })?;
        if !key_file.exists() {
            write_atomically(&key_file, Key::generate()?.as_bytes())
                .map_err(|error| unusable(&key_file, error))?;
        }
        let key = fs::read(&key_file).map_err(|error| unusable(&key_file, error))?;
        let identity = digest([b"data folder", key.trim_ascii()]);
        let Some(key) = Key::parse(&key) else {
            return Err(unusable(&key_file, "it is not 32 bytes in base64").with_remedy(
                "restore it from a backup, or remove it and the `pipelines` folder, and apply the pipelines again",
            ));
        };
        Ok(Self { pipelines, key, identity, _lock: lock })
    }

    /// Tells it from other folders, wherever it is moved.
    pub(crate) fn identity(&self) -> &str {
        &self.identity
    }

    /// By their ids, the second at which each would have ended.
    pub(crate) fn ended_sessions(&self) -> Result<BTreeMap<String, i64>> {
        let path = self.pipelines.with_file_name(SIGNED_OUT);
        match fs::read(&path) {
            Ok(json) => serde_json::from_slice(&json)
                .map_err(|_| unusable(&path, "it is damaged").with_remedy("remove it, and change the token")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
            Err(error) => Err(unusable(&path, error)),
        }
    }

    pub(crate) fn put_ended_sessions(&self, sessions: &BTreeMap<String, i64>) -> Result<()> {
        let path = self.pipelines.with_file_name(SIGNED_OUT);
        write_atomically(&path, &serde_json::to_vec(sessions).map_err(Fault::bug)?)
            .map_err(|error| unusable(&path, error))
    }

    /// Where `run` keeps the SQLite databases of the pipelines that were applied to it.
    pub fn for_databases(&self) -> Result<PathBuf> {
        let path = self.pipelines.with_file_name("databases");
        fs::create_dir_all(&path).and_then(|()| path.canonicalize()).map_err(|error| unusable(&path, error))
    }

    pub fn read(&self) -> Result<Vec<PipelineSpec>> {
        let paths = fs::read_dir(&self.pipelines)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
        let mut paths = paths.map_err(|error| unusable(&self.pipelines, error))?;
        paths.retain(|path| path.extension().is_some_and(|it| it == "json"));
        paths.iter().map(|path| self.read_one(path)).collect()
    }

    fn read_one(&self, path: &Path) -> Result<PipelineSpec> {
        let stored = fs::read(path).map_err(|error| unusable(path, error))?;
        self.key.unseal(&stored).map_err(|why| match why {
            Unsealable::Damaged => damaged(path),
            Unsealable::Newer(format) => newer_format(path.display(), format),
            Unsealable::WrongKey => unusable(path, "the folder's `key` does not decrypt it").with_remedy(
                "restore the `key` that it was written with, or remove this file and apply the pipeline again",
            ),
        })
    }

    pub fn put(&self, spec: &PipelineSpec) -> Result<()> {
        let path = self.path(&spec.name);
        write_atomically(&path, self.key.seal(spec)?.as_bytes()).map_err(|error| unusable(&path, error))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        fs::remove_file(self.path(name))
            .and_then(|()| File::open(&self.pipelines)?.sync_all())
            .map_err(|error| unusable(&self.path(name), error))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.pipelines.join(format!("{name}.json"))
    }
}
