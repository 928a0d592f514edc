//! Says why a file is no YAML at all.

use serde_saphyr::{Error, UserMessageFormatter};

use super::parser::{before_value, position};
use crate::mistake::Mistake;

const QUOTE_IT: &str = "put the value in single quotes";

/// The parser's own text only chooses the message, since it is jargon and may quote a secret.
pub fn explain(error: &Error, key: &str, text: &str) -> Mistake {
    let position = error.location().and_then(position);
    let (line, column) = position.unwrap_or((1, 1));
    let mistake = |cause: &str, remedy: &str| Mistake { position, ..Mistake::new(key, cause, remedy) };
    let mut lines = text.lines().skip((line as usize).saturating_sub(1));
    let (this, next) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let before: String = this.chars().take((column as usize).saturating_sub(1)).collect();
    let said = error.render_with_formatter(&UserMessageFormatter);
    let too_deep = || mistake("too much is nested here", "remove the lists or maps that no key takes");
    match error {
        Error::DuplicateMappingKey { key: Some(twice), .. } => {
            mistake(&format!("the key `{}` is there twice", before_value(twice)), "keep one of the two")
        }
        Error::MultipleDocuments { .. } => {
            mistake("a second pipeline starts here", "remove the `---`, and give each pipeline its own file")
        }
        Error::Budget { .. } => too_deep(),
        _ if said.contains("recursion limit") => too_deep(),
        Error::UnknownAnchor { .. } => mistake("a value that starts with `*` needs quotes", QUOTE_IT),
        Error::MergeValueNotMapOrSeqOfMaps { .. } => {
            mistake("`<<` takes the keys of another map", "write `<<: *NAME`, and mark that map with `&NAME`")
        }
        // The parser points at the value before the tab.
        _ if said.contains("tab") && !has_tab_in_indent(this) && has_tab_in_indent(next) => Mistake {
            position: Some((line + 1, 1)),
            ..mistake("the line is indented with a tab", "use spaces")
        },
        _ if said.contains("tab") => mistake("a tab cannot stand here", "use spaces"),
        _ if said.contains("escape") => {
            mistake("within double quotes, a `\\` starts a special character", QUOTE_IT)
        }
        _ if said.contains("unclosed quote") => mistake("the quote is never closed", "close it"),
        _ if said.contains("unclosed bracket") => mistake(
            "the bracket is never closed",
            "close it, or put the value in single quotes if it is text",
        ),
        _ if said.contains("simple key") => {
            mistake("expected a key and its value", "write `key: value`, with a space after the colon")
        }
        _ if said.contains("flow") => mistake(
            "the brackets or commas do not match",
            "fix them, and put single quotes around a value that holds `${`, a bracket or a comma",
        ),
        _ if !before.contains(": ") => mistake(
            "the line does not fit with those above it",
            "indent it as far as the keys or items that it belongs with, and look for a missing `:` above",
        ),
        _ => mistake("the value holds a character that has a meaning in YAML", QUOTE_IT),
    }
}

fn has_tab_in_indent(line: &str) -> bool {
    line.trim_start_matches(' ').starts_with('\t')
}
