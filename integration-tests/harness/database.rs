//! A client of a Destination that shares no code with the loader.

use std::error::Error;
use std::sync::{Arc, Mutex};

use rusqlite::types::ValueRef;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::mysql_session::MySqlSession;
use super::{Lake, PATIENCE, Table, block_on};

/// How a NULL shows in [`Rows`].
pub const NULL: &str = "∅";

/// Each value as the database prints it.
pub type Rows = Vec<Vec<String>>;

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    /// MariaDB, unless `TEST_MYSQLD` is set.
    MySql,
    Sqlite,
}

/// One session. It connects on first use, and again after the server has gone away.
pub struct Database {
    pub url: String,
    pub engine: Engine,
    /// If set, the tables are there, and the database has only the ledger.
    pub lake: Option<Lake>,
    postgres: Mutex<Option<Arc<Client>>>,
    mysql: MySqlSession,
    sqlite: Mutex<Option<rusqlite::Connection>>,
}

impl Database {
    pub fn at(url: &str) -> Self {
        let engine = match url.split_once(':') {
            Some(("sqlite", _)) => Engine::Sqlite,
            Some(("mysql", _)) => Engine::MySql,
            _ => Engine::Postgres,
        };
        let (postgres, mysql, sqlite) = Default::default();
        Self { url: url.to_owned(), engine, lake: None, postgres, mysql, sqlite }
    }

    /// Runs one statement.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Rows {
        self.try_query(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"))
    }

    pub fn try_query(&self, sql: &str) -> Result<Rows, Failure> {
        match self.engine {
            Engine::Postgres => self.ask_postgres(sql.to_owned()),
            Engine::MySql => {
                let rows = self.mysql.clone().ask(self.url.clone(), sql.to_owned());
                Ok(block_on(async move { tokio::time::timeout(PATIENCE, rows).await })??)
            }
            Engine::Sqlite => self.ask_sqlite(sql),
        }
    }

    /// The first column of every row.
    #[track_caller]
    pub fn column(&self, sql: &str) -> Vec<String> {
        self.query(sql).into_iter().map(|mut row| row.swap_remove(0)).collect()
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> u64 {
        self.column(sql)[0].parse().unwrap()
    }

    /// The name is `schema.table`, on any engine.
    pub fn table(&self, name: &str) -> Table<'_> {
        Table::new(self, name)
    }

    /// Every table but the ledger's, as `schema.table`, sorted.
    pub fn tables(&self) -> Vec<String> {
        let mut names = self.all_tables();
        names.retain(|name| !name.starts_with("_blobsluice."));
        names
    }

    /// The ledger's tables too.
    pub fn all_tables(&self) -> Vec<String> {
        let dotted = |sql| self.column(sql).iter().map(|name| name.replacen("__", ".", 1)).collect();
        let mut names = match self.engine {
            Engine::Postgres => self.column("select schemaname || '.' || relname from pg_stat_user_tables"),
            Engine::MySql => dotted(
                "select convert(table_name using utf8mb4) from information_schema.tables \
                 where table_schema = database() and table_type = 'BASE TABLE'",
            ),
            Engine::Sqlite => {
                dotted("select name from sqlite_schema where type = 'table' and name not like 'sqlite%'")
            }
        };
        names.extend(self.lake.iter().flat_map(Lake::tables));
        names.sort();
        names
    }

    /// The session's PostgreSQL client, for what a plain statement cannot do.
    pub fn client(&self) -> Result<Arc<Client>, Failure> {
        let mut slot = self.postgres.lock().unwrap();
        if let Some(client) = slot.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let url = self.url.clone();
        let client = block_on(async move {
            let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
            blobsluice_tasks::spawn("talking to PostgreSQL", connection);
            Ok::<_, Failure>(client)
        })?;
        Ok(slot.insert(Arc::new(client)).clone())
    }

    fn ask_postgres(&self, sql: String) -> Result<Rows, Failure> {
        let client = self.client()?;
        let messages =
            block_on(async move { tokio::time::timeout(PATIENCE, client.simple_query(&sql)).await })??;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|n| row.get(n).unwrap_or(NULL).to_owned()).collect())
            }
            _ => None,
        });
        Ok(rows.collect())
    }

    fn ask_sqlite(&self, sql: &str) -> Result<Rows, Failure> {
        let mut slot = self.sqlite.lock().unwrap();
        let connection = match &mut *slot {
            Some(connection) => connection,
            empty => empty.insert(rusqlite::Connection::open(&self.url["sqlite:".len()..])?),
        };
        connection.busy_timeout(PATIENCE)?;
        let mut statement = connection.prepare(sql)?;
        let width = statement.column_count();
        let rows = statement.query_map([], |row| (0..width).map(|n| row.get_ref(n).map(shown)).collect())?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

fn shown(value: ValueRef) -> String {
    match value {
        ValueRef::Null => NULL.to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(text) => String::from_utf8(text.to_vec()).unwrap(),
        ValueRef::Blob(bytes) => {
            bytes.iter().fold(r"\x".to_owned(), |hex, byte| hex + &format!("{byte:02x}"))
        }
    }
}
