//! The statements that delete, merge and compare rows.

use std::collections::BTreeMap;

use blobsluice_model::Result;
use blobsluice_model::file::MEMBER_SEPARATOR;
use blobsluice_model::table::Table;

use super::{Datum, SqlSession, columns, quoted};
use crate::store::Rows;

/// Text that sorts after all that starts with `prefix`, short of a name that goes on with two noncharacters.
pub fn past_all_under(prefix: &str) -> String {
    format!("{prefix}{0}{0}", char::MAX)
}

pub fn stage_of(table: &Table) -> String {
    quoted(&format!("stage_{}", table.key.id()))
}

impl SqlSession {
    /// `from` is a table and the start of a condition, with these `parameters`.
    pub(super) async fn delete(
        &mut self,
        from: &str,
        parameters: Vec<Datum>,
        [file, version]: [&str; 2],
        rows: &[Rows],
    ) -> Result<()> {
        let next = parameters.len() + 1;
        let mut tests: Vec<(String, Vec<Datum>, Option<&str>)> = Vec::new();
        let mut by_version: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for rows in rows {
            by_version.entry(rows.row_version.as_deref()).or_default().push(rows.file.clone());
            if rows.with_members {
                let start = rows.file.clone() + MEMBER_SEPARATOR;
                let range = vec![start.as_str().into(), past_all_under(&start).into()];
                tests.push((
                    format!("{file} >= ${next} and {file} < ${}", next + 1),
                    range,
                    rows.row_version.as_deref(),
                ));
            }
        }
        let among = format!("{file} {}", self.dialect.among(next));
        tests.extend(
            by_version
                .into_iter()
                .map(|(version, files)| (among.clone(), vec![Datum::from_iter(files)], version)),
        );
        for (mut test, more, only) in tests {
            let mut parameters = [parameters.clone(), more].concat();
            if let Some(only) = only {
                parameters.push(only.into());
                test += &format!(" and {version} = ${}", parameters.len());
            }
            self.execute(&format!("delete from {from} {test}"), &parameters).await?;
        }
        Ok(())
    }
}

/// The staged rows that count, as `s`: of those with one key, a dataset's last, or else the latest file's last.
fn winners(table: &Table) -> String {
    if !table.is_keyed() {
        return format!("{} s", stage_of(table));
    }
    let by_file = if table.key.dataset.is_empty() { "__modified_at desc, __file desc, " } else { "" };
    let window = format!(
        "partition by {} order by {by_file}__order desc, __line desc",
        columns::primary_key(table).join(", ")
    );
    format!(
        "(select * from (select *, row_number() over ({window}) as __rank from {}) r where __rank = 1) s",
        stage_of(table)
    )
}

/// Whether the row called `new` takes the place of the one called `t`. A file's new version always does.
fn wins(new: &str) -> String {
    format!("({new}.__file = t.__file or ({new}.__modified_at, {new}.__file) > (t.__modified_at, t.__file))")
}

pub fn merge(place: &str, table: &Table) -> Vec<String> {
    let all = columns::all(table);
    let (names, key, winners) =
        (columns::names(all.iter().map(|it| it.0)), columns::primary_key(table).join(", "), winners(table));
    let insert =
        format!("insert into {place} as t ({names}) select {names} from {winners} where __deleted is null");
    if !table.is_keyed() {
        return vec![insert];
    }
    let updates: Vec<_> = all.iter().map(|(name, _)| format!("{0} = excluded.{0}", quoted(name))).collect();
    let upsert = format!("{insert} on conflict ({key}) do update set {}", updates.join(", "));
    if table.key.dataset.is_empty() {
        return vec![format!("{upsert} where {}", wins("excluded"))];
    }
    let stage = stage_of(table);
    // A key that is deleted and then written again comes back with the upsert.
    let delete = format!("delete from {place} where ({key}) in (select {key} from {stage} where __deleted)");
    vec![delete, upsert]
}

/// Before a merge: notes the rows that each file is about to gain and lose. `$1` is the pipeline, `$2` the table's id.
pub fn count_holdings(place: &str, holdings: &str, table: &Table) -> String {
    let (winners, join) = (winners(table), pairs(columns::primary_key(table), "=", " and "));
    let applies = if table.key.dataset.is_empty() {
        format!("t.__line is null or {}", wins("s"))
    } else {
        "true".to_owned()
    };
    let version = if table.layout.version { "s.__version" } else { "cast('' as text)" };
    format!(
        "with moves as (select s.__file as gains, t.__file as loses, {version} as version, s.__deleted as deletes, \
         count(*) as rows from {winners} left join {place} t on {join} where {applies} group by 1, 2, {}4) \
         insert into {holdings} as h (pipeline, id, file, version, rows) select $1, $2, file, version, sum(rows) from \
         (select gains as file, version, rows from moves where deletes is null union all \
         select loses, version, -rows from moves where loses is not null) changes where true group by file, version \
         on conflict (pipeline, id, file, version) do update set rows = h.rows + excluded.rows",
        if table.layout.version { "3, " } else { "" },
    )
}

fn pairs(names: Vec<String>, test: &str, joint: &str) -> String {
    names.iter().map(|name| format!("s.{name} {test} t.{name}")).collect::<Vec<_>>().join(joint)
}

pub fn mismatches(place: &str, table: &Table) -> String {
    let compared =
        columns::all(table).into_iter().filter(|(name, _)| !matches!(*name, "__modified_at" | "__loaded_at"));
    let mut differs = pairs(compared.map(|(name, _)| quoted(name)).collect(), "is distinct from", " or ");
    if table.is_keyed() && table.key.dataset.is_empty() {
        // A key may be held by a later file that has since been replaced or deleted.
        differs = format!("({differs}) and (t.__line is null or {})", wins("s"));
    }
    let test = format!("case when s.__deleted then t.__line is not null else {differs} end");
    let join = pairs(columns::primary_key(table), "=", " and ");
    tally(table, "s", &format!("{} left join {place} t on {join} where {test}", winners(table)))
}

/// How many of the staged keys each file holds in the table.
pub fn tally_of_staged_keys(place: &str, table: &Table) -> String {
    let key = columns::primary_key(table);
    let staged = format!("(select distinct {} from {}) s", key.join(", "), stage_of(table));
    tally(table, "t", &format!("{staged} join {place} t on {}", pairs(key, "=", " and ")))
}

pub fn tally(table: &Table, alias: &str, from: &str) -> String {
    match table.layout.version {
        true => format!("select {alias}.__file, {alias}.__version, count(*) from {from} group by 1, 2"),
        false => format!("select {alias}.__file, '', count(*) from {from} group by 1"),
    }
}
