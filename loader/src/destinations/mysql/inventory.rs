//! Reads what a database has. Names are as `names::table_name` gives them.

use std::collections::HashSet;

use super::client::Client;
use super::columns::{FILE_DIGEST, plain_type};
use super::names::{identifier, restored, stored};
use super::text::literal;
use crate::error::Result;
use crate::sql::names::quoted;
use crate::sql::{MarkedTable, Row};
use crate::transactional::MARKER_PREFIX;

pub struct StoredColumn {
    pub name: String,
    /// As `Naming::type_name` spells it, unless someone has changed it.
    pub type_name: String,
    pub is_generated: bool,
    pub is_nullable: bool,
    pub comment: String,
}

/// The ownership marker of the table or view, which is empty if it has none. `None` if nothing has the name.
pub async fn marker_of(client: &mut Client, table: &str) -> Result<Option<String>> {
    let sql = format!(
        "select if(engine = 'InnoDB', table_comment, '') from information_schema.tables where table_schema = {} and table_name = {}",
        literal(&client.server.database),
        literal(&stored(table))
    );
    Ok(client.run_despite_warnings(&sql).await?.pop().map(|mut row| marker_in(&row.text())))
}

/// A user may add to a table's comment, after a space.
fn marker_in(comment: &str) -> String {
    comment.split(' ').next().filter(|word| word.starts_with(MARKER_PREFIX)).unwrap_or_default().to_owned()
}

pub async fn bears(client: &mut Client, table: &str, marker: &str) -> Result<bool> {
    Ok(marker_of(client, table).await?.as_deref() == Some(marker))
}

pub async fn marked_tables(client: &mut Client) -> Result<HashSet<MarkedTable>> {
    let sql = format!(
        "select table_name, table_comment from information_schema.tables where table_schema = {} and engine = 'InnoDB'",
        literal(&client.server.database)
    );
    let read = |mut row: Row| MarkedTable {
        sql_name: quoted(&restored(&row.text())),
        marker: marker_in(&row.text()),
    };
    Ok(client
        .run_despite_warnings(&sql)
        .await?
        .into_iter()
        .map(read)
        .filter(|table| !table.marker.is_empty())
        .collect())
}

/// All but [`FILE_DIGEST`], in order.
pub async fn columns(client: &mut Client, table: &str) -> Result<Vec<StoredColumn>> {
    let mut columns = Vec::new();
    for mut row in client.run(&format!("show full columns from {}", identifier(table))).await? {
        let [name, reported, collation, nullable, _key, _default, extra, _privileges, comment] =
            std::array::from_fn(|_| row.text());
        let mut type_name = plain_type(&reported).to_owned();
        // Under any other collation, two keys could become one.
        if !collation.is_empty() && collation != client.server.collation() {
            type_name = format!("{reported} collate {collation}");
        }
        let is_generated = extra.contains("VIRTUAL GENERATED") || extra.contains("STORED GENERATED");
        columns.extend((name != FILE_DIGEST).then(|| StoredColumn {
            name: restored(&name),
            type_name,
            is_generated,
            is_nullable: nullable == "YES",
            comment,
        }));
    }
    Ok(columns)
}

pub async fn count_checks(client: &mut Client, table: &str) -> Result<usize> {
    let sql = format!(
        "select 1 from information_schema.table_constraints where table_schema = {} and table_name = {} and constraint_type = 'CHECK'",
        literal(&client.server.database),
        literal(&stored(table))
    );
    Ok(client.run_despite_warnings(&sql).await?.len())
}

/// Things of a user's that are tied to a table.
#[derive(Clone, Copy)]
pub enum Dependent {
    Trigger,
    OwnForeignKey,
    OthersForeignKey,
    View,
}

/// Names the first thing of these kinds that the table has, among those that this user may see.
pub async fn dependent(client: &mut Client, table: &str, kinds: &[Dependent]) -> Result<Option<String>> {
    let (database, name) = (literal(&client.server.database), literal(&stored(table)));
    let keys = "constraint_name from information_schema.referential_constraints";
    for kind in kinds {
        let (what, query) = match kind {
            Dependent::Trigger => (
                "trigger",
                format!(
                    "trigger_name from information_schema.triggers where event_object_schema = {database} and event_object_table = {name}"
                ),
            ),
            Dependent::OwnForeignKey => (
                "foreign key",
                format!("{keys} where constraint_schema = {database} and table_name = {name}"),
            ),
            Dependent::OthersForeignKey => (
                "foreign key",
                format!(
                    "{keys} where unique_constraint_schema = {database} and referenced_table_name = {name}"
                ),
            ),
            Dependent::View => {
                let mention = literal(&format!("`{}`.`{}`", client.server.database, stored(table)));
                (
                    "view",
                    format!(
                        "table_name from information_schema.views where table_schema = {database} and locate({mention}, view_definition)"
                    ),
                )
            }
        };
        if let Some(mut row) = client.run_despite_warnings(&format!("select {query} limit 1")).await?.pop() {
            return Ok(Some(format!("the {what} {}", row.text().escape_debug())));
        }
    }
    Ok(None)
}
