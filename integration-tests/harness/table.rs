//! One table, read and changed in the same way in every Destination.

use serde_json::json;

use super::{Database, DeltaTable, Engine, Rows};

pub struct Table<'a> {
    database: &'a Database,
    name: String,
    /// The name as this engine's SQL needs it.
    pub quoted: String,
    delta: Option<DeltaTable<'a>>,
}

impl<'a> Table<'a> {
    pub(super) fn new(database: &'a Database, name: &str) -> Self {
        let joint = match database.engine {
            Engine::Postgres => "\".\"",
            Engine::MySql | Engine::Sqlite => "__",
        };
        let quoted = format!("\"{}\"", name.replacen('.', joint, 1));
        let lake = database.lake.as_ref().filter(|_| !name.starts_with("_blobsluice."));
        Self { database, name: name.to_owned(), quoted, delta: lake.map(|lake| DeltaTable::new(lake, name)) }
    }

    pub fn exists(&self) -> bool {
        self.database.all_tables().contains(&self.name)
    }

    /// 0 while there is no such table.
    #[track_caller]
    pub fn count(&self) -> u64 {
        if self.exists() { self.select("count(*)", "")[0][0].parse().unwrap() } else { 0 }
    }

    /// `select WHAT from TABLE REST`
    #[track_caller]
    pub fn select(&self, what: &str, rest: &str) -> Rows {
        match &self.delta {
            Some(delta) => delta.select_at(None, what, rest),
            None => self.database.query(&format!("select {what} from {} t {rest}", self.quoted)),
        }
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
        let mut columns =
            self.delta.as_ref().map_or_else(|| self.sql_types(), |it| it.call("columns", json!({})));
        columns.retain(|column| !column[0].starts_with("__"));
        columns
    }

    fn sql_types(&self) -> Rows {
        let quoted = &self.quoted;
        self.database.query(&match self.database.engine {
            Engine::Postgres => format!(
                "select attname, atttypid::regtype from pg_attribute
                 where attrelid = '{quoted}'::regclass and attnum > 0 and not attisdropped order by attnum"
            ),
            Engine::MySql => format!(
                "select column_name, convert(data_type using utf8mb4) from information_schema.columns where {} order by ordinal_position",
                self.in_mysql_catalogue()
            ),
            Engine::Sqlite => format!("select name, lower(type) from {}", self.sqlite_columns()),
        })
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
            Engine::MySql => format!(
                "select column_name from information_schema.statistics
                 where {} and index_name = 'PRIMARY' and column_name <> '__file#' order by seq_in_index",
                self.in_mysql_catalogue()
            ),
            Engine::Sqlite => format!("select name from {} where pk > 0 order by pk", self.sqlite_columns()),
        })
    }

    fn in_mysql_catalogue(&self) -> String {
        format!("table_schema = database() and table_name = '{}'", self.quoted.trim_matches('"'))
    }

    fn sqlite_columns(&self) -> String {
        format!("pragma_table_info('{}')", self.quoted.trim_matches('"'))
    }
}

/// What a user, or another program, may do to a table.
impl Table<'_> {
    #[track_caller]
    pub fn create(&self, query: &str) {
        self.change(&format!("create table {} as {query}", self.quoted), "create", json!({"query": query}));
    }

    /// The copy has the columns and the rows, and nothing else.
    #[track_caller]
    pub fn create_as_copy_of(&self, other: &Self) {
        let arguments = json!({"query": "from stored", "source": other.delta.as_ref().map(DeltaTable::url)});
        self.change(
            &format!("create table {} as select * from {}", self.quoted, other.quoted),
            "create",
            arguments,
        );
    }

    /// The columns are named with spaces between.
    #[track_caller]
    pub fn insert(&self, columns: &str, query: &str) {
        let columns: Vec<_> = columns.split(' ').collect();
        let sql = format!("insert into {} ({}) {query}", self.quoted, columns.join(", "));
        self.change(&sql, "insert", json!({"columns": columns, "query": query}));
    }

    #[track_caller]
    pub fn update(&self, column: &str, value: &str, condition: &str) {
        let sql = format!("update {} set {column} = {value} where {condition}", self.quoted);
        self.change(&sql, "update", json!({"column": column, "value": value, "condition": condition}));
    }

    #[track_caller]
    pub fn delete(&self, condition: &str) {
        let sql = format!("delete from {} where {condition}", self.quoted);
        self.change(&sql, "delete", json!({"condition": condition}));
    }

    #[track_caller]
    pub fn drop_column(&self, name: &str) {
        let sql = format!("alter table {} drop column {name}", self.quoted);
        self.change(&sql, "overwrite", json!({"query": format!("select * exclude ({name}) from stored")}));
    }

    #[track_caller]
    pub fn drop_table(&self) {
        match &self.delta {
            Some(delta) => delta.remove(),
            None => drop(self.database.query(&format!("drop table {}", self.quoted))),
        }
    }

    /// Runs the statement, or for a Delta table the function of `other_writer.py`.
    #[track_caller]
    fn change(&self, sql: &str, function: &str, arguments: serde_json::Value) {
        match &self.delta {
            Some(delta) => delta.call(function, arguments),
            None => drop(self.database.query(sql)),
        }
    }
}
