//! The ledger's table `pending`, which makes a table and its record change together though DDL commits by itself.
//!
//! Before a session changes the catalogue, it records the step that would undo the change. Its transaction removes that
//! row, and records any step that has to follow the commit. So whenever the session dies, the rows that are left say
//! what makes the tables match the ledger, and the next to look at the table takes those steps.

use blobsluice_model::Fault;
use blobsluice_model::digest::digest;
use serde::{Deserialize, Serialize};

use super::checksum::Checksum;
use super::client::{Client, Lender, Objection};
use super::ddl::ledger_name;
use super::errors::{NO_SUCH_TABLE, STILL_REFERRED_TO};
use super::inventory::{self, bears, marker_of};
use super::locks::plain_lock;
use super::names::identifier;
use super::text::literal;
use super::variables::LOCK_TIMEOUT;
use crate::error::{Error, Result};
use crate::ledger::json::from_json;

/// Each touches only a table that bears its marker, and a repeat changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Drop {
        table: String,
        marker: String,
    },
    DropColumns {
        table: String,
        marker: String,
        columns: Vec<String>,
    },
    Rename {
        table: String,
        marker: String,
        to: String,
    },
    /// Puts the draft in the table's place.
    Swap {
        table: String,
        marker: String,
        draft: String,
        /// That of the user's own columns as they were copied, if there are any.
        copied: Option<Checksum>,
    },
}

impl Step {
    fn concerns(&self, name: &str) -> bool {
        match self {
            Self::Rename { table, to, .. } => table == name || to == name,
            Self::Drop { table, .. } | Self::DropColumns { table, .. } | Self::Swap { table, .. } => {
                table == name
            }
        }
    }

    /// `client` is in no transaction.
    async fn take(&self, client: &mut Client) -> Result<()> {
        match self {
            Self::Drop { table, marker } => drop_if_marked(client, table, marker).await,
            Self::DropColumns { table, marker, columns } if bears(client, table, marker).await? => {
                drop_empty_columns(client, table, columns).await
            }
            Self::Rename { table, marker, to } if bears(client, table, marker).await? => {
                change(client, table, &format!("rename table {} to {}", identifier(table), identifier(to)))
                    .await
            }
            Self::DropColumns { .. } | Self::Rename { .. } => Ok(()),
            Self::Swap { table, marker, draft, copied } => {
                swap(client, table, marker, draft, copied.as_ref()).await
            }
        }
    }
}

async fn drop_if_marked(client: &mut Client, table: &str, marker: &str) -> Result<()> {
    if bears(client, table, marker).await? {
        change(client, table, &format!("drop table {}", identifier(table))).await?;
    }
    Ok(())
}

/// No load has written to them, so one that holds a value is a user's.
async fn drop_empty_columns(client: &mut Client, table: &str, columns: &[String]) -> Result<()> {
    let (name, mut clauses) = (identifier(table), Vec::new());
    for column in
        inventory::columns(client, table).await?.iter().filter(|column| columns.contains(&column.name))
    {
        let column = identifier(&column.name);
        if !client.is_true(&format!("select 1 from {name} where {column} is not null limit 1")).await? {
            clauses.push(format!("drop column {column}"));
        }
    }
    if clauses.is_empty() {
        Ok(())
    } else {
        change(client, table, &format!("alter table {name} {}", clauses.join(", "))).await
    }
}

async fn swap(
    client: &mut Client,
    table: &str,
    marker: &str,
    draft: &str,
    copied: Option<&Checksum>,
) -> Result<()> {
    let old = format!("{draft}_old");
    if bears(client, table, marker).await? && marker_of(client, draft).await?.is_some() {
        let [name, old, draft] = [table, &old, draft].map(identifier);
        change(client, table, &format!("rename table {name} to {old}, {draft} to {name}")).await?;
    }
    // The draft is still there if someone has dropped the table, whose files are then loaded again.
    drop_if_marked(client, draft, marker).await?;
    // No lock spans the commit and the rename, so a user can have written to the old table.
    if let Some(copied) = copied
        && bears(client, &old, marker).await?
        && !copied.matches(client, &old).await?
    {
        tracing::warn!(
            "your own columns in {table} were written while it was copied, and it lacks those writes; \
             take them from {old}, and then drop that table"
        );
        let comment = literal(&format!("{table} before a change, with later writes to your own columns"));
        change(client, &old, &format!("alter table {} comment = {comment}", identifier(&old))).await?;
    }
    drop_if_marked(client, &old, marker).await
}

