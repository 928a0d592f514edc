//! The `destination` of a pipeline.

use std::time::Duration;

use blobsluice_model::Fault;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;

use crate::lake_storage::LakeStorage;
use crate::lake_url::LakeUrl;
use crate::mistake::Mistake;
use crate::template::{Resolver, Secret};

/// Where the tables and the ledger are kept.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default, expecting = "a map with a `url`")]
pub struct Destination {
    /// `postgres://USER:PASSWORD@HOST/DATABASE`, the same with `mysql://`, `sqlite:PATH`, or for Delta Lake
    /// `delta:FOLDER`, `delta:az://CONTAINER/PATH` or `delta:s3://BUCKET/PATH`. The default is `sqlite:NAME.db`.
    #[schemars(skip_serializing)]
    pub url: Option<Secret>,
    /// How many connections usually write at once, from one process. By default 4, or for a server on this machine
    /// no more than its cores.
    pub connections: Option<usize>,
    /// A load that shows no sign of life for this long is rolled back, and its locks are freed.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub stall_timeout: Duration,
    /// For Delta Lake: where the container or bucket is, and how to sign in. By default, the `AZURE_STORAGE_*` or
    /// `AWS_*` variables tell.
    #[schemars(skip_serializing)]
    pub storage: Option<Box<LakeStorage>>,
    /// For Delta Lake: the database of the ledger and the rejects, as `postgres://...` or `sqlite:PATH`. The default
    /// is SQLite, in `FOLDER/_blobsluice` or else `NAME.db`. A cluster needs PostgreSQL.
    #[schemars(skip_serializing)]
    pub ledger: Option<Secret>,
    /// For Delta Lake: mark rows as deleted, and do not rewrite their files. Older readers refuse such tables.
    pub deletion_vectors: bool,
    /// For Delta Lake: store times that have no zone as `timestamp_ntz`. Some readers refuse or hide such columns.
    pub timestamp_ntz: bool,
    /// For Delta Lake: how long a file that a table no longer needs is kept, for readers of older versions.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub retention: Duration,
}

impl Default for Destination {
    fn default() -> Self {
        Self {
            url: None,
            connections: None,
            stall_timeout: Duration::from_secs(30),
            storage: None,
            ledger: None,
            deletion_vectors: false,
            timestamp_ntz: false,
            retention: Self::USUAL_RETENTION,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DestinationKind {
    Postgres,
    Sqlite,
    Delta,
    /// MySQL or MariaDB.
    MySql,
}

impl DestinationKind {
    pub const REMEDY: &str = "start it with `postgres://`, `mysql://`, `sqlite:` or `delta:`";

    pub fn of_url(url: &str) -> Option<Self> {
        match url.split_once(':')?.0 {
            "postgres" | "postgresql" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::MySql),
            "sqlite" => Some(Self::Sqlite),
            "delta" => Some(Self::Delta),
            _ => None,
        }
    }
}

impl Destination {
    /// Loads show life once a second.
    const SHORTEST_STALL: Duration = Duration::from_secs(3);
    const USUAL_RETENTION: Duration = Duration::from_secs(7 * 86_400);

    pub(crate) fn validate(&self) -> Result<(), Mistake> {
        let url = self.url.as_ref().map_or("sqlite:", Secret::expose_as_written);
        // What a reference stands for is checked once it is resolved.
        if !url.starts_with("${") && !url.starts_with("delta:${") {
            self.check_with_url(url)?;
        }
        if let Some(ledger) = self.ledger.as_ref().map(Secret::expose_as_written)
            && !ledger.starts_with("${")
            && matches!(
                DestinationKind::of_url(ledger),
                None | Some(DestinationKind::Delta | DestinationKind::MySql)
            )
        {
            let remedy = "start it with `postgres://` or `sqlite:`";
            return Err(Mistake::new("ledger", "the URL names no database that can hold a ledger", remedy));
        }
        if self.connections.is_some_and(|count| !(1..=256).contains(&count)) {
            return Err(Mistake::new("connections", "the number is out of range", "use 1 to 256"));
        }
        if self.stall_timeout < Self::SHORTEST_STALL {
            return Err(Mistake::new("stall_timeout", "this would stop healthy loads", "use 3s or more"));
        }
        Ok(())
    }

    /// Checks that the other keys fit this URL. Keys in a mistake are relative to the Destination.
    pub fn check_with_url(&self, url: &str) -> Result<(), Mistake> {
        match DestinationKind::of_url(url) {
            None => Err(Mistake::new("url", "the URL names no supported database", DestinationKind::REMEDY)),
            Some(DestinationKind::Postgres | DestinationKind::MySql | DestinationKind::Sqlite) => {
                self.refuse_delta_keys()
            }
            Some(DestinationKind::Delta) => {
                let url = LakeUrl::parse(url)?;
                let Some(storage) = &self.storage else { return Ok(()) };
                storage.source(&url).map(drop).map_err(|mistake| mistake.under("storage"))
            }
        }
    }

    /// Where the tables lie, if this is Delta Lake. A URL that is one reference may be a database's, which only
    /// loaders need to resolve, so it counts as that on a node that cannot.
    pub fn lake_url(&self, resolver: &Resolver) -> Result<Option<LakeUrl>, Fault> {
        let Some(url) = &self.url else { return Ok(None) };
        let resolve = || resolver.secret_url(url, "destination.url");
        let resolved = match url.expose_as_written() {
            written if written.starts_with("delta:") => Some(resolve()?),
            written if written.starts_with("${") => resolve().ok(),
            _ => None,
        };
        Ok(resolved.and_then(|url| LakeUrl::parse(url.expose_secret()).ok()))
    }

    /// `false` for a URL that is all a reference, whatever that stands for.
    pub fn is_written_as_delta(&self) -> bool {
        self.url.as_ref().is_some_and(|url| url.expose_as_written().starts_with("delta:"))
    }

    /// The key whose URL names the database of the ledger.
    pub fn ledger_key(&self) -> &'static str {
        if self.ledger.is_some() { "destination.ledger" } else { "destination.url" }
    }

    /// Refuses what is written so that no cluster can run it. Loaders check what references stand for.
    pub fn check_for_cluster(&self) -> Result<(), Mistake> {
        match self.ledger.as_ref().map(Secret::expose_as_written) {
            ledger if self.is_written_as_delta() && !ledger.is_some_and(|it| it.starts_with("${")) => {
                Self::check_shared_ledger(ledger)
            }
            _ => Ok(()),
        }
    }

    /// The loaders of a cluster agree on what a Delta table holds through its ledger, so all must have the same one.
    pub fn check_shared_ledger(ledger: Option<&str>) -> Result<(), Mistake> {
        if ledger.and_then(DestinationKind::of_url) == Some(DestinationKind::Postgres) {
            return Ok(());
        }
        Err(Mistake::new(
            "destination.ledger",
            "in a cluster, a Delta Destination needs a PostgreSQL ledger, which all loaders share",
            "set it to postgres://USER:PASSWORD@HOST/DATABASE, or use `run` or `sync`",
        ))
    }

    fn refuse_delta_keys(&self) -> Result<(), Mistake> {
        let keys = [
            ("storage", self.storage.is_some()),
            ("ledger", self.ledger.is_some()),
            ("deletion_vectors", self.deletion_vectors),
            ("timestamp_ntz", self.timestamp_ntz),
            ("retention", self.retention != Self::USUAL_RETENTION),
        ];
        let Some((key, _)) = keys.into_iter().find(|(_, is_set)| *is_set) else { return Ok(()) };
        Err(Mistake::new(
            key,
            "only a Delta Lake Destination has this key",
            "remove it, or start `url` with `delta:`",
        ))
    }
}

#[cfg(test)]
mod tests {
    use crate::{Pipeline, shown};

