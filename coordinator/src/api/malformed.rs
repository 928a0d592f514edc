//! Says in a caller's words why a body or a query cannot be read. Serde's text is jargon, and quotes values.

use blobsluice_config::Mistake;

const SEE: &str = "/api/v1/openapi.json describes the request";

/// A phrase of serde's, chrono's or the standard library's, and what it means that the key takes.
const KINDS: [(&[&str], &str); 5] = [
    (&["a boolean", "`true` or `false`"], "`true` or `false`"),
    (&["u32", "u64", "digit", "integer", "number too"], "a whole number, from 0 to 4294967295"),
    (&["RFC 3339", "input"], "a time such as `2026-10-01T06:00:00Z`"),
    (&["a string"], "text in quotes"),
    (&["struct", "a map"], "a JSON object"),
];

/// `None` unless `refusal` is the framework's text for a body or a query.
pub fn explain(refusal: &str) -> Option<Mistake> {
    if refusal.starts_with("Expected request with `Content-Type") {
        return Some(Mistake::new(
            "",
            "the body is not marked as JSON",
            "send `Content-Type: application/json`",
        ));
    }
    let (stage, detail) = refusal.split_once(": ")?;
    let (detail, place) = detail.rsplit_once(" at line ").unwrap_or((detail, ""));
    if stage.starts_with("Failed to parse the request body") {
        let cause = format!("the body is not JSON, at line {}", place.replace(" column", ", column"));
        return Some(Mistake::new("", cause, format!("send one JSON object; {SEE}")));
    }
    if !stage.starts_with("Failed to deserialize") {
        return None;
    }
    let (key, detail) = detail.split_once(": ").filter(|(key, _)| !key.contains(' ')).unwrap_or(("", detail));
    // What stands before this is the caller's own value.
    let expected = detail.rsplit_once(", expected ").map_or(detail, |(_, expected)| expected);
    let name = detail.split('`').nth(1).unwrap_or_default();
    let subject = if key.is_empty() { "the body".to_owned() } else { format!("`{key}`") };
    let (cause, remedy) = if detail.starts_with("unknown field") {
        (format!("unknown key `{name}`"), format!("remove it, or use {expected}"))
    } else if detail.starts_with("missing field") {
        (format!("the key `{name}` is missing from {subject}"), format!("add it; {SEE}"))
    } else if detail.starts_with("duplicate field") {
        (format!("the key `{name}` is there twice"), "keep one of the two".to_owned())
    } else if detail.starts_with("unknown variant") {
        (format!("{subject} has an unknown value"), format!("use {expected}"))
    } else {
        let kind = KINDS.iter().find(|(phrases, _)| phrases.iter().any(|phrase| expected.contains(phrase)));
        let remedy = kind.map_or(SEE.to_owned(), |(_, kind)| format!("send {kind}"));
        (format!("{subject} has the wrong kind of value"), remedy)
    };
    Some(Mistake::new(key, cause, remedy))
}
