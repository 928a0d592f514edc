//! Between the bytes of a local path and the text of an object's name.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const MARK: char = char::REPLACEMENT_CHARACTER;

/// Each byte that is not UTF-8 becomes a mark and two hex digits, so that two such names stay two.
pub fn shown(raw: &OsStr) -> String {
    let mut text = String::new();
    for chunk in raw.as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("{MARK}{byte:02X}")));
    }
    text
}

/// The path that [`shown`] turned into `name`, if that path is not UTF-8.
pub fn original(name: &str) -> Option<OsString> {
    let (start, marked) = name.split_once(MARK)?;
    let mut raw = start.as_bytes().to_vec();
    for part in marked.split(MARK) {
        let (digits, rest) = part.split_at_checked(2)?;
        raw.push(u8::from_str_radix(digits, 16).ok().filter(|byte| !byte.is_ascii())?);
        raw.extend(rest.as_bytes());
    }
    Some(OsString::from_vec(raw))
}

/// Whether a listing could have given this name. Names also come from events and from the command line.
pub fn stays_inside(name: &str) -> bool {
    !name.contains('\0') && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
