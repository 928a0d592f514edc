//! Which staged rows count, and which stored rows they replace. Merges and comparisons share these parts of a query,
//! in which `s` is a staged row and `t` a row of the table.

use blobsluice_model::table::Table;

use super::columns;
use super::names::staging_table;

/// Whether the table belongs to a dataset, whose files load in their own order, so that a later row always wins.
/// In any other keyed table, the row of the file that was modified last wins.
pub fn is_ordered(table: &Table) -> bool {
    !table.key.dataset.is_empty()
}

/// A `from` item with the one staged row that counts for each key, as `s`.
pub fn winning_rows(table: &Table) -> String {
    let staging = staging_table(table);
    if !table.is_keyed() {
        return format!("{staging} s");
    }
    let key = columns::primary_key(table).join(", ");
    let latest_file = if is_ordered(table) { "" } else { "__modified_at desc, __file desc, " };
    let window = format!("partition by {key} order by {latest_file}__order desc, __line desc");
    format!(
        "(select * from (select *, row_number() over ({window}) as __rank from {staging}) r where __rank = 1) s"
    )
}

/// A test that the row called `new` replaces `t`, in a table that is not [ordered](is_ordered). It does if its file
/// is a new version of the same file, or was modified later.
pub fn supersedes(new: &str) -> String {
    format!("({new}.__file = t.__file or ({new}.__modified_at, {new}.__file) > (t.__modified_at, t.__file))")
}

/// A test that `s` and `t` have the same primary key.
pub fn same_key(table: &Table) -> String {
    let tests: Vec<_> =
        columns::primary_key(table).iter().map(|name| format!("s.{name} = t.{name}")).collect();
    tests.join(" and ")
}
