//! A MariaDB server in a scratch folder, or a MySQL server if `TEST_MYSQLD` has the path of its `mysqld`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use super::{Database, Identity, Process, free_port, scratch_folder, tool, unique_name};

/// Those that the docs ask for. A test's pipeline has no others.
pub const LEAST_PRIVILEGES: [&str; 8] =
    ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "CREATE TEMPORARY TABLES"];

/// The user `root` needs no password. Settings that bear only on speed apart, it has its defaults.
pub struct MySql {
    pub port: u16,
    flags: Vec<String>,
    process: Option<Process>,
    home: TempDir,
}

impl MySql {
    /// The server for tests that need only a database of their own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<MySql> = LazyLock::new(|| MySql::start(&[]));
        &SHARED
    }

    pub fn is_mariadb() -> bool {
        std::env::var_os("TEST_MYSQLD").is_none()
    }

    /// Each setting is `name=value`.
    pub fn start(settings: &[&str]) -> Self {
        let flags = settings.iter().map(|setting| format!("--{setting}")).collect();
        let mut server = Self { port: free_port(), flags, process: None, home: scratch_folder() };
        let mut install = if Self::is_mariadb() {
            let mut install = server.with_common_flags(tool("mariadb-install-db"));
            install.args([
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
                "--skip-name-resolve",
            ]);
            install
        } else {
            let mut install = server.command();
            install.arg("--initialize-insecure");
            install
        };
        Process::start(&mut install).finish().expect(0);
        server.resume();
        server
    }

    /// A server that checks its clients' certificates against `authority`, where a user has to have one.
    pub fn start_with_tls(identity: &Identity, authority: &std::path::Path) -> Self {
        let files = [("ssl-cert", &*identity.certificate), ("ssl-key", &identity.key), ("ssl-ca", authority)];
        let settings = files.map(|(name, path)| format!("{name}={}", path.display()));
        Self::start(&settings.each_ref().map(String::as_str))
    }

    /// Stops as in a crash: open transactions are lost, and the next start has to recover.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Starts on the same port and data, and waits until queries are answered.
    pub fn resume(&mut self) {
        let mut command = self.command();
        command.args(["--bind-address=127.0.0.1", "--max-connections=500", "--loose-mysqlx=off"]);
        command.arg(format!("--port={}", self.port)).arg(format!("--socket={}", self.socket().display()));
        let mut process = Process::start(command.args(&self.flags));
        process.wait_until("the server to start", || self.administrator().try_query("select 1").is_ok());
        self.process = Some(process);
    }

    pub fn restart(&mut self) {
        self.stop();
        self.resume();
    }

    pub fn socket(&self) -> PathBuf {
        self.home.path().join("socket")
    }

    pub fn administrator(&self) -> Database {
        Database::at(&format!("mysql://root@127.0.0.1:{}/mysql", self.port))
    }

    /// Its URL has a user of the same name, with the password `hunter2` and [`LEAST_PRIVILEGES`].
    pub fn new_database(&self) -> Database {
        let (name, administrator) = (unique_name(), self.administrator());
        administrator.query(&format!("create database {name}"));
        administrator.query(&format!("create user {name} identified by 'hunter2'"));
        administrator.query(&format!("grant {} on {name}.* to {name}", LEAST_PRIVILEGES.join(", ")));
        Database::at(&format!("mysql://{name}:hunter2@127.0.0.1:{}/{name}", self.port))
    }

    fn command(&self) -> Command {
        self.with_common_flags(std::env::var_os("TEST_MYSQLD").map_or_else(|| tool("mariadbd"), Command::new))
    }

    fn with_common_flags(&self, mut command: Command) -> Command {
        let home = self.home.path();
        command.arg("--no-defaults").arg(format!("--datadir={}/data", home.display()));
        // Servers that share a folder for temporary files remove one another's as they start.
        command.arg(format!("--tmpdir={}", home.display())).current_dir(home);
        // Commits outlast a crash of the server, but not one of the machine.
        command.args([
            "--innodb-flush-log-at-trx-commit=2",
            "--innodb-flush-method=nosync",
            "--sync-binlog=0",
        ]);
        command.args(Self::is_mariadb().then_some("--debug-no-sync"));
        command.args(rustix::process::geteuid().is_root().then_some("--user=root"));
        command
    }
}
