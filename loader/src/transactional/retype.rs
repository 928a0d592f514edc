//! A column whose stored values get another type, and the faults that stop that.

use blobsluice_model::Fault;
use blobsluice_model::retype::ValueConverter;
use blobsluice_model::table::Table;

pub struct Conversion {
    /// The column's position in its table.
    pub position: usize,
    pub converter: Box<dyn ValueConverter>,
}

impl Conversion {
    /// After the last of the table's values.
    pub fn finish(&self, table: &Table) -> Result<(), Fault> {
        let refusal = |reason| {
            Fault::needs_person(
                format!("{} is left as it was: {reason}", table.name),
                "then run `retype` again",
            )
        };
        self.converter.finish().map_err(refusal)
    }
}

/// `reason` is the converter's.
pub fn misfit(table: &Table, file: &str, line: u64, reason: &str) -> Fault {
    Fault::needs_person(
        format!("{} is left as it was, for its row from line {line} of {file}: {reason}", table.name),
        "have the rule read that value, or update the row, and run `retype` again",
    )
}

/// `example` names the values, if they are known.
pub fn key_collision(table: &Table, example: Option<[String; 2]>) -> Fault {
    let keys = example
        .map_or("two of its keys".to_owned(), |[one, other]| format!("the keys {one:?} and {other:?}"));
    Fault::needs_person(
        format!("{} is left as it was, since {keys} would become one", table.name),
        "keep the key's type, or delete one of the two rows",
    )
}
