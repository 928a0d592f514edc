//! Finds out what a server is, and sets every variable that a session relies on, whatever the server's defaults are.

use std::time::Duration;

use super::wire::{Failure, Link};

/// How long a statement waits for a lock, in seconds.
pub const LOCK_TIMEOUT: u64 = 3;
/// The oldest releases with invisible columns, `instant` columns and binary collations that do not pad.
const OLDEST_MYSQL: [u32; 3] = [8, 0, 23];
const OLDEST_MARIADB: [u32; 3] = [10, 5, 0];

/// Sorts compare only this many bytes of a text, and the path of an archive's member can have 64 KiB.
const SORTED_BYTES: u32 = 72 << 10;
/// A sort needs room for 15 of its longest rows.
const SORT_BUFFER_BYTES: u32 = 16 << 20;

/// What stays true for as long as a connection lasts.
#[derive(Clone)]
pub struct Server {
    pub is_mariadb: bool,
    /// The name of a lock that only this connection takes, in quotes. It lets a probe find the connection.
    pub badge: String,
    /// As the server spells it, since a URL may have it in another letter case.
    pub database: String,
    pub max_packet: usize,
    pub has_local_infile: bool,
    /// Whether this user may make a table whose longest possible row would not fit a page.
    allows_wide_tables: bool,
}

impl Server {
    pub async fn behind(link: &mut Link) -> Result<Self, Failure> {
        let sql = "select version(), database(), @@max_allowed_packet, @@local_infile";
        let mut row = link.query(sql.as_bytes()).await?.rows.pop().ok_or_else(Failure::garbled)?;
        let version = row.text();
        let is_mariadb = version.contains("MariaDB");
        let oldest = if is_mariadb { OLDEST_MARIADB } else { OLDEST_MYSQL };
        if release(&version) < oldest {
            let cause = format!("the server is of version {}", version.escape_debug());
            return Err(Failure::Unfit {
                cause,
                remedy: "use MySQL 8.0.23, MariaDB 10.5, or a later release",
            });
        }
        let allows_wide_tables = match link.query(b"set innodb_strict_mode = off").await {
            Ok(_) => true,
            Err(Failure::Refused(_)) => false,
            Err(failure) => return Err(failure),
        };
        Ok(Self {
            is_mariadb,
            badge: format!("'blobsluice connection {:032x}'", fastrand::u128(..)),
            database: row.text(),
            max_packet: row.number() as usize,
            has_local_infile: row.number() != 0,
            allows_wide_tables,
        })
    }

    /// The collation that compares by bytes, and in which `a` and `a ` differ.
    pub fn collation(&self) -> &'static str {
        if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }
    }

    /// The statements that ready a connection that is new or has been reset. The server ends one that shows no life
    /// for `stall_timeout`, be it idle or inside a LOAD DATA, and so frees its locks (rule 10).
    pub fn session_setup(&self, stall_timeout: Duration, in_transaction: bool) -> [String; 2] {
        // Rows can wait in the client for a second, and the variables take at most a year.
        let stall = stall_timeout.as_secs().min(30_000_000) + 2;
        let own = if self.is_mariadb {
            "max_statement_time = 0, in_predicate_conversion_threshold = 0"
        } else {
            "max_execution_time = 0, range_optimizer_max_mem_size = 0"
        };
        let wide = if self.allows_wide_tables { ", innodb_strict_mode = off" } else { "" };
        let variables = format!(
            "set names utf8mb4 collate {}, time_zone = '+00:00', \
             sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', \
             sql_notes = on, sql_safe_updates = off, sql_big_selects = on, sql_select_limit = {}, \
             max_sort_length = {SORTED_BYTES}, sort_buffer_size = {SORT_BUFFER_BYTES}, \
             lock_wait_timeout = {LOCK_TIMEOUT}, innodb_lock_wait_timeout = {LOCK_TIMEOUT}, \
             wait_timeout = {stall}, net_read_timeout = {stall}, net_write_timeout = {stall}, \
             completion_type = 'NO_CHAIN', autocommit = {}, @has_badge = get_lock({}, 0), {own}{wide}",
            self.collation(),
            u64::MAX,
            u8::from(!in_transaction),
            self.badge,
        );
        [variables, "set session transaction isolation level read committed".to_owned()]
    }
}

/// The numbers at the start of a version such as `10.11.6-MariaDB`.
fn release(version: &str) -> [u32; 3] {
    let mut numbers = version.split(['.', '-']).map_while(|part| part.parse().ok());
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}
