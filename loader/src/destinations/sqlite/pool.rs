//! Opens connections to one SQLite file, and uses them again.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use blobsluice_config::Resolver;
use blobsluice_model::Fault;
use blobsluice_storage::lake::require_writable_folder;
use rusqlite::OpenFlags;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;

use super::connection::{IdleConnections, SqliteConnection};
use super::dialect::SqliteDialect;
use super::errors::classify;
use crate::destinations::url::URL_KEY;
use crate::error::Result;
use crate::sql::{Connection, Connector, Dialect};
use crate::transactional::Access;

/// How long a statement waits for another process to unlock the file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);

/// Without `legacy_alter_table`, making a table anew would fail if a view reads it. With `foreign_keys`, it would
/// cascade to other tables.
const BEGIN: &str = "pragma journal_mode = wal; pragma cache_size = -32768; pragma legacy_alter_table = on; \
                     pragma foreign_keys = off; begin immediate";

pub struct Sqlite {
    path: PathBuf,
    /// The key that messages tell the user to check.
    key: &'static str,
    /// Whether the file's folders are ours to make. Otherwise a missing one is a mistake in the path.
    makes_folders: bool,
    idle_readers: IdleConnections,
    /// The writer's connection keeps a large cache, so it is never lent to readers, who would each fill one.
    idle_writer: IdleConnections,
    /// Has one permit, so that this process's writers wait in a queue and not by polling the file's lock.
    writer: Arc<Semaphore>,
}

impl Sqlite {
    /// `url` is `sqlite:PATH` or `sqlite://PATH`.
    pub fn new(url: &str, key: &'static str, resolver: &Resolver) -> Result<Self> {
        let path = url.strip_prefix("sqlite://").or_else(|| url.strip_prefix("sqlite:")).unwrap_or(url);
        Ok(Self::at(resolver.data_path(Path::new(path), key)?, key))
    }

    /// A database within the Destination's folder. Its folders are made on the first write.
    #[allow(dead_code)]
    pub fn in_own_folder(path: PathBuf) -> Self {
        Self { makes_folders: true, ..Self::at(path, URL_KEY) }
    }

    fn at(path: PathBuf, key: &'static str) -> Self {
        Self {
            path,
            key,
            makes_folders: false,
            idle_readers: IdleConnections::default(),
            idle_writer: IdleConnections::default(),
            writer: Arc::new(Semaphore::new(1)),
        }
    }

    fn open(
        &self,
        access: Access,
        write_permit: Option<OwnedSemaphorePermit>,
    ) -> rusqlite::Result<SqliteConnection> {
        let exists = self.path.exists();
        if !exists {
            // Any idle connections are to a file that has been deleted.
            for idle in [&self.idle_readers, &self.idle_writer] {
                idle.lock().unwrap_or_else(PoisonError::into_inner).clear();
            }
        }
        // Reading must not make the file, so an empty database stands in. A missing folder is still an error.
        if !exists && !access.commits() && (self.makes_folders || self.folder_exists()) {
            return Ok(SqliteConnection::new(rusqlite::Connection::open_in_memory()?, None, None, self.key));
        }
        let idle = if access.commits() { &self.idle_writer } else { &self.idle_readers };
        let used = idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let connection = match used {
            Some(connection) => connection,
            None => rusqlite::Connection::open_with_flags(
                &self.path,
                OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI,
            )?,
        };
        connection.busy_timeout(BUSY_TIMEOUT)?;
        match access {
            Access::Read => {}
            // Temporary tables are in a file of their own, so writing to them locks nothing in the database.
            Access::Scratch => connection.execute_batch("begin deferred")?,
            Access::Write | Access::LongWrite => connection.execute_batch(BEGIN)?,
        }
        Ok(SqliteConnection::new(connection, Some(idle.clone()), write_permit, self.key))
    }

    fn make_folders(&self) -> Result<(), Fault> {
        let Some(folder) = self.path.parent().filter(|_| !self.folder_exists()) else { return Ok(()) };
        std::fs::create_dir_all(folder).map_err(|error| {
            Fault::needs_person(
                format!("cannot make the folder {}: {error}", folder.display()),
                format!("set `{}` to a folder that this user can write", self.key),
            )
        })
    }

    fn folder_exists(&self) -> bool {
        self.path.parent().is_none_or(|folder| folder == Path::new("") || folder.is_dir())
    }
}

#[async_trait]
impl Connector for Sqlite {
    fn dialect(&self) -> &'static dyn Dialect {
        &SqliteDialect
    }

    async fn connect(&self, access: Access) -> Result<Box<dyn Connection>> {
        let write_permit = match access {
            Access::Read | Access::Scratch => None,
            Access::Write | Access::LongWrite => {
                Some(self.writer.clone().acquire_owned().await.map_err(Fault::bug)?)
            }
        };
        if self.makes_folders && access.commits() {
            block_in_place(|| self.make_folders())?;
        }
        let connection = block_in_place(|| self.open(access, write_permit));
        Ok(Box::new(connection.map_err(|error| classify(error, self.key))?))
    }

    async fn require_writable(&self) -> Result<()> {
        let remedy = format!("set `{}` to a place that this user can write", self.key);
        let refusal = |cause: String| {
            Fault::needs_person(format!("cannot write {}: {cause}", self.path.display()), &remedy)
        };
        block_in_place(|| {
            require_writable_folder(self.path.parent().unwrap_or(&self.path))
                .map_err(|error| refusal(error.to_string()))?;
            let is_read_only = self
                .open(Access::Read, None)
                .map_err(|error| classify(error, self.key))?
                .blocking(|it| it.is_readonly(rusqlite::MAIN_DB))?;
            if is_read_only { Err(refusal("it is read-only".to_owned()).into()) } else { Ok(()) }
        })
    }
}
