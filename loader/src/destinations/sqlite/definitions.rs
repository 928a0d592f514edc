//! Takes a CREATE TABLE statement apart. SQLite keeps a column's default, checks and formula nowhere else.

/// The definitions of the columns in order, and then those of the table's constraints.
pub fn split(statement: &str) -> Vec<&str> {
    let (mut definitions, mut depth, mut start, mut at) = (Vec::new(), 0, 0, 0);
    while at < statement.len() {
        let rest = &statement.as_bytes()[at..];
        // The length of a quotation or comment that starts here, given how long its opening is and what closes it.
        let length_to = |opening: usize, closing: &str| {
            statement[at + opening..].find(closing).map_or(rest.len(), |end| opening + end + closing.len())
        };
        let mut length = 1;
        match rest {
            // A doubled quote needs no case of its own: it reads as one quotation ending and another starting.
            [b'"' | b'\'' | b'`', ..] => length = length_to(1, &statement[at..=at]),
            [b'[', ..] => length = length_to(1, "]"),
            [b'-', b'-', ..] => length = length_to(2, "\n"),
            [b'/', b'*', ..] => length = length_to(2, "*/"),
            [b',' | b')', ..] if depth == 1 => {
                definitions.push(&statement[start..at]);
                start = at + 1;
            }
            [b'(', ..] => {
                if depth == 0 {
                    start = at + 1;
                }
                depth += 1;
            }
            [b')', ..] => depth -= 1,
            _ => {}
        }
        at += length;
    }
    definitions
}

#[cfg(test)]
mod tests {
    #[test]
    fn commas_in_names_texts_brackets_and_comments_split_nothing() {
        let statement =
            "create table \"t(\" (\"ä,\"\"b\" text default ',', [c,)] as (max(1, 2)) /* , */, d -- ,\n)";
        assert_eq!(
            super::split(statement),
            ["\"ä,\"\"b\" text default ','", " [c,)] as (max(1, 2)) /* , */", " d -- ,\n"]
        );
    }
}
