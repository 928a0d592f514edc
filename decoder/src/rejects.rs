//! What the rejects table keeps of a bad record.

/// The most that the rejects table keeps of a record.
pub const RAW_BYTES: usize = 64 << 10;

/// The reason for rejecting a record that no database could store.
pub const NUL: &str = "the record holds a NUL character";

/// Text that a database takes, of a bounded length.
pub fn storable(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(RAW_BYTES)];
    kept.replace('\0', "␀") + if kept.len() < text.len() { "…" } else { "" }
}
