//! Changes the start of files' paths, in the ledger and in every table, in one transaction.

use blobsluice_config::Pipeline;
use blobsluice_model::Fault;
use blobsluice_model::file::FileId;
use blobsluice_model::load::{FileQuery, Group, Outline, Plan, PropertySwap, TableQuery};
use blobsluice_model::report::counted;
use blobsluice_model::sources::{FileMove, Locations, SOURCES_PROPERTY, source_prefix};
use blobsluice_model::table::TableKey;

use super::rekey::{NewKeys, next_revision, rekey_entries, replace_record};
use super::sessions::Sessions;
use super::settings::SettingsRecorder;
use super::table_change::{lock_intact_table, lock_page};
use super::{locks, properties};
use crate::error::Result;
use crate::transactional::{Access, LockMode, Locks, Session, TableRecord};

pub async fn move_files(
    sessions: &Sessions,
    settings: &SettingsRecorder,
    file_move: &FileMove,
    swap: &PropertySwap,
) -> Result<Outline> {
    let pipeline = &sessions.pipeline;
    let mut session = sessions.open(Access::LongWrite).await?;
    let ids = table_ids(&mut *session).await?;
    session
        .lock(&Locks::from_iter(ids.iter().map(|id| (locks::table(&pipeline.name, id), LockMode::Exclusive))))
        .await?;
    session.lock(&locks::exclusive(locks::NAMES)).await?;
    settings.lock_out_loads(&mut *session).await?;
    if table_ids(&mut *session).await? != ids
        || !properties::swap(&mut *session, &pipeline.name, swap).await?
    {
        return Err(Fault::moved("the pipeline's tables or sources have changed").into());
    }
    let count = move_entries(&mut *session, file_move).await?;
    let mut keys = NewKeys::new();
    for id in ids {
        let record = lock_intact_table(&mut *session, &pipeline.name, &id).await?;
        let key = move_table(&mut *session, &record, file_move).await?;
        keys.extend((key != record.table.key).then_some((id, (record.table.key, key))));
    }
    if !keys.is_empty() {
        rekey_entries(&mut *session, pipeline, FileQuery::of(Group::Under(file_move.to.clone())), &keys)
            .await?;
    }
    let text = format!("moved {} from `{}*` to `{}*`", counted(count, "file"), file_move.from, file_move.to);
    session.tell(text.clone());
    session.commit().await?;
    Ok(Outline { changes: vec![text], warnings: Vec::new() })
}

async fn table_ids(session: &mut dyn Session) -> Result<Vec<String>> {
    let records = session.tables(&TableQuery::All).await?.into_iter();
    let mut ids: Vec<_> =
        records.filter(|record| !record.is_dropped()).map(|record| record.table.key.id()).collect();
    ids.sort_unstable();
    Ok(ids)
}

/// Returns how many there were.
async fn move_entries(session: &mut dyn Session, file_move: &FileMove) -> Result<u64> {
    let steps =
        if file_move.contested().is_some() { file_move.by_detour().into() } else { vec![file_move.clone()] };
    let mut count = 0;
    for step in steps {
        let mut query = FileQuery::of(Group::Under(step.from.clone()));
        count = 0;
        while let Some(page) = lock_page(session, &mut query).await? {
            let files: Vec<_> = page.iter().map(|(file, _)| file).collect();
            vacate(session, &files, &step).await?;
            session.move_entries(&files, &step).await?;
            count += files.len() as u64;
        }
    }
    Ok(count)
}

/// Removes the entries that have the files' new paths. It fails if one of them has rows.
async fn vacate(session: &mut dyn Session, files: &[&FileId], file_move: &FileMove) -> Result<()> {
    let moved =
        files.iter().filter_map(|&file| Some(FileId { path: file_move.moved(&file.path)?, ..file.clone() }));
    let moved: Vec<_> = moved.collect();
    let mut in_the_way = Vec::new();
    for (file, entry) in moved.iter().zip(session.entries(&Vec::from_iter(&moved)).await?) {
        if entry.contents.is_in_place() {
            let cause = format!(
                "{} is loaded already, so the same file under its earlier path cannot move there",
                file.path
            );
            return Err(Fault::needs_person(
                cause,
                "run `resync --rebuild --force`, which keeps only the files that are there now",
            )
            .into());
        }
        in_the_way.extend((entry.revision > 0).then_some(file));
    }
    session.remove_entries(&in_the_way).await
}

/// Returns the table's new key, which has a path in it under `mapping: files`.
async fn move_table(session: &mut dyn Session, old: &TableRecord, file_move: &FileMove) -> Result<TableKey> {
    let before = session.changes_under(old, &file_move.from).await?;
    let origin = file_move.moved(&old.table.key.origin).filter(|_| old.table.layout.single_file);
    if before.is_empty() && origin.is_none() {
        return Ok(old.table.key.clone());
    }
    let mut new = old.clone();
    new.table.key.origin = origin.unwrap_or(new.table.key.origin);
    new.table.revision = next_revision(session, old, &new.table.key).await?.ok_or_else(|| {
        let cause = format!("the file of {} is loaded under its new path too", old.table.name);
        Fault::needs_person(cause, "`drop` one of its two tables")
    })?;
    session.move_rows(&new.table, file_move).await?;
    replace_record(session, old, &new, |file| file_move.moved(file)).await?;
    let emptied = before.iter().filter(|(_, rows)| **rows > 0).map(|(file, _)| (file.clone(), 0));
    let moved = before.iter().filter_map(|(file, rows)| Some((file_move.moved(file)?, *rows)));
    session.note_changes(&new, emptied.collect());
    session.note_changes(&new, moved.collect());
    Ok(new.table.key)
}

/// Fails if the ledger's files have moved to other paths than this pipeline gives the plan's, which would double them.
pub async fn require_same_paths(session: &mut dyn Session, pipeline: &Pipeline, plan: &Plan) -> Result<()> {
    let Some(recorded) = session.property(SOURCES_PROPERTY).await? else { return Ok(()) };
    let recorded: Locations = serde_json::from_str(&recorded).map_err(Fault::bug)?;
    for (name, source) in &pipeline.sources {
        let is_recorded =
            recorded.get(name).is_some_and(|it| it.container.is_none() == source.spans_containers());
        let prefix = source_prefix(name);
        if !is_recorded && plan.files.iter().any(|planned| planned.write.file.path.starts_with(&prefix)) {
            let fault =
                Fault::passing("the ledger has other sources for this pipeline than this process has");
            return Err(fault
                .with_remedy("stop whatever runs the earlier ones; the next scan records new ones")
                .into());
        }
    }
    Ok(())
}
