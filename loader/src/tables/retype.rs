//! Works out the new values of the columns that get another type. Each distinct value is converted once.

use blobsluice_model::table::{Capacity, Table};
use blobsluice_model::types::ColumnType::{self, Integer, Text};

use crate::error::Result;
use crate::sql::names::{conversion_table, quoted};
use crate::sql::{BatchColumn, Cell, SqlSession, columns};
use crate::transactional::{Conversion, key_collision, misfit};

const PAGE_VALUES: u64 = 1000;

/// Makes and fills the column's `names::conversion_table`.
pub async fn convert(session: &mut SqlSession, table: &Table, conversion: &mut Conversion) -> Result<()> {
    let (dialect, column, kind) =
        (session.dialect, &table.columns[conversion.position], conversion.converter.kind());
    let (name, spelled) = (dialect.sql_name(&table.name), spelled(session, table, conversion.position));
    let (spellings, conversions) =
        (quoted(&format!("spellings_{}", conversion.position)), conversion_table(conversion.position));
    let mut statements = dialect.create_lookup_table(&spellings, &[("number", Integer), ("spelling", Text)]);
    statements.extend(dialect.create_lookup_table(&conversions, &[("spelling", Text), ("converted", kind)]));
    let distinct = format!(
        "select distinct {spelled} as spelling from {name} t where t.{} is not null",
        quoted(&column.name)
    );
    statements.push(
        format!("insert into {spellings} select row_number() over (), spelling from ({distinct}) d").into(),
    );
    session.execute_all(statements).await?;

    let page = format!("select spelling from {spellings} where number > $1 and number <= $2");
    for start in (0..).step_by(PAGE_VALUES as usize) {
        let rows = session.connection.query(&page, &[start.into(), (start + PAGE_VALUES).into()]).await?;
        let texts: Vec<_> = rows.into_iter().map(|mut row| row.text()).collect();
        if texts.is_empty() {
            break;
        }
        let mut values = Vec::new();
        for text in &texts {
            let converted = conversion.converter.convert(&dialect.respelled(text, column.kind));
            match converted.and_then(|value| held_by(session.capacity, kind, text, value)) {
                Ok(value) => values.push(value),
                Err(reason) => {
                    let sql = format!("select __file, __line from {name} t where {spelled} = $1 limit 1");
                    let row = session.connection.query(&sql, &[text.as_str().into()]).await?.pop();
                    let (file, line) = row.map(|mut row| (row.text(), row.number())).unwrap_or_default();
                    return Err(misfit(table, &file, line, &reason).into());
                }
            }
        }
        let texts: Vec<_> = texts.iter().map(|text| Cell::Bytes(text.as_bytes())).collect();
        let values: Vec<_> = values.iter().map(|value| Cell::of(kind, value.as_deref())).collect();
        let columns = [
            BatchColumn::of_cells("spelling", Text, &texts),
            BatchColumn::of_cells("converted", kind, &values),
        ];
        session.connection.bulk_insert(&conversions, &columns, texts.len()).await?;
    }
    Ok(conversion.finish(table)?)
}

/// The converted value, or the reason why the Destination cannot hold it.
fn held_by(
    capacity: Capacity,
    kind: ColumnType,
    text: &str,
    value: Option<Vec<u8>>,
) -> Result<Option<Vec<u8>>, String> {
    match value.as_ref().and_then(|value| capacity.exceeded_by(kind, value)) {
        None => Ok(value),
        Some(limit) => Err(format!("`{text:.100}` is beyond what the Destination holds: {limit}")),
    }
}

/// Fails if two rows would have one key once the columns at these positions are converted.
pub async fn require_distinct_keys(
    session: &mut SqlSession,
    table: &Table,
    positions: &[usize],
) -> Result<()> {
    let (mut key, mut joins, mut shown) = (Vec::new(), String::new(), Vec::new());
    for name in columns::key_names(table) {
        match positions.iter().find(|position| table.columns[**position].name == name) {
            Some(&position) => {
                let (conversions, spelled) = (conversion_table(position), spelled(session, table, position));
                joins += &format!(" join {conversions} on {conversions}.spelling = {spelled}");
                key.push(format!("{conversions}.converted"));
                shown.push(spelled);
            }
            None => key.push(format!("t.{}", quoted(name))),
        }
    }
    if shown.is_empty() {
        return Ok(());
    }
    let (shown, name) = (shown.join(" || ', ' || "), session.dialect.sql_name(&table.name));
    let sql = format!(
        "select min({shown}), max({shown}) from {name} t{joins} group by {} having count(*) > 1 limit 1",
        key.join(", ")
    );
    match session.connection.query(&sql, &[]).await?.pop() {
        Some(mut row) => Err(key_collision(table, Some([row.text(), row.text()])).into()),
        None => Ok(()),
    }
}

/// The value of the column at this position in the row `t`.
fn spelled(session: &SqlSession, table: &Table, position: usize) -> String {
    let column = &table.columns[position];
    session.dialect.spelled(&format!("t.{}", quoted(&column.name)), column.kind)
}
