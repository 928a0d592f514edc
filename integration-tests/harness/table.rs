//! One table, read the same way on either engine.

use super::{Database, Engine, Rows};

pub struct Table<'a> {
    database: &'a Database,
    name: String,
    /// The name as this engine's SQL needs it.
    pub quoted: String,
}

impl<'a> Table<'a> {
    pub(super) fn new(database: &'a Database, name: &str) -> Self {
        let joint = match database.engine {
            Engine::Postgres => "\".\"",
            Engine::Sqlite => "__",
        };
        Self { database, name: name.to_owned(), quoted: format!("\"{}\"", name.replacen('.', joint, 1)) }
    }

    pub fn exists(&self) -> bool {
        self.database.all_tables().contains(&self.name)
    }

    /// 0 while there is no such table.
    #[track_caller]
    pub fn count(&self) -> u64 {
        if self.exists() { self.database.number(&format!("select count(*) from {}", self.quoted)) } else { 0 }
    }

    /// `select WHAT from TABLE REST`
    #[track_caller]
    pub fn select(&self, what: &str, rest: &str) -> Rows {
        self.database.query(&format!("select {what} from {} t {rest}", self.quoted))
    }

    /// The columns, named with spaces between, in the order of files and lines.
    #[track_caller]
    pub fn rows(&self, columns: &str) -> Rows {
        // The `t.` keeps SQLite from reading the name of a missing column as a string.
        let listed: Vec<_> = columns.split(' ').map(|name| format!("t.\"{name}\"")).collect();
        self.select(&listed.join(", "), "order by __file, __line")
    }

    #[track_caller]
    pub fn values(&self, column: &str) -> Vec<String> {
        self.rows(column).concat()
    }

    /// The name and declared type of each column that came from the files, in order.
    pub fn types(&self) -> Rows {
        let quoted = &self.quoted;
        let mut columns = self.database.query(&match self.database.engine {
            Engine::Postgres => format!(
                "select attname, atttypid::regtype from pg_attribute
                 where attrelid = '{quoted}'::regclass and attnum > 0 and not attisdropped order by attnum"
            ),
            Engine::Sqlite => format!("select name, lower(type) from {}", self.sqlite_columns()),
        });
        columns.retain(|column| !column[0].starts_with("__"));
        columns
    }

    /// The names of the columns that came from the files, in order.
    pub fn columns(&self) -> Vec<String> {
        self.types().into_iter().map(|mut column| column.swap_remove(0)).collect()
    }

    pub fn primary_key(&self) -> Vec<String> {
        self.database.column(&match self.database.engine {
            Engine::Postgres => format!(
                "select attname from pg_index join pg_attribute on attrelid = indexrelid
                 where indrelid = '{}'::regclass and indisprimary order by attnum",
                self.quoted
            ),
            Engine::Sqlite => format!("select name from {} where pk > 0 order by pk", self.sqlite_columns()),
        })
    }

    fn sqlite_columns(&self) -> String {
        format!("pragma_table_info('{}')", self.quoted.trim_matches('"'))
    }
}
