//! The coordinators' shared store, as one table in PostgreSQL.

use std::collections::BTreeMap;
use std::time::Duration;

use blobsluice_config::Secret;
use blobsluice_coordinator::SharedStore;
use blobsluice_loader::PostgresClient;
use blobsluice_model::{Class, Fault, Result};
use blobsluice_tasks::Backoff;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::runtime::Handle;

const TABLE: &str = "_blobsluice_coordinators.records";
/// Requests to the API wait for the store, so it is given up soon.
const DEADLINE: Duration = Duration::from_secs(4);
/// An idle connection may have died with its server.
const RETRY: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(200)).at_most(2);

pub struct PostgresStore {
    client: PostgresClient,
    runtime: Handle,
}

impl PostgresStore {
    /// Must be called on the runtime.
    pub fn new(url: &Secret) -> Result<Self> {
        Ok(Self { client: PostgresClient::new(url, "--store")?, runtime: Handle::current() })
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = tokio::task::block_in_place(|| {
            self.runtime.block_on(async { tokio::time::timeout(DEADLINE, call).await })
        });
        let silent =
            || Fault::passing(format!("the coordinators' store does not answer within {DEADLINE:?}"));
        let advised =
            |fault: Fault| if fault.remedy.is_some() { fault } else { fault.with_remedy("check `--store`") };
        answer.unwrap_or_else(|_| Err(silent())).map_err(advised)
    }

    fn exists(&self) -> Result<bool> {
        Ok(self.select::<bool>(&format!("select (to_regclass('{TABLE}') is not null)::text"), &[])? == [true])
    }

    /// Each row is a JSON value.
    fn select<T: DeserializeOwned>(&self, sql: &str, parameters: &[&str]) -> Result<Vec<T>> {
        let is_passing = |fault: &Fault| fault.class == Class::Passing;
        let rows = self.wait(RETRY.retry(is_passing, || self.client.query(sql, parameters)))?;
        rows.iter().map(|row| serde_json::from_str(row).map_err(Fault::bug)).collect()
    }
}

impl SharedStore for PostgresStore {
    fn create(&self) -> Result<()> {
        // Even `if not exists` needs the right to create.
        if self.exists()? {
            return Ok(());
        }
        let create = format!(
            "do $$ begin perform pg_advisory_xact_lock(hashtext('{TABLE}')); \
             create schema if not exists _blobsluice_coordinators; \
             create table if not exists {TABLE} (name text primary key, revision bigint not null, content text not null); \
             end $$"
        );
        self.wait(self.client.query(&create, &[])).map(drop)
    }

    fn revisions(&self) -> Result<BTreeMap<String, u64>> {
        if !self.exists()? {
            return Ok(BTreeMap::new());
        }
        let sql = format!("select json_build_array(name, revision)::text from {TABLE}");
        Ok(self.select::<(String, u64)>(&sql, &[])?.into_iter().collect())
    }

    fn read(&self, names: &[&str]) -> Result<Vec<(String, u64, String)>> {
        let sql = format!(
            "select json_build_array(name, revision, content)::text from {TABLE} \
             where name in (select json_array_elements_text($1::text::json))"
        );
        self.select(&sql, &[&json!(names).to_string()])
    }

    fn replace(&self, name: &str, expected: Option<u64>, text: Option<&str>) -> Result<bool> {
        // It is random, so that a record that is deleted and made again does not get an old one.
        let revision = fastrand::i64(1..);
        let (change, parameters) = match (expected, text) {
            (None, None) => return Ok(true),
            (None, Some(text)) => (
                format!("insert into {TABLE} values ($1, {revision}, $2) on conflict do nothing"),
                vec![name, text],
            ),
            (Some(old), Some(text)) => (
                format!(
                    "update {TABLE} set revision = {revision}, content = $2 where name = $1 and revision = {old}"
                ),
                vec![name, text],
            ),
            (Some(old), None) => {
                (format!("delete from {TABLE} where name = $1 and revision = {old}"), vec![name])
            }
        };
        Ok(!self.wait(self.client.query(&format!("{change} returning name"), &parameters))?.is_empty())
    }
}
