//! Turns the names that people write into names that a Destination takes.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::digest::digest;

/// PostgreSQL cuts longer names. Every Destination gets the same limit, so that names are alike everywhere.
pub const MAX_NAME_BYTES: usize = 63;

/// Trimmed, NFC, lower case, `_` for each character that is no letter or digit, and `_` before a leading digit.
pub fn normalise(raw: &str) -> String {
    let name = normalise_part(raw);
    if name.starts_with(char::is_numeric) { format!("_{name}") } else { name }
}

/// [`normalise`] for text that need not stand at the start of a name.
pub fn normalise_part(raw: &str) -> String {
    // Scripts such as Devanagari and Thai write parts of their letters as combining marks.
    let keep = |c: char| if c.is_alphanumeric() || is_combining_mark(c) { c } else { '_' };
    let lower = raw.trim().to_lowercase();
    if lower.is_ascii() { lower.chars().map(keep).collect() } else { lower.nfc().map(keep).collect() }
}

/// An object's key as S3 encodes it in listings and notifications, where `+` is a space.
pub fn form_decoded(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}

/// `name`, or if it is too long, its start and a digest of the whole.
pub fn shortened(name: &str) -> String {
    if name.len() <= MAX_NAME_BYTES { name.to_owned() } else { tagged(name, name) }
}

/// `name` with a suffix that stands for `identity`.
pub fn tagged(name: &str, identity: &str) -> String {
    suffixed(name, &format!("_{}", &digest([identity])[..8]))
}

/// `name` and `suffix`, with the name cut so that both fit.
pub fn suffixed(name: &str, suffix: &str) -> String {
    format!("{}{suffix}", &name[..name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_normalised() {
        for (raw, name) in [
            (" Bin No ", "bin_no"),
            ("2026 Q1", "_2026_q1"),
            ("Gro\u{308}ße", "größe"),
            ("q\");--", "q_____"),
            ("हिन्दी", "हिन्दी"),
            ("  ", ""),
        ] {
            assert_eq!(normalise(raw), name);
        }
    }

    #[test]
    fn long_names_stay_distinct_and_fit() {
        let [a, b] = ["a", "b"].map(|end| shortened(&format!("{}{end}", "ö".repeat(40))));
        assert_ne!(a, b);
        assert!(a.len() <= MAX_NAME_BYTES && a.starts_with("ööö"));
    }
}
