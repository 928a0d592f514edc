//! Finds the privileges that a user lacks, by trying each. That takes roles and patterns into account, as reading
//! the user's grants would not.

use blobsluice_model::Fault;

use super::endpoint::Endpoint;
use super::errors::{DATABASE_DENIED, TABLE_DENIED, classify};
use super::wire::{Failure, Refusal};
use crate::error::Result;

/// No table has this name, so every statement fails. A server checks privileges before it looks for the table.
const ABSENT: &str = "_blobsluice__absent";

/// A table's type changes by a copy that takes its place, and a merge uses temporary tables, so any pipeline can come
/// to need all of these.
fn trials() -> [(&'static str, String); 8] {
    [
        ("SELECT", format!("select 1 from {ABSENT}")),
        ("INSERT", format!("insert into {ABSENT} values (1)")),
        ("UPDATE", format!("update {ABSENT} set a = 1")),
        ("DELETE", format!("delete from {ABSENT}")),
        ("CREATE", format!("create table {ABSENT} (a int, a int)")),
        ("ALTER", format!("alter table {ABSENT} add a int")),
        ("DROP", format!("drop table {ABSENT}")),
        ("CREATE TEMPORARY TABLES", format!("create temporary table {ABSENT} (a int, a int)")),
    ]
}

/// What the user lacks, as it would follow the word GRANT. It asks over a new connection, since an old one keeps the
/// privileges that it started with.
pub async fn missing(endpoint: &Endpoint) -> Result<Option<String>> {
    let asking = async {
        let ((mut link, server), mut lacked) = (endpoint.connect().await?, Vec::new());
        for (privilege, trial) in trials() {
            match link.query(trial.as_bytes()).await {
                Err(Failure::Refused(refusal)) if is_denial(&refusal) => lacked.push(privilege),
                Ok(_) | Err(Failure::Refused(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok((!lacked.is_empty()).then(|| format!("{} ON `{}`.*", lacked.join(", "), server.database)))
    };
    endpoint.in_time(asking).await.map_err(classify)
}

pub fn is_denial(refusal: &Refusal) -> bool {
    matches!(refusal.code, DATABASE_DENIED | TABLE_DENIED)
}

pub async fn require_all(endpoint: &Endpoint) -> Result<()> {
    match missing(endpoint).await? {
        None => Ok(()),
        Some(lacked) => Err(Fault::needs_person(
            format!("the Destination's user lacks {lacked}"),
            "grant it those privileges",
        )
        .into()),
    }
}
