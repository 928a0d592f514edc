//! Grows a table that exists, and says what changed.

use blobsluice_config::Pipeline;
use blobsluice_model::load::Reshaped;
use blobsluice_model::table::{Demand, Layout, Needs, Table};
use blobsluice_model::types::ColumnType;

use super::news::tell_of_table;
use crate::error::Result;
use crate::transactional::{Session, TableRecord};

/// Adds and widens columns until the table meets `needs`. The caller holds the table's lock alone, and commits.
pub async fn grow(
    session: &mut dyn Session,
    pipeline: &Pipeline,
    record: TableRecord,
    needs: &Needs,
) -> Result<Reshaped> {
    let before = &record.table;
    let mut table = before.grown(needs)?;
    if table == *before {
        return Ok(Reshaped { table, warnings: Vec::new() });
    }
    table.revision += 1;

    let declared = declared_positions(&table, needs);
    for (position, (old, new)) in before.columns.iter().zip(&mut table.columns).enumerate() {
        let becomes_float = new.kind == ColumnType::Float && old.kind != new.kind && old.kind.is_number();
        // Unless the rule declares a float, the column becomes decimal where a float would change a stored value.
        if becomes_float && !declared.contains(&position) && session.is_beyond_float(before, position).await?
        {
            new.become_decimal();
        }
    }

    let text = format!("changed table {}: {}", before.name, describe_changes(before, &table).join(", "));
    let warnings = warnings(before, &table, &declared);
    let grown = TableRecord { table, ..record.clone() };
    session.grow_table(before, &grown).await?;
    session.put_table(&grown).await?;
    tell_of_table(session, pipeline, &before.name, &text).await?;
    Ok(Reshaped { table: grown.table, warnings })
}

/// The positions of the columns whose type the rule declares.
fn declared_positions(table: &Table, needs: &Needs) -> Vec<usize> {
    let fields = table.bound_fields(needs).into_iter();
    fields.filter(|(_, field)| field.demand == Demand::Exactly).map(|(position, _)| position).collect()
}

pub fn describe_changes(before: &Table, after: &Table) -> Vec<String> {
    let mut changes = Vec::new();
    for (position, column) in after.columns.iter().enumerate() {
        let (name, kind) = (&column.name, column.kind);
        match before.columns.get(position) {
            None => changes.push(format!("added {name} ({kind})")),
            Some(old) if old == column => {}
            Some(old) if old.kind == kind => {
                changes.push(format!("{name} stays {kind}, and takes floats too"))
            }
            Some(old) => changes.push(format!("{name} went from {} to {kind}", old.kind)),
        }
    }
    if after.layout.order_by != before.layout.order_by {
        changes
            .push(format!("its `order_by` is now {}", after.layout.order_by.as_deref().unwrap_or("unset")));
    }
    if after.layout != (Layout { order_by: after.layout.order_by.clone(), ..before.layout.clone() }) {
        changes.push("added columns of blobsluice's own".to_owned());
    }
    changes
}

/// A warning for each column whose stored values the change of type has respelled or rounded.
fn warnings(before: &Table, after: &Table, declared: &[usize]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (position, (old, new)) in before.columns.iter().zip(&after.columns).enumerate() {
        if old.kind == new.kind || old.kind == ColumnType::Untyped {
            continue;
        }
        let consequence = match new.kind {
            ColumnType::Text => "its earlier values were cast, and `resync` restores their spelling",
            ColumnType::Float if declared.contains(&position) => {
                "as declared, its earlier values were rounded to the nearest binary float"
            }
            _ => continue,
        };
        warnings.push(format!(
            "column {} of {} went from {} to {}: {consequence}",
            new.name, after.name, old.kind, new.kind
        ));
    }
    warnings
}
