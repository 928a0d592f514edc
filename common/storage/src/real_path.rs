//! The one name of a local folder.

use std::path::{Component, Path, PathBuf};

/// The absolute path with its links followed, as far as it exists. It stays the same when the rest is made.
pub fn real_path(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into()).components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}
