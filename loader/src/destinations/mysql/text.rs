//! Finishes a statement: writes its parameters into it, and gives its names the server's spelling.
//!
//! Sessions run under NO_BACKSLASH_ESCAPES and in UTF-8, so a doubled quote is the only escape.

use std::collections::HashMap;

use blobsluice_model::types::ColumnType;
use blobsluice_model::{Fault, Result, moment};

use super::names::stored;
use crate::sql::Datum;

/// A column can have the name of its table, so only a name after one of these words is taken for a table's.
const BEFORE_TABLE: [&str; 6] = ["from ", "join ", "into ", "update ", "delete ", "table "];

/// For some tables, the one that statements use in its place. Both names are quoted.
pub type StandIns = HashMap<String, String>;

pub fn finished(sql: &str, parameters: &[Datum], stand_ins: &StandIns) -> Result<String> {
    let (mut out, mut rest) = (String::with_capacity(sql.len()), sql);
    while let Some(start) = rest.find(['"', '\'', '$']) {
        out += &rest[..start];
        let (token, after) = rest[start..].split_at(token_length(&rest[start..]));
        if let Some(number) = token.strip_prefix('$') {
            let parameter =
                number.parse().ok().and_then(|number: usize| parameters.get(number.checked_sub(1)?));
            write_datum(parameter.ok_or_else(|| Fault::bug("a statement lacks a parameter"))?, &mut out);
        } else if token.starts_with('\'') {
            out += token;
        } else {
            let stand_in =
                stand_ins.get(token).filter(|_| BEFORE_TABLE.iter().any(|word| out.ends_with(word)));
            out += &stored(stand_in.map_or(token, String::as_str));
        }
        rest = after;
    }
    Ok(out + rest)
}

/// The length of the quotation or placeholder at the start of `text`. A doubled quote reads as one quotation ending
/// and another starting.
fn token_length(text: &str) -> usize {
    let (first, rest) = text.split_at(1);
    let length = match first {
        "$" => rest.find(|c: char| !c.is_ascii_digit()),
        quote => rest.find(quote).map(|end| end + 1),
    };
    1 + length.unwrap_or(rest.len())
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn write_datum(datum: &Datum, out: &mut String) {
    match datum {
        Datum::Null => *out += "null",
        Datum::Number(number) => *out += &number.to_string(),
        Datum::Text(text) => *out += &literal(text),
        Datum::Moment(micros) => {
            let mut spelling = Vec::new();
            moment::spell(ColumnType::Timestamp, *micros, &mut spelling);
            *out += &literal(&String::from_utf8_lossy(&spelling));
        }
        // `in ()` is an error, and `in (null)` would not be false.
        Datum::List(items) if items.is_empty() => *out += "select null from dual where false",
        Datum::List(items) => {
            for (position, item) in items.iter().enumerate() {
                *out += if position == 0 { "" } else { "," };
                write_datum(item, out);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        let parameters = [r#"it's \ $2 ""#.into(), Datum::from_iter(["a", "'"])];
        let sql =
            finished(r#"select "$1""'", '$1''"' where a = $1 and b in ($2)"#, &parameters, &StandIns::new());
        assert_eq!(sql.unwrap(), r#"select "$1""'", '$1''"' where a = 'it''s \ $2 "' and b in ('a','''')"#);
    }

    #[test]
    fn a_stand_in_replaces_a_table_and_not_a_column_of_its_name() {
        let stand_ins = StandIns::from([(r#""a__b""#.to_owned(), r#""draft""#.to_owned())]);
        let sql = finished(r#"insert into "a__b" ("a__b") select "a__b" from "a__b""#, &[], &stand_ins);
        assert_eq!(sql.unwrap(), r#"insert into "draft" ("a__b") select "a__b" from "draft""#);
    }
}
