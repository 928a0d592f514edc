//! Gives a table another name, with all that the ledger knows of it.

use blobsluice_config::Pipeline;
use blobsluice_model::Fault;
use blobsluice_model::load::{FileQuery, Outline, TableQuery};
use blobsluice_model::table::{Table, TableKey, TableName};

use super::locks;
use super::news::tell_of_table;
use super::rekey::{NewKeys, next_revision, rekey_entries, replace_record};
use super::sessions::Sessions;
use super::table_change::{files_of, lock_intact_table};
use crate::error::Result;
use crate::transactional::{Access, Session, TableRecord, TableState};

pub async fn rename(sessions: &Sessions, id: &str, to: &TableName) -> Result<Outline> {
    let pipeline = &sessions.pipeline;
    let mut session = sessions.open(Access::LongWrite).await?;
    let old = lock_intact_table(&mut *session, &pipeline.name, id).await?;
    refuse_clients(&mut *session, &old.table).await?;
    let files = files_of(&mut *session, &old).await?;
    let routed = routed_key(&mut *session, pipeline, &old.table, files.clone(), to).await?;
    let key = routed.clone().unwrap_or_else(|| old.table.key.renamed(to));
    let name = session.allowed_name(&Table::new(key.clone(), old.table.layout.clone()).name);

    let revision = next_revision(&mut *session, &old, &key).await?.ok_or_else(|| taken(&name))?;
    session.lock(&locks::exclusive(locks::NAMES)).await?;
    let table = Table { key: key.clone(), name, revision, ..old.table.clone() };
    let is_recorded = session.table_named(&table.name).await?.is_some();
    if is_recorded
        || session.inspect(&TableRecord::new(&pipeline.name, table.clone())).await? != TableState::Missing
    {
        return Err(taken(&table.name).into());
    }
    let new = session.rename_table(&old, table).await?;
    replace_record(&mut *session, &old, &new, |_| None).await?;
    let keys = NewKeys::from([(id.to_owned(), (old.table.key.clone(), key.clone()))]);
    rekey_entries(&mut *session, pipeline, files, &keys).await?;
    if !key.dataset.is_empty() {
        session.rename_dataset(&old.table.key.dataset, &key.dataset).await?;
    }
    let text = format!("renamed table {} to {}", old.table.name, new.table.name);
    tell_of_table(&mut *session, pipeline, &new.table.name, &text).await?;

    session.lock_sequence().await?;
    let counts = session.changes_under(&old, "").await?;
    session.remove_changes(&old).await?;
    session.note_changes(&new, counts);
    session.commit().await?;
    let warning =
        format!("no rule sends its files to {to} yet; change `table` or `schema` before the next scan");
    Ok(Outline { changes: vec![text], warnings: Vec::from_iter(routed.is_none().then_some(warning)) })
}

/// The key under which the rules now send the table's files to `to`.
async fn routed_key(
    session: &mut dyn Session,
    pipeline: &Pipeline,
    table: &Table,
    files: FileQuery,
    to: &TableName,
) -> Result<Option<TableKey>> {
    let (id, page) = (table.key.id(), session.files(&files).await?);
    let targets = page.iter().flat_map(|(file, entry)| pipeline.targets_feeding(file, entry, &id));
    let mut keys =
        targets.map(|target| target.table).chain(pipeline.fixed_targets().into_iter().map(|it| it.table));
    Ok(keys.find(|key| (&key.schema, &key.name) == (&to.schema, &to.name)))
}

async fn refuse_clients(session: &mut dyn Session, table: &Table) -> Result<()> {
    let dataset = &table.key.dataset;
    if dataset.is_empty() {
        return Ok(());
    }
    let is_of_client = |key: &TableKey| {
        key.dataset == *dataset && TableKey { dataset: String::new(), ..key.clone() }.id() != *dataset
    };
    if session.tables(&TableQuery::All).await?.iter().any(|record| is_of_client(&record.table.key)) {
        let cause = format!("{} belongs to a dataset that has a table for each client", table.name);
        return Err(Fault::needs_person(cause, "keep its name, and give it a view under the new one").into());
    }
    Ok(())
}

fn taken(name: &TableName) -> Fault {
    Fault::needs_person(
        format!("there is a table {name} already"),
        format!(
            "choose another name; or if a sync has made it and its files are all still there, run `drop --table {name}` \
             and then this again, with the pipeline paused"
        ),
    )
}
