//! Which staged rows count, and which stored rows they replace. Merges and comparisons share these parts of a query,
//! in which `s` is a staged row and `t` a row of the table.

use blobsluice_model::table::Table;
use blobsluice_model::types::ColumnType;

use super::columns;
use super::dialect::Naming;
use super::names::{quoted, staging_table};

/// Whether the table belongs to a dataset, whose files load in their own order, so that a later row always wins.
/// In any other keyed table, the greatest value of `order_by` wins, and then the file that was modified last.
pub fn is_ordered(table: &Table) -> bool {
    !table.key.dataset.is_empty()
}

/// A `from` item with the one staged row that counts for each key, as `s`. `Statements::remove_losing_rows` must
/// have run.
pub fn winning_rows(dialect: &dyn Naming, table: &Table) -> String {
    let staging = staging_table(table);
    if !table.is_keyed() || dialect.stages_only_winners() {
        return format!("{staging} s");
    }
    let window = ranking(dialect, table);
    format!(
        "(select * from (select *, row_number() over ({window}) as __rank from {staging}) r where __rank = 1) s"
    )
}

/// The window in which the staged row that counts for a key comes first.
pub fn ranking(dialect: &dyn Naming, table: &Table) -> String {
    let key = columns::primary_key(table).join(", ");
    let latest_file = if is_ordered(table) { "" } else { "__modified_at desc, __file desc, " };
    let greatest = order_value(dialect, table, "")
        .map(|value| format!("{value} is null, {value} desc, "))
        .unwrap_or_default();
    format!("partition by {key} order by {greatest}{latest_file}__order desc, __line desc")
}

/// A test that the row called `new` replaces `t`, in a table that is not [ordered](is_ordered). Where `order_by` does
/// not decide, it does if its file is a new version of the same file, or was modified later.
pub fn supersedes(dialect: &dyn Naming, table: &Table, new: &str) -> String {
    let is_later = format!(
        "({new}.__file = t.__file or ({new}.__modified_at, {new}.__file) > (t.__modified_at, t.__file))"
    );
    let Some((new, old)) =
        order_value(dialect, table, &format!("{new}.")).zip(order_value(dialect, table, "t."))
    else {
        return is_later;
    };
    format!(
        "(case when {new} = {old} or ({new} is null and {old} is null) then {is_later} \
         else coalesce({new} > {old}, {old} is null) end)"
    )
}

/// A query for what a merge is about to do. Each row has the file that takes keys, the one that loses them or NULL, their
/// version, how many keys they are, and how many of those are deleted.
pub fn moves(dialect: &dyn Naming, table: &Table) -> String {
    let takes_effect = if is_ordered(table) {
        "true".to_owned()
    } else {
        format!("t.__line is null or {}", supersedes(dialect, table, "s"))
    };
    let (version, groups) = if table.layout.version { ("s.__version", "1, 2, 3") } else { ("''", "1, 2") };
    format!(
        "select s.__file, t.__file, {version}, count(*), count(s.__deleted) from {} left join {} t on {} \
         where {takes_effect} group by {groups}",
        winning_rows(dialect, table),
        dialect.sql_name(&table.name),
        same_key(table)
    )
}

/// The value of `order_by` in the row whose columns start with `prefix`.
fn order_value(dialect: &dyn Naming, table: &Table, prefix: &str) -> Option<String> {
    let column = table.order_column()?;
    let value = format!("{prefix}{}", quoted(&column.name));
    Some(if matches!(column.kind, ColumnType::Text | ColumnType::Untyped) {
        dialect.in_byte_order(&value)
    } else {
        value
    })
}

/// A test that `s` and `t` have the same primary key.
pub fn same_key(table: &Table) -> String {
    let tests: Vec<_> =
        columns::primary_key(table).iter().map(|name| format!("s.{name} = t.{name}")).collect();
    tests.join(" and ")
}
