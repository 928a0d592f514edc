//! Booleans in text.

/// A boolean as it may be spelled in a column that is known to hold one.
pub fn flag(text: &[u8]) -> Option<bool> {
    let is_among = |words: [&[u8]; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_true = is_among([b"true", b"t", b"yes", b"y", b"1"]);
    (is_true || is_among([b"false", b"f", b"no", b"n", b"0"])).then_some(is_true)
}

/// Only `true` and `false`, which are the spellings that can make a column boolean.
#[inline]
pub fn boolean(text: &[u8]) -> Option<bool> {
    match text.len() {
        4 => text.eq_ignore_ascii_case(b"true").then_some(true),
        5 => text.eq_ignore_ascii_case(b"false").then_some(false),
        _ => None,
    }
}
