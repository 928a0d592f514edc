//! Converts between the bytes of a local path and the text of an object's name.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const ESCAPE: char = char::REPLACEMENT_CHARACTER;

/// Each byte that is not UTF-8 becomes U+FFFD and two hex digits, so that different names stay different.
pub fn escape(raw: &OsStr) -> String {
    let mut text = String::new();
    for chunk in raw.as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("{ESCAPE}{byte:02X}")));
    }
    text
}

/// The path that [`escape`] turned into `name`, if that path is not UTF-8.
pub fn unescape(name: &str) -> Option<OsString> {
    let (start, escaped) = name.split_once(ESCAPE)?;
    let mut raw = start.as_bytes().to_vec();
    for part in escaped.split(ESCAPE) {
        let (digits, rest) = part.split_at_checked(2)?;
        raw.push(u8::from_str_radix(digits, 16).ok().filter(|byte| !byte.is_ascii())?);
        raw.extend(rest.as_bytes());
    }
    Some(OsString::from_vec(raw))
}

/// Whether the name is a plain path below the source's folder. A name from an event or the command line may not be.
pub fn stays_inside_root(name: &str) -> bool {
    !name.contains('\0') && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
