//! Reads and changes the catalogue. `pending` explains how each change comes to share its transaction's fate.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use blobsluice_model::Fault;
use blobsluice_model::table::{Table, TableName};

use super::alter::Plan;
use super::checksum::Checksum;
use super::client::{Client, Objection};
use super::connection::MySqlConnection;
use super::errors::{NO_SUCH_TABLE, ROW_TOO_LARGE, describe};
use super::inventory::{self, Dependent};
use super::names::{identifier, stored, table_name};
use super::pending::{self, Claimant, Pending, Step};
use super::{columns, ddl, privileges};
use crate::error::{Error, Result};
use crate::sql::names::{ledger_table, quoted};
use crate::sql::{Alteration, Catalogue, Executor, MarkedTable, Wants};

/// MariaDB's note that an index of a user's now has only the start of a column that has become text.
const INDEX_SHORTENED: u16 = 1071;
/// The errors of a change that an index, a generated column or a check of a user's stands in the way of.
const BLOCKED: [u16; 9] = [1054, 1071, 1072, 1170, 1901, 3108, 3837, 3959, 1089];

#[async_trait]
impl Catalogue for MySqlConnection {
    async fn exists(&mut self, name: &TableName) -> Result<bool> {
        let table = table_name(name);
        if *name == ledger_table("format") {
            return has_ledger(self.client().await?).await;
        }
        self.settle(&table).await?;
        Ok(inventory::marker_of(self.client().await?, &table).await?.is_some())
    }

    async fn marked_tables(&mut self) -> Result<HashSet<MarkedTable>> {
        let lender = self.lender.clone();
        let client = self.client().await?;
        pending::settle_all(client, &lender).await?;
        inventory::marked_tables(client).await
    }

    async fn lock_columns(
        &mut self,
        name: &TableName,
        marker: &str,
    ) -> Result<Option<HashMap<String, String>>> {
        let table = table_name(name);
        self.settle(&table).await?;
        let client = self.client().await?;
        if !inventory::bears(client, &table, marker).await? {
            return Ok(None);
        }
        // A table that a transaction has read cannot be altered until it ends.
        client.run(&format!("select 1 from {} limit 0", identifier(&table))).await?;
        let columns = inventory::columns(client, &table).await?;
        Ok(Some(columns.into_iter().map(|column| (column.name, column.type_name)).collect()))
    }

    async fn stored_columns(&mut self, name: &TableName) -> Result<Vec<String>> {
        let columns = inventory::columns(self.client().await?, &table_name(name)).await?;
        Ok(columns.into_iter().filter(|column| !column.is_generated).map(|column| column.name).collect())
    }

    /// The ledger counts as made only once `format` has its row, so an attempt that died is simply continued.
    async fn create_ledger_tables(&mut self) -> Result<()> {
        let mut beside = self.lender.lend_beside().await?;
        privileges::require_all(&beside.endpoint).await?;
        for (name, create) in ddl::create_ledger() {
            if inventory::marker_of(&mut beside, &table_name(&ledger_table(name))).await?.is_none() {
                beside.run(&create).await?;
            }
            self.heartbeat().await?;
        }
        Ok(())
    }

    /// No release made a ledger of format 1 here, so the first step has made every table.
    async fn extend_ledger_tables(&mut self) -> Result<()> {
        Ok(())
    }

    async fn ledger_repairs(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn create_table(&mut self, table: &Table, marker: &str) -> Result<()> {
        columns::require_room(table)?;
        let change = Pending::new(self.client().await?).await?;
        let undo = Step::Drop { table: table_name(&table.name), marker: marker.to_owned() };
        let mut beside = self.begin_beside(&change, &undo).await?;
        if let Err(objection) = beside.ask(&stored(&ddl::create_table(table, marker))).await? {
            change.finish(&mut beside).await?;
            return Err(objection.into());
        }
        self.keep(change, None).await
    }

    async fn alter_table(
        &mut self,
        from: &Table,
        to: &Table,
        marker: &str,
        alteration: Alteration,
    ) -> Result<()> {
        columns::require_room(to)?;
        let actual = inventory::columns(self.client().await?, &table_name(&to.name)).await?;
        let plan = Plan::new(&actual, from, to, alteration)?;
        match plan.only_adds_columns() {
            true if plan.added.is_empty() => Ok(()),
            true if !self.has_written => self.add_columns(to, marker, plan).await,
            _ => self.replace_by_draft(from, to, marker, &plan, alteration).await,
        }
    }

    async fn rename_table(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        let (table, new) = (table_name(from), table_name(to));
        let marker = self.marker_if_free(from, &[Dependent::View]).await?;
        self.stand_ins.insert(quoted(&new), quoted(&table));
        self.after_commit(Step::Rename { table, marker, to: new }).await
    }

    async fn drop_table(&mut self, name: &TableName) -> Result<()> {
        let marker = self.marker_if_free(name, &[Dependent::View, Dependent::OthersForeignKey]).await?;
        self.after_commit(Step::Drop { table: table_name(name), marker }).await
    }

    async fn missing_privileges(&mut self, _wants: &Wants) -> Result<Vec<String>> {
        Ok(Vec::from_iter(privileges::missing(&self.client().await?.endpoint).await?))
    }
}

async fn has_ledger(client: &mut Client) -> Result<bool> {
    match client.ask(&format!("select 1 from {}", ddl::ledger_name("format"))).await? {
        Err(Objection::Error(refusal)) if refusal.code == NO_SUCH_TABLE => Ok(false),
        answer => Ok(!answer?.rows.is_empty()),
    }
}

impl MySqlConnection {
    /// A second connection for DDL, which has recorded how to undo it.
    async fn begin_beside(&mut self, change: &Pending, undo: &Step) -> Result<Client> {
        let mut beside = self.lender.lend_beside().await?;
        change.claim(&mut beside, Claimant::Beside, 0).await?;
        change.record(&mut beside, undo, false).await?;
        Ok(beside)
    }

