//! Makes and grows tables, one in each transaction and never inside a load (rule 9).

use blobsluice_model::load::{Reshaped, TableQuery};
use blobsluice_model::names::tagged;
use blobsluice_model::table::{Demand, Needs, Table, TableName};
use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result};

use super::PipelineLoader;
use super::prepare::{forget, shape_lock};
use crate::store::{Found, Lock, Session, Store, TableRecord};

const MOST_TABLES: u64 = 50_000;

pub fn tampered(table: &Table, change: &str) -> Fault {
    Fault::needs_person(
        format!("someone changed table {}: {change}", table.name),
        "undo that, or run `resync --rebuild`",
    )
}

impl PipelineLoader {
    pub(super) async fn try_reshape(&self, needs: &Needs) -> Result<Reshaped> {
        let id = needs.key.id();
        let query = TableQuery::Ids(vec![id.clone()]);
        // Several decoders often find the same need, and all but the first can be answered without a lock.
        if let Some(mut reader) = self.reader().await?
            && let Some(record) = reader.tables(&query).await?.pop().filter(|record| !record.mark.is_empty())
            && record.table.grown(needs)? == record.table
        {
            return Ok(Reshaped { table: record.table, warnings: Vec::new() });
        }
        let mut session = self.store().await?.write().await?;
        session.lock(&[(shape_lock(&self.pipeline.name, &id), Lock::Exclusive)]).await?;
        let reshaped = match session.tables(&query).await?.pop() {
            Some(record) if !record.mark.is_empty() => match session.find(&record).await? {
                Found::Ours(None) => grow(&mut *session, record, needs).await?,
                Found::Ours(Some(change)) => return Err(tampered(&record.table, &change)),
                Found::Nothing | Found::Foreign => {
                    forget(&mut *session, record).await?;
                    session.commit().await?;
                    return Err(Fault::moved("the table was dropped"));
                }
            },
            dropped => self.create(&mut *session, needs, dropped.map_or(0, |it| it.table.revision)).await?,
        };
        session.commit().await?;
        Ok(reshaped)
    }

    async fn create(&self, session: &mut dyn Session, needs: &Needs, revision: u64) -> Result<Reshaped> {
        let mut table =
            Table { revision: revision + 1, ..Table::new(needs.key.clone(), needs.layout.clone()) }
                .grown(needs)?;
        (table.name, table.capacity) = (session.allowed_name(&table.name), session.capacity());
        // Two transactions that make one schema, or take one name, fail in the catalogue.
        session.lock(&[("names".to_owned(), Lock::Exclusive)]).await?;
        if revision == 0 && session.count_new_table().await? > MOST_TABLES {
            return Err(Fault::needs_person(
                format!("the pipeline has {MOST_TABLES} tables, which is the most that it may"),
                "let files share tables, with another `mapping`",
            ));
        }
        let holder = session.table_named(&table.name).await?;
        if holder.as_ref().is_some_and(|holder| holder.pipeline == self.pipeline.name) {
            table.name = TableName { name: tagged(&table.name.name, &table.key.id()), ..table.name };
        } else if let Some(other) = holder {
            if matches!(session.find(&other).await?, Found::Ours(_)) {
                return Err(taken(&table, &format!("belongs to the pipeline `{}`", other.pipeline)));
            }
            forget(session, other).await?;
        }
        let mark = format!("_blobsluice_{:032x}", fastrand::u128(..));
        let record = TableRecord { pipeline: self.pipeline.name.clone(), table, mark };
        if session.find(&record).await? != Found::Nothing {
            return Err(taken(&record.table, "was not made by this pipeline"));
        }
        session.create_table(&record).await?;
        session.put_table(&record).await?;
        session.note(Some(&record.table.name), &format!("made table {}", record.table.name)).await?;
        Ok(Reshaped { table: record.table, warnings: Vec::new() })
    }
}

fn taken(table: &Table, how: &str) -> Fault {
    Fault::needs_person(
        format!("table {} {how}, and is left alone", table.name),
        "give the rule another `table` or `schema`, or drop or rename that table",
    )
}

async fn grow(session: &mut dyn Session, record: TableRecord, needs: &Needs) -> Result<Reshaped> {
    let (before, mut table) = (&record.table, record.table.grown(needs)?);
    if table == *before {
        return Ok(Reshaped { table, warnings: Vec::new() });
    }
    table.revision += 1;
    let mut declared = table.feeding(needs);
    declared.retain(|(_, field)| field.demand == Demand::Exactly);
    for (position, (was, now)) in before.columns.iter().zip(&mut table.columns).enumerate() {
        let becomes_float = now.kind == ColumnType::Float && was.kind != now.kind && was.kind.is_number();
        if becomes_float
            && declared.iter().all(|(at, _)| *at != position)
            && session.is_beyond_float(before, position).await?
        {
            now.become_decimal();
        }
    }
    let (mut changes, mut warnings) = (Vec::new(), Vec::new());
    for (position, column) in table.columns.iter().enumerate() {
        let (name, now) = (&column.name, column.kind);
        match before.columns.get(position).map(|column| column.kind) {
            None => changes.push(format!("added {name} ({now})")),
            Some(was) if was == now && *column != before.columns[position] => {
                changes.push(format!("{name} stays {now}, and takes floats too"))
            }
            Some(was) if was == now => {}
            Some(was) => {
                changes.push(format!("{name} went from {was} to {now}"));
                let consequence = match now {
                    _ if was == ColumnType::Untyped => continue,
                    ColumnType::Text => "its earlier values were cast, and `resync` restores their spelling",
                    ColumnType::Float if declared.iter().any(|(at, _)| *at == position) => {
                        "as declared, its earlier values were rounded to the nearest binary float"
                    }
                    _ => continue,
                };
                warnings
                    .push(format!("column {name} of {} went from {was} to {now}: {consequence}", table.name));
            }
        }
    }
    changes.extend((table.layout != before.layout).then(|| "added columns of blobsluice's own".to_owned()));
    let grown = TableRecord { table, ..record.clone() };
    session.grow_table(before, &grown).await?;
    session.put_table(&grown).await?;
    session
        .note(Some(&before.name), &format!("changed table {}: {}", before.name, changes.join(", ")))
        .await?;
    Ok(Reshaped { table: grown.table, warnings })
}
