//! Statements, their parameters, and the rows that they return.

use blobsluice_model::load::Tally;

pub struct Statement {
    pub sql: String,
    pub parameters: Vec<Datum>,
}

impl From<String> for Statement {
    fn from(sql: String) -> Self {
        Self { sql, parameters: Vec::new() }
    }
}

/// A parameter, or one value of a returned row.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(untagged)]
pub enum Datum {
    Null,
    Number(i64),
    Text(String),
    /// Microseconds since 1970, for a `timestamptz` column. Only a parameter can be one.
    Moment(i64),
    /// All of one kind, apart from NULLs. Only a parameter can be a list.
    List(Vec<Datum>),
}

impl<T: Into<Datum>> FromIterator<T> for Datum {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl From<u64> for Datum {
    fn from(number: u64) -> Self {
        Self::Number(number.cast_signed())
    }
}

impl From<&str> for Datum {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Datum {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

/// A returned row. Each call takes the next column, from left to right.
pub struct Row(std::vec::IntoIter<Datum>);

impl Row {
    pub fn new(values: Vec<Datum>) -> Self {
        Self(values.into_iter())
    }

    /// NULL reads as empty text.
    pub fn text(&mut self) -> String {
        if let Some(Datum::Text(text)) = self.0.next() { text } else { String::new() }
    }

    /// NULL reads as 0.
    pub fn number(&mut self) -> u64 {
        if let Some(Datum::Number(number)) = self.0.next() { number.cast_unsigned() } else { 0 }
    }
}

/// Reads rows that each hold a file, a version and a count.
pub fn tallies(rows: Vec<Row>) -> Vec<Tally> {
    rows.into_iter()
        .map(|mut row| Tally { file: row.text(), row_version: row.text(), rows: row.number() })
        .collect()
}