/// Runs DDL on a table that others may be reading. They all queue behind it, so it waits only for the shortest time
/// that can be set (rule 9).
pub async fn change(client: &mut Client, table: &str, statement: &str) -> Result<()> {
    client.run("set lock_wait_timeout = 1").await?;
    let answer = client.ask(statement).await?;
    client.run(&format!("set lock_wait_timeout = {LOCK_TIMEOUT}")).await?;
    if answer.as_ref().is_err_and(|objection| STILL_REFERRED_TO.contains(&objection.refusal().code)) {
        let cause =
            format!("table {table} has to go, and a foreign key refers to it, perhaps from another database");
        return Err(
            Fault::needs_person(cause, "drop that key, and make it again once the change is done").into()
        );
    }
    match answer.map_err(Error::from) {
        // No load holds the table, so a user does. Trying again at once would keep stalling its readers.
        Err(Error::Locked) => {
            let cause = format!("table {table} needs a change, and another transaction keeps using it");
            Err(Fault::passing(cause).with_remedy("end that transaction").into())
        }
        result => result.map(drop),
    }
}

/// One row of `pending`. Nobody else takes its step while a connection has [claimed](Self::claim) it.
pub struct Pending {
    id: String,
}

/// A session's two connections can die apart, so each has its own claim.
#[derive(Clone, Copy, Debug)]
pub enum Claimant {
    Transaction,
    Beside,
}

impl Pending {
    /// `client` is the session's own connection, which keeps the claim until it is given back.
    pub async fn new(client: &mut Client) -> Result<Self> {
        let pending = Self { id: digest([fastrand::u128(..).to_le_bytes()]) };
        pending.claim(client, Claimant::Transaction, 0).await?;
        Ok(pending)
    }

    pub fn draft_name(&self) -> String {
        format!("_blobsluice__draft_{}", self.id)
    }

    pub async fn claim(&self, client: &mut Client, claimant: Claimant, seconds: u64) -> Result<()> {
        let lock = plain_lock(client, &format!("pending {} {claimant:?}", self.id));
        if client.is_true(&format!("select get_lock({lock}, {seconds})")).await? {
            Ok(())
        } else {
            Err(Error::Locked)
        }
    }

    /// `is_committed` says that the step finishes a change, where any other undoes one.
    pub async fn record(&self, client: &mut Client, step: &Step, is_committed: bool) -> Result<()> {
        let (id, step) = (literal(&self.id), literal(&serde_json::to_string(step).map_err(Fault::bug)?));
        client
            .run(&format!("insert into {} values ({id}, {step}, {is_committed})", ledger_name("pending")))
            .await
            .map(drop)
    }

    pub async fn remove(&self, client: &mut Client) -> Result<()> {
        client
            .run(&format!("delete from {} where id = {}", ledger_name("pending"), literal(&self.id)))
            .await
            .map(drop)
    }

    /// Takes the step that the row has now, if it is still there. `client` has the claims, and is in no transaction.
    pub async fn finish(&self, client: &mut Client) -> Result<()> {
        // The lock waits for a commit or a rollback that is under way.
        let sql = format!(
            "select step from {} where id = {} for update",
            ledger_name("pending"),
            literal(&self.id)
        );
        let Some(mut row) = client.run(&sql).await?.pop() else { return Ok(()) };
        from_json::<Step>(&row.text())?.take(client).await?;
        self.remove(client).await
    }

    async fn take_over(&self, lender: &Lender, seconds: u64) -> Result<()> {
        let mut beside = lender.lend_beside().await?;
        self.claim(&mut beside, Claimant::Transaction, seconds).await?;
        self.claim(&mut beside, Claimant::Beside, seconds).await?;
        self.finish(&mut beside).await
    }
}

/// Makes one table match the ledger. It waits for a session that is changing it, unless that is among `own`.
pub async fn settle(client: &mut Client, lender: &Lender, own: &[Pending], table: &str) -> Result<()> {
    for (pending, step, _) in read_all(client).await? {
        if step.concerns(table) && own.iter().all(|it| it.id != pending.id) {
            pending.take_over(lender, LOCK_TIMEOUT).await?;
        }
    }
    Ok(())
}

/// Takes every step that it can. A table whose step is left gives its fault to whoever next uses it.
pub async fn settle_all(client: &mut Client, lender: &Lender) -> Result<()> {
    for (pending, step, is_committed) in read_all(client).await? {
        match pending.take_over(lender, if is_committed { LOCK_TIMEOUT } else { 0 }).await {
            // Under its old name, the table would pass for one that someone has dropped.
            Err(error) if matches!(step, Step::Rename { .. }) => return Err(error),
            Err(Error::Fault(fault)) => {
                tracing::warn!("cannot finish an interrupted change to a table: {fault}")
            }
            Ok(()) | Err(Error::Locked) => {}
        }
    }
    Ok(())
}

async fn read_all(client: &mut Client) -> Result<Vec<(Pending, Step, bool)>> {
    let rows =
        match client.ask(&format!("select id, step, is_committed from {}", ledger_name("pending"))).await? {
            Err(Objection::Error(refusal)) if refusal.code == NO_SUCH_TABLE => Vec::new(),
            answer => answer?.rows,
        };
    rows.into_iter()
        .map(|mut row| Ok((Pending { id: row.text() }, from_json(&row.text())?, row.number() != 0)))
        .collect()
}
