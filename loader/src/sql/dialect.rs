//! The SQL that databases spell differently. Every method only builds text, and gives the same text each time.

use blobsluice_model::table::{Table, TableName};
use blobsluice_model::types::ColumnType;

use super::statement::{Datum, Statement};

pub trait Dialect: Naming + Expressions + Statements + Sync {}

impl<T: Naming + Expressions + Statements + Sync> Dialect for T {}

/// The database's names, types and limits.
pub trait Naming {
    /// The table's name as a statement has it, quoted. The ledger stores this, so it can never change.
    fn sql_name(&self, name: &TableName) -> String;

    /// Whether the database keeps a schema of this name for itself.
    fn is_reserved(&self, schema: &str) -> bool;

    /// The column type that holds every value of `kind`, spelled as the catalogue reports it.
    fn type_name(&self, kind: ColumnType) -> &'static str;

    /// The text, made to compare by its bytes, so that every Destination orders it alike.
    fn in_byte_order(&self, text: &str) -> String {
        text.to_owned()
    }

    /// Whether `Statements::remove_losing_rows` leaves a staging table with one row for each key.
    fn stages_only_winners(&self) -> bool {
        false
    }
}

/// Parts of a query. Arguments are SQL, with their names already quoted.
pub trait Expressions {
    /// A query that gives a row while the database refuses every write. `None` if it has no such mode.
    fn read_only_query(&self) -> Option<&'static str> {
        None
    }

    /// A test that `value` is in the list that the parameter with this number holds.
    fn in_list(&self, value: &str, parameter: usize) -> String;

    /// [`Self::in_list`] for the ledger's column of keys, in a statement that writes. It reads no keys beyond the
    /// lowest and the highest in the list, whatever statistics the table has.
    fn in_key_list(&self, column: &str, parameter: usize) -> String {
        self.in_list(column, parameter)
    }

    /// `query`, which ends in a `where` clause, narrowed to the rows whose `column` is in the list that the parameter
    /// with this number holds. Each is looked up in the index, whatever statistics the table has.
    fn look_up(&self, query: &str, column: &str, parameter: usize) -> String {
        format!("{query} and {}", self.in_list(column, parameter))
    }

    /// The `limit` clause of a query that is ordered as an index is. The query then reads no further in that index
    /// than it must, whatever statistics the table has.
    fn page_limit(&self, rows: u32) -> String {
        format!("limit {rows}")
    }

    /// The ledger's column of keys, as text whose characters `substr` counts.
    fn key_as_text(&self, column: &str) -> String {
        column.to_owned()
    }

    /// What makes a query give its rows about in the order of the index on this column of paths.
    fn in_index_order(&self, column: &str) -> String {
        format!("order by {column}")
    }

    /// A test that two values differ, where NULL differs from everything but NULL.
    fn differs(&self, left: &str, right: &str) -> String {
        format!("{left} is distinct from {right}")
    }

    /// A test that a float column would change the value of this integer or decimal column.
    fn beyond_float(&self, column: &str) -> String;

    /// The column's value as text that tells it from every other. It is never NULL for a value.
    fn spelled(&self, column: &str, kind: ColumnType) -> String;

    /// What [`Self::spelled`] gave, in a spelling that a file could have.
    fn respelled(&self, text: &str, _kind: ColumnType) -> String {
        text.to_owned()
    }

    /// The sum of an integer column, as a whole number.
    fn integer_sum(&self, column: &str) -> String;

    /// `query`, made to keep the rows that it reads from changing until the transaction ends. Others may still read
    /// and lock them in the same way.
    fn with_shared_lock(&self, query: &str) -> String;
}

/// From 1 to 1,000 rows for one of the ledger's tables.
pub struct Insert<'a> {
    /// As [`Naming::sql_name`] gives it.
    pub table: &'a str,
    /// Not quoted.
    pub columns: &'a [&'a str],
    pub rows: Vec<Vec<Datum>>,
}

/// Statements that write. They run in the caller's transaction, and must not end it. Where a method gives several,
/// they run in order, and the rows of the last are the result.
pub trait Statements {
    /// Inserts the rows. Run twice, it doubles them or fails on a key.
    fn insert(&self, insert: Insert<'_>) -> Statement;

    /// Inserts the rows, or replaces the given columns where a row has the same primary key, which is `key`. Run
    /// twice, it changes nothing more.
    fn upsert(&self, insert: Insert<'_>, key: &[&str]) -> Statement;

    /// Locks the rows with these primary keys exclusively, in the order given, inserting those that are missing with
    /// their defaults. The result has the `selected` columns of each, as the last transaction to lock it left them.
    /// Run twice, they change nothing more.
    fn insert_and_lock(&self, keys: Insert<'_>, selected: &[&str]) -> Vec<Statement>;

    /// Adds one to `tables` in the pipeline's row of the ledger's `pipelines`. The result is the new number.
    fn increment_table_count(&self, pipeline: &str) -> Vec<Statement>;

    /// What comes before `where` in a delete that finds its rows by the start of the table's primary key.
    fn delete_by_key(&self, table: &str) -> String {
        format!("delete from {table}")
    }

    /// Whether a delete of a range of keys also waits for the row that follows the range.
    fn waits_beyond_ranges(&self) -> bool {
        false
    }

    /// Whether `Alteration::Rebuild` changes the table itself, which must then be emptied first. If not, it puts an
    /// empty one in the table's place.
    fn rebuilds_in_place(&self) -> bool {
        true
    }

    /// Makes an empty table called `names::staging_table`, with `columns::staged` and no key, that only this
    /// connection sees. An earlier transaction on the connection may have made one too.
    fn create_staging_table(&self, table: &Table) -> Vec<Statement>;

    /// Like [`Self::create_staging_table`] for any quoted name and columns, with an index that finds a value of the
    /// first column however long it is.
    fn create_lookup_table(&self, name: &str, columns: &[(&str, ColumnType)]) -> Vec<Statement>;

    /// What makes joins with a filled staging table quick.
    fn analyze_staging_table(&self, table: &Table) -> Vec<Statement>;

    /// May remove the staged rows of a keyed table that `staging::ranking` does not put first.
    fn remove_losing_rows(&self, _table: &Table) -> Vec<Statement> {
        Vec::new()
    }

    /// A statement that puts the rows of a query into a temporary table with this quoted name, and indexes their
    /// `__file`. `None` if the database joins the query itself well, even beside another read of the same table.
    fn set_aside(&self, _name: &str, _query: &str) -> Option<String> {
        None
    }

    /// Does what `TableWrites::merge` promises, but for the holdings. `staging::winning_rows` says which staged rows
    /// count, and `staging::supersedes` when one replaces a stored row.
    fn merge(&self, table: &Table) -> Vec<Statement>;
}
