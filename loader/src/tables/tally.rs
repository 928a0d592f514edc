//! Counts rows by their file and version.

use blobsluice_model::load::Tally;
use blobsluice_model::table::Table;

use crate::error::Result;
use crate::ledger::holdings;
use crate::sql::{Datum, SqlSession, tallies};
use crate::transactional::{Miscount, TallyPage};

/// A page of tallies ends with the file that has its row of this number, which bounds both its size and its time.
const PAGE_ROWS: u32 = 10_000;

/// `from` is all that follows that word in the query, and `alias` names the item in it whose rows are counted.
pub async fn count_rows(
    session: &mut SqlSession,
    table: &Table,
    alias: &str,
    from: &str,
    parameters: &[Datum],
) -> Result<Vec<Tally>> {
    let sql = if table.layout.version {
        format!("select {alias}.__file, {alias}.__version, count(*) from {from} group by 1, 2")
    } else {
        format!("select {alias}.__file, '', count(*) from {from} group by 1")
    };
    session.connection.query(&sql, parameters).await.map(tallies)
}

/// Does what `TableChecks::tally_page` promises.
pub async fn page(session: &mut SqlSession, table: &Table, start: &str) -> Result<TallyPage> {
    let name = session.dialect.sql_name(&table.name);
    if table.is_keyed() {
        let mut parameters = vec![session.pipeline_name(), table.key.id().into(), start.into()];
        let later = format!("{} and file > $3", holdings::source(session));
        let next = next_start(session, "file", &later, &parameters).await?;
        let mut sql = format!(r#"{} and "rows" <> 0 and file >= $3"#, holdings::select(session));
        if let Some(next) = &next {
            sql += " and file < $4";
            parameters.push(next.as_str().into());
        }
        return Ok(TallyPage { tallies: tallies(session.connection.query(&sql, &parameters).await?), next });
    }
    let mut parameters = vec![start.into()];
    let mut next = None;
    if !table.layout.single_file {
        next = next_start(session, "__file", &format!("{name} where __file > $1"), &parameters).await?;
    }
    let mut from = format!("{name} t where __file >= $1");
    if let Some(next) = &next {
        from += " and __file < $2";
        parameters.push(next.as_str().into());
    }
    Ok(TallyPage { tallies: count_rows(session, table, "t", &from, &parameters).await?, next })
}

/// The value that `column` has one page further on in `from`, if there are that many rows.
async fn next_start(
    session: &mut SqlSession,
    column: &str,
    from: &str,
    parameters: &[Datum],
) -> Result<Option<String>> {
    let order = session.dialect.in_index_order(column);
    let sql = format!("select {column} from {from} {order} limit 1 offset {PAGE_ROWS}");
    Ok(session.connection.query(&sql, parameters).await?.pop().map(|mut row| row.text()))
}

/// Does what `TableChecks::miscounted_holdings` promises. One statement sees one moment.
pub async fn miscounted_holdings(
    session: &mut SqlSession,
    table: &Table,
    is_lost: bool,
    limit: usize,
) -> Result<(Vec<Miscount>, u64)> {
    let mut counts =
        format!(r#"select file, version, 0 as found, "rows" as expected from {}"#, holdings::source(session));
    if !is_lost {
        let (version, groups) = if table.layout.version { ("__version", "1, 2") } else { ("''", "1") };
        let name = session.dialect.sql_name(&table.name);
        counts += &format!(" union all select __file, {version}, count(*), 0 from {name} group by {groups}");
    }
    let (found, expected) = (session.dialect.integer_sum("found"), session.dialect.integer_sum("expected"));
    let sql = format!(
        "select file, {found}, {expected}, count(*) over () from ({counts}) counts group by file, version \
         having sum(found) <> sum(expected) order by file limit {limit}"
    );
    let (mut miscounts, mut total) = (Vec::new(), 0);
    for mut row in session.connection.query(&sql, &[session.pipeline_name(), table.key.id().into()]).await? {
        miscounts.push(Miscount { file: row.text(), found: row.number(), expected: row.number() });
        total = row.number();
    }
    Ok((miscounts, total))
}
