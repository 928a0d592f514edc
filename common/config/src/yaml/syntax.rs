//! Says why a file is not valid YAML.

use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error, ExternalMessageSource};

use super::parser::{before_value, position};
use crate::mistake::Mistake;

const QUOTE_IT: &str = "put the value in single quotes";

/// The parser's own message is never shown, since it is jargon and may quote a secret.
pub fn explain(error: &Error, key: &str, text: &str) -> Mistake {
    let position = error.location().and_then(position);
    let (line, column) = position.unwrap_or((1, 1));
    let mistake = |cause: &str, remedy: &str| Mistake { position, ..Mistake::new(key, cause, remedy) };
    let mut lines = text.lines().skip((line as usize).saturating_sub(1));
    let (this, next) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let before: String = this.chars().take((column as usize).saturating_sub(1)).collect();
    match (error, syntax_error(error)) {
        (Error::DuplicateMappingKey { key: Some(twice), .. }, _) => {
            mistake(&format!("the key `{}` is there twice", before_value(twice)), "keep one of the two")
        }
        (Error::MultipleDocuments { .. }, _) => {
            mistake("a second pipeline starts here", "remove the `---`, and give each pipeline its own file")
        }
        (Error::Budget { .. }, _) | (_, Some(ErrorKind::RecursionLimitExceeded)) => {
            mistake("too much is nested here", "remove the lists or maps that no key takes")
        }
        (Error::UnknownAnchor { .. }, _) => mistake("a value that starts with `*` needs quotes", QUOTE_IT),
        (Error::MergeValueNotMapOrSeqOfMaps { .. }, _) => {
            mistake("`<<` takes the keys of another map", "write `<<: *NAME`, and mark that map with `&NAME`")
        }
        // The parser points at the value before the tab.
        (_, Some(kind)) if is_about_a_tab(kind) && !has_tab_in_indent(this) && has_tab_in_indent(next) => {
            Mistake {
                position: Some((line + 1, 1)),
                ..mistake("the line is indented with a tab", "use spaces")
            }
        }
        (_, Some(kind)) if is_about_a_tab(kind) => mistake("a tab cannot stand here", "use spaces"),
        (
            _,
            Some(
                ErrorKind::UnknownQuotedScalarEscape
                | ErrorKind::InvalidQuotedScalarHexEscape
                | ErrorKind::InvalidUnicodeEscape,
            ),
        ) => mistake("within double quotes, a `\\` starts a special character", QUOTE_IT),
        (_, Some(ErrorKind::UnclosedQuotedScalar)) => mistake("the quote is never closed", "close it"),
        (_, Some(ErrorKind::UnclosedFlowCollection { .. })) => mistake(
            "the bracket is never closed",
            "close it, or put the value in single quotes if it is text",
        ),
        (_, Some(ErrorKind::SimpleKeyExpected | ErrorKind::InvalidSimpleKey)) => {
            mistake("expected a key and its value", "write `key: value`, with a space after the colon")
        }
        (
            _,
            Some(
                ErrorKind::UnexpectedEofFlowSequence
                | ErrorKind::UnexpectedEofFlowMapping
                | ErrorKind::UnexpectedEofImplicitFlowMapping
                | ErrorKind::ExpectedFlowMappingSeparator
                | ErrorKind::ExpectedFlowSequenceSeparator
                | ErrorKind::InvalidFlowScalarIndent
                | ErrorKind::FlowMappingValueAdjacentCollection,
            ),
        ) => mistake(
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

fn syntax_error(error: &Error) -> Option<&ErrorKind> {
    let Error::ExternalMessage { source, .. } = error else { return None };
    if let ExternalMessageSource::Parser(error) = &**source { Some(error.kind()) } else { None }
}

fn is_about_a_tab(kind: &ErrorKind) -> bool {
    matches!(
        kind,
        ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabAtBlockScalarStart
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar
    )
}

fn has_tab_in_indent(line: &str) -> bool {
    line.trim_start_matches(' ').starts_with('\t')
}
