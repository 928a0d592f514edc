//! Converts a table's stored values to the types that its rules declare.

use std::collections::BTreeMap;

use blobsluice_config::{ColumnRule, Pipeline, Rule, Target};
use blobsluice_model::Fault;
use blobsluice_model::load::Outline;
use blobsluice_model::retype::ValueConverter;
use blobsluice_model::table::{Column, Table};
use blobsluice_model::types::ColumnType;

use super::news::tell_of_table;
use super::sessions::Sessions;
use super::table_change::{files_of, lock_intact_table};
use crate::error::Result;
use crate::transactional::{Access, Conversion, Session, TableRecord};

/// Makes the converter of the column at a position, from each rule that feeds it and what that declares of it.
pub type NewConverter = fn(&Table, usize, ColumnType, &[(&Rule, ColumnRule)]) -> Box<dyn ValueConverter>;

pub async fn retype(sessions: &Sessions, id: &str, new_converter: NewConverter) -> Result<Outline> {
    let pipeline = &sessions.pipeline;
    let mut session = sessions.open(Access::LongWrite).await?;
    let old = lock_intact_table(&mut *session, &pipeline.name, id).await?;
    let targets = feeding_targets(&mut *session, pipeline, &old).await?;
    let mut new =
        TableRecord { table: Table { revision: old.table.revision + 1, ..old.table.clone() }, ..old.clone() };
    let (mut conversions, mut changes) = (Vec::new(), Vec::new());
    for (position, rules) in declarations(pipeline, &old.table, &targets) {
        let column = &old.table.columns[position];
        let Some(kind) = rules.iter().find_map(|(_, declared)| declared.kind).map(ColumnType::from) else {
            continue;
        };
        if kind == ColumnType::Text
            && kind != column.kind
            && old.table.respelled_keys().any(|key| key == position)
        {
            let cause = format!(
                "the key {} of {} is {}, and as text its values would no longer match the files' spelling",
                column.name, old.table.name, column.kind
            );
            return Err(Fault::needs_person(cause, "keep its type, or run `resync --rebuild`").into());
        } else if kind != column.kind {
            changes.push(format!("{} went from {} to {kind}", column.name, column.kind));
            let mut converter = new_converter(&old.table, position, kind, &rules);
            if old.table.bind(&old.table.layout.key).contains(&Some(position)) {
                converter = Box::new(KeyConverter(converter));
            }
            conversions.push(Conversion { position, converter });
            new.table.columns[position] = Column { kind, takes_floats: false, ..column.clone() };
        }
    }
    let name = &old.table.name;
    if conversions.is_empty() {
        let warning =
            format!("every column of {name} that a rule's `columns` declares has that type already");
        return Ok(Outline { changes, warnings: vec![warning] });
    }
    session.retype_table(&old.table, &new, conversions).await?;
    session.put_table(&new).await?;
    let text = format!("retyped table {name}: {}", changes.join(", "));
    tell_of_table(&mut *session, pipeline, name, &text).await?;
    let mut counts = session.changes_under(&new, "").await?;
    counts.retain(|_, rows| *rows > 0);
    session.note_changes(&new, counts);
    session.commit().await?;
    Ok(Outline { changes: vec![text], warnings: Vec::new() })
}

/// No part of a key may become NULL.
struct KeyConverter(Box<dyn ValueConverter>);

impl ValueConverter for KeyConverter {
    fn kind(&self) -> ColumnType {
        self.0.kind()
    }

    fn convert(&mut self, stored: &str) -> Result<Option<Vec<u8>>, String> {
        self.0
            .convert(stored)?
            .map(Some)
            .ok_or_else(|| format!("{stored:?} would be NULL, and is part of the key"))
    }

    fn finish(&self) -> Result<(), String> {
        self.0.finish()
    }
}

/// One for each rule that sends files to the table.
async fn feeding_targets(
    session: &mut dyn Session,
    pipeline: &Pipeline,
    record: &TableRecord,
) -> Result<Vec<Target>> {
    let (key, mut query) = (&record.table.key, files_of(session, record).await?);
    let (id, mut found) = (key.id(), pipeline.fixed_targets());
    let mut by_rule = BTreeMap::new();
    loop {
        let feeds = |target: &Target| {
            target.table == *key || (!key.dataset.is_empty() && target.table.dataset == key.dataset)
        };
        by_rule.extend(found.into_iter().filter(feeds).map(|target| (target.rule, target)));
        let page = session.files(&query).await?;
        let Some((last, _)) = page.last() else { return Ok(by_rule.into_values().collect()) };
        query.after = last.key();
        found = page.iter().flat_map(|(file, entry)| pipeline.targets_feeding(file, entry, &id)).collect();
    }
}

/// By a column's position. A masked column is text, whatever type its clear values are declared to have.
fn declarations<'a>(
    pipeline: &'a Pipeline,
    table: &Table,
    targets: &[Target],
) -> BTreeMap<usize, Vec<(&'a Rule, ColumnRule)>> {
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for target in targets {
        for (name, declared) in
            pipeline.declared_columns(target).into_iter().filter(|(_, it)| !it.is_withheld())
        {
            if let [Some(position)] = table.bind(&[name])[..] {
                all.entry(position).or_default().push((&pipeline.rules()[target.rule], declared));
            }
        }
    }
    all
}
