//! A session with MySQL or MariaDB as `root`, which takes standard SQL and prints values as PostgreSQL does.

use std::sync::Arc;

use mysql_async::consts::ColumnType::{MYSQL_TYPE_DATETIME, MYSQL_TYPE_NEWDECIMAL, MYSQL_TYPE_TIME};
use mysql_async::prelude::Queryable;
use mysql_async::{Column, Conn, Error, Opts, OptsBuilder, Row, Value};
use tokio::sync::Mutex;

use super::{NULL, Rows};

const SETUP: &str = "set sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES', \
    max_sort_length = 10000, /*M! max_recursive_iterations */ /*!80000 cte_max_recursion_depth */ = 1000000";
const BINARY: u16 = 63;

#[derive(Clone, Default)]
pub struct MySqlSession(Arc<Mutex<Option<Conn>>>);

impl MySqlSession {
    pub async fn ask(self, url: String, sql: String) -> Result<Rows, Error> {
        let mut slot = self.0.lock().await;
        let mut connection = match slot.take() {
            Some(connection) => connection,
            None => {
                let options =
                    OptsBuilder::from_opts(Opts::from_url(&url)?).user(Some("root")).pass(None::<String>);
                Conn::new(options.prefer_socket(false).max_allowed_packet(Some(1 << 30)).init(vec![SETUP]))
                    .await?
            }
        };
        let rows: Result<Vec<Row>, _> = connection.query(sql).await;
        *slot = Some(connection).filter(|_| matches!(rows, Ok(_) | Err(Error::Server(_))));
        let values = |row: &Row| {
            row.columns_ref().iter().enumerate().map(|(at, column)| shown(column, &row[at])).collect()
        };
        Ok(rows?.iter().map(values).collect())
    }
}

fn shown(column: &Column, value: &Value) -> String {
    let Value::Bytes(bytes) = value else { return NULL.to_owned() };
    if column.column_type().is_character_type() && column.character_set() == BINARY {
        return bytes.iter().fold(r"\x".to_owned(), |hex, byte| hex + &format!("{byte:02x}"));
    }
    let text = str::from_utf8(bytes).unwrap();
    match column.column_type() {
        MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIME if text.contains('.') => {
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        _ => text.to_owned(),
    }
}
