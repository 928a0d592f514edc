//! A pipeline file with a source and a database of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Aws, Azurite, Bucket, Container, Database, DeltaTable, Engine, Lake, MySql, Outcome, Postgres, Process,
    Rows, Table, free_port, scratch_folder, unique_name,
};

/// The binary, with none of the caller's credentials, proxies or settings in its environment.
pub fn blobsluice() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_blobsluice"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

pub struct Pipeline {
    /// Written to the pipeline file before each command. It starts with one default rule.
    pub config: Value,
    /// The variables that each command gets.
    pub env: Vec<(String, String)>,
    pub db: Database,
    /// With neither a container nor a bucket, the source is the folder `files`, beside the pipeline file.
    pub container: Option<Container>,
    pub bucket: Option<Bucket>,
    home: TempDir,
}

impl Pipeline {
    pub fn new(engine: Engine) -> Self {
        let home = scratch_folder();
        let db = match engine {
            Engine::Postgres => Postgres::shared().new_database(),
            Engine::MySql => MySql::shared().new_database(),
            Engine::Sqlite => Database::at(&format!("sqlite:{}/warehouse.db", home.path().display())),
        };
        Self::at(home, db)
    }

    pub fn postgres() -> Self {
        Self::new(Engine::Postgres)
    }

    pub fn mysql() -> Self {
        Self::new(Engine::MySql)
    }

    pub fn sqlite() -> Self {
        Self::new(Engine::Sqlite)
    }

    pub fn into_database(db: Database) -> Self {
        Self::at(scratch_folder(), db)
    }

    fn at(home: TempDir, db: Database) -> Self {
        fs::create_dir(home.path().join("files")).unwrap();
        let config = json!({
            "name": "test",
            "source": {"type": "local", "path": "files"},
            "destination": {"url": db.url},
            "rules": [{}],
        });
        Self { config, env: Vec::new(), db, container: None, bucket: None, home }
    }

    /// Reads a new container of the shared Azurite, in place of the local folder.
    pub fn on_azure(self) -> Self {
        self.on_container(Azurite::shared().new_container())
    }

    pub fn on_container(mut self, container: Container) -> Self {
        self.config["source"] = container.source();
        self.container = Some(container);
        self
    }

    pub fn on_s3(mut self, aws: &'static Aws) -> Self {
        self.config["source"] = self.bucket.insert(aws.new_bucket()).source();
        self
    }

    /// Writes Delta tables, and keeps only the ledger in the database.
    pub fn into_lake(mut self, lake: Lake) -> Self {
        self.config["destination"] = lake.destination();
        self.config["destination"]["ledger"] = json!(self.db.url);
        self.db.lake = Some(lake);
        self
    }

    /// The lake is the folder `lake`, beside the pipeline file.
    pub fn into_local_lake(self) -> Self {
        let folder = self.home().join("lake");
        self.into_lake(Lake::Folder(folder))
    }

    pub fn lake(&self) -> &Lake {
        self.db.lake.as_ref().unwrap()
    }

    /// The folder of the pipeline file.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// The local source's folder.
    pub fn files(&self) -> PathBuf {
        self.home().join("files")
    }

    /// Makes this the only rule.
    pub fn rule(&mut self, rule: Value) {
        self.config["rules"] = json!([rule]);
    }

    /// Writes a file of the source, all at once.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        match (&self.container, &self.bucket) {
            (Some(container), _) => container.put(name, content),
            (_, Some(bucket)) => bucket.put(name, content),
            _ => self.write(&self.files().join(name), content),
        }
    }

    pub fn remove(&self, name: &str) {
        match (&self.container, &self.bucket) {
            (Some(container), _) => container.remove(name),
            (_, Some(bucket)) => bucket.remove(name),
            _ => fs::remove_file(self.files().join(name)).unwrap(),
        }
    }

    /// Writes the pipeline file, and gives its path.
    pub fn save(&self) -> PathBuf {
        let file = self.home().join("pipeline.yaml");
        self.write(&file, format!("{:#}", self.config));
        file
    }

    /// `blobsluice VERB FILE ARGS`, from words such as `["sync", "--json"]`.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = blobsluice();
        command.arg(words[0]).arg(self.save()).args(&words[1..]).envs(self.env.iter().cloned());
        command
    }

    pub fn start(&self, words: &[&str]) -> Process {
        Process::start(&mut self.command(words))
    }

    #[track_caller]
    pub fn call(&self, words: &[&str]) -> Outcome {
        self.start(words).finish()
    }

    /// A sync that must succeed, and its report.
    #[track_caller]
    pub fn sync(&self) -> Value {
        self.call(&["sync", "--json"]).expect(0).json()
    }

    /// A sync that must end with status 1.
    #[track_caller]
    pub fn failing_sync(&self) -> Outcome {
        self.call(&["sync", "--json"]).expect(1)
    }

    /// Writes a file, then syncs.
    #[track_caller]
    pub fn load(&self, name: &str, content: impl AsRef<[u8]>) -> Value {
        self.put(name, content);
        self.sync()
    }

    /// Starts `run`, and gives the URL at which it listens.
    pub fn run(&self) -> (Process, String) {
        let port = free_port();
        let address = format!("127.0.0.1:{port}");
        (Process::serve(&mut self.command(&["run", "--listen", &address]), port), format!("http://{address}"))
    }

    /// The table of the default rule.
    pub fn table(&self) -> Table<'_> {
        self.db.table("root.root_csv")
    }

    /// The same, for what only a Delta table has.
    pub fn delta(&self) -> DeltaTable<'_> {
        DeltaTable::new(self.lake(), "root.root_csv")
    }

    /// The file, line and raw text of each rejected row.
    #[track_caller]
    pub fn rejects(&self) -> Rows {
        self.db.table("_blobsluice.rejects").select("file, line, raw", "order by file, line")
    }

    fn write(&self, path: &Path, content: impl AsRef<[u8]>) {
        let draft = self.home().join(unique_name());
        fs::write(&draft, content).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(draft, path).unwrap();
    }
}