    /// Has the transaction's commit keep a change, and take `last_step` after it.
    async fn keep(&mut self, change: Pending, last_step: Option<Step>) -> Result<()> {
        self.has_written = true;
        let client = self.client().await?;
        change.remove(client).await?;
        if let Some(step) = last_step {
            change.record(client, &step, true).await?;
        }
        self.changes.push(change);
        Ok(())
    }

    /// After the commit there is no way back, so it first makes sure that the step is allowed.
    async fn after_commit(&mut self, step: Step) -> Result<()> {
        privileges::require_all(&self.client().await?.endpoint).await?;
        let change = Pending::new(self.client().await?).await?;
        self.keep(change, Some(step)).await
    }

    /// The table's marker, unless something of these kinds depends on the table.
    async fn marker_if_free(&mut self, name: &TableName, kinds: &[Dependent]) -> Result<String> {
        let (client, table) = (self.client().await?, table_name(name));
        if let Some(dependent) = inventory::dependent(client, &table, kinds).await? {
            let cause = format!("table {name} is left as it was, since {dependent} depends on it");
            return Err(Fault::needs_person(cause, "drop that, and try again").into());
        }
        let marker = inventory::marker_of(client, &table).await?.filter(|marker| !marker.is_empty());
        Ok(marker.ok_or_else(|| Fault::moved("the table was dropped"))?)
    }

    /// Changes the table itself, which takes no time. That needs this connection, since another would wait for it.
    async fn add_columns(&mut self, to: &Table, marker: &str, plan: Plan) -> Result<()> {
        let (client, table) = (self.client().await?, table_name(&to.name));
        let change = Pending::new(client).await?;
        let alter = stored(&format!("alter table {} {}", quoted(&table), plan.clauses.join(", ")));
        let undo = Step::DropColumns { table: table.clone(), marker: marker.to_owned(), columns: plan.added };
        change.record(client, &undo, false).await?;
        client.run("commit").await?;
        pending::change(client, &table, &alter).await?;
        self.keep(change, None).await
    }

    /// Fills a copy that has the new columns. It stands in for the table, and takes its place after the commit.
    async fn replace_by_draft(
        &mut self,
        from: &Table,
        to: &Table,
        marker: &str,
        plan: &Plan,
        alteration: Alteration,
    ) -> Result<()> {
        let (client, table, marker) = (self.client().await?, table_name(&to.name), marker.to_owned());
        // These would stay with the old table, and go with it.
        let lost = [Dependent::Trigger, Dependent::OwnForeignKey, Dependent::OthersForeignKey];
        if let Some(dependent) = inventory::dependent(client, &table, &lost).await? {
            return Err(blocked(to, &format!("Its copy would lack {dependent}")));
        }
        let change = Pending::new(client).await?;
        let draft = change.draft_name();
        let mut beside =
            self.begin_beside(&change, &Step::Drop { table: draft.clone(), marker: marker.clone() }).await?;
        if let Err(error) = make_draft(&mut beside, to, &draft, plan).await {
            change.finish(&mut beside).await?;
            return Err(error);
        }
        beside.give_back().await;
        let mut copied = None;
        if alteration != Alteration::Rebuild {
            let (client, copy) = (self.client().await?, stored(&plan.copy(to, &draft)));
            client.ask(&copy).await?.map_err(|objection| unconvertible(to, objection))?;
            if !plan.users.is_empty() {
                let key = crate::sql::columns::key_names(from).into_iter().map(str::to_owned);
                copied = Some(Checksum::of(client, &table, key.chain(plan.users.clone()).collect()).await?);
            }
        }
        self.stand_ins.insert(quoted(&table), quoted(&draft));
        self.keep(change, Some(Step::Swap { table, marker, draft, copied })).await
    }
}

async fn make_draft(beside: &mut Client, to: &Table, draft: &str, plan: &Plan) -> Result<()> {
    privileges::require_all(&beside.endpoint).await?;
    let table = table_name(&to.name);
    beside.run(&format!("create table {} like {}", identifier(draft), identifier(&table))).await?;
    match beside.ask(&stored(&format!("alter table {} {}", quoted(draft), plan.clauses.join(", ")))).await? {
        Err(Objection::Warning(note)) if note.code == INDEX_SHORTENED => {}
        Err(objection) if BLOCKED.contains(&objection.refusal().code) => {
            return Err(blocked(to, &describe(objection.refusal())));
        }
        answer => answer.map(drop)?,
    }
    if inventory::count_checks(beside, draft).await? < inventory::count_checks(beside, &table).await? {
        let cause = format!("table {} needs a change, which would remove a column's CHECK", to.name);
        return Err(Fault::bad_file(cause, "drop that check, or make it a constraint of the table").into());
    }
    Ok(())
}

fn blocked(table: &Table, reason: &str) -> Error {
    let cause = format!("table {} needs a change that something blocks. {reason}", table.name);
    Fault::bad_file(cause, "drop the index or other object that it names, load again, and then put it back")
        .into()
}

fn unconvertible(table: &Table, objection: Objection) -> Error {
    let has_own_remedy = objection.refusal().code == ROW_TOO_LARGE;
    match Error::from(objection) {
        Error::Fault(fault) if fault.class == blobsluice_model::Class::BadFile && !has_own_remedy => {
            let cause =
                format!("a stored row of {} does not fit its new columns: {}", table.name, fault.cause);
            Fault::bad_file(
                cause,
                "declare that column as `text` in `columns`, or drop the index of yours that refuses it",
            )
            .into()
        }
        other => other,
    }
}
