//! Short, stable digests for identities and fingerprints. Ledgers store them, so the method must not change.

/// 32 hex digits that stand for `parts`, with the boundaries between the parts.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        let part = part.as_ref();
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    hasher.finalize().to_hex()[..32].to_owned()
}