    const AZURE: &str = "account: a, auth: {type: access_key, key: hunter2}";
    const S3: &str = "region: r, auth: {type: access_key, access_key_id: i, secret_access_key: hunter2}";

    fn pipeline(destination: &str) -> String {
        let destination = destination.replace("AZURE", AZURE).replace("S3", S3);
        format!(
            "{{name: t, source: {{type: local, path: .}}, rules: [{{}}], destination: {{{destination}}}}}"
        )
    }

    #[test]
    fn a_delta_destination_shows_its_place_and_no_secret() {
        for destination in [
            "url: 'delta:az://c/lake', storage: {type: azure, AZURE}, ledger: 'postgres://u:hunter2@db/x'",
            "url: 'delta:s3://b/lake', storage: {S3}, retention: 0s, deletion_vectors: true",
            "url: 'delta:s3://b/lake', storage: {region: r, auth: {type: anonymous}}",
            "url: 'delta:${PLACE}/lake', storage: {S3}",
            "url: 'delta:folder', ledger: 'sqlite:lake.db'",
        ] {
            let shown = shown(&pipeline(destination)).unwrap();
            assert!(shown.contains("lake") && !shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn a_cluster_takes_delta_lake_only_with_a_postgres_ledger() {
        for (destination, is_taken) in [
            ("url: 'delta:lake'", false),
            ("url: 'delta:lake', ledger: 'sqlite:l.db'", false),
            ("url: 'delta:lake', ledger: 'postgres://db/x'", true),
            ("url: 'delta:lake', ledger: '${LEDGER}'", true),
            ("url: 'sqlite:w.db'", true),
        ] {
            let pipeline = Pipeline::parse(&pipeline(destination)).unwrap();
            assert_eq!(pipeline.destination.check_for_cluster().is_ok(), is_taken, "{destination}");
        }
    }

    #[test]
    fn a_key_that_does_not_fit_the_url_is_named() {
        for (destination, key) in [
            ("retention: 1h", "retention"),
            ("url: 'postgres://db/x', ledger: 'sqlite:l.db'", "ledger"),
            ("url: 'delta:lake', ledger: 'delta:other'", "ledger"),
            ("url: 'delta:lake', ledger: 'mysql://db/x'", "ledger"),
            ("url: 'mysql://db/x', deletion_vectors: true", "deletion_vectors"),
            ("url: 'delta:lake', storage: {AZURE}", "storage"),
            ("url: 'delta:az://c', storage: {S3}", "storage.region"),
            ("url: 'delta:az://c', storage: {type: s3, AZURE}", "storage.type"),
            ("url: 'delta:az://c', storage: {container: c, AZURE}", "storage"),
            ("url: 'delta:az://c', storage: {auth: {type: azure_cli}}", "storage"),
            ("url: 'delta:s3://b', storage: {region: r, auth: {type: azure_cli}}", "storage.auth"),
            ("url: 'delta:gs://b'", "url"),
        ] {
            let mistake = Pipeline::parse(&pipeline(destination)).unwrap_err();
            assert_eq!(mistake.key, format!("destination.{key}"), "{mistake}");
        }
    }
}
