//! The YAML parser's settings, and the positions and keys that its errors name.

use serde_saphyr::Location;

pub fn options() -> serde_saphyr::Options {
    // The default budget would cap the number of rules. Only depth needs a cap, since each level takes stack.
    let budget = serde_saphyr::budget! {
        max_depth: 32,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_aliases: usize::MAX,
        max_merge_keys: usize::MAX,
        enforce_alias_anchor_ratio: false,
    };
    serde_saphyr::options! { with_snippet: false, strict_booleans: true, budget: budget }
}

/// The line and the column, if the parser knows them.
pub fn position(location: Location) -> Option<(u64, u64)> {
    (location.line() > 0).then(|| (location.line(), location.column()))
}

/// Cuts off what may be a secret: to the parser, `{key:s3cret}` with no space is one long key.
pub fn before_value(key: &str) -> &str {
    key.split([':', '=']).next().unwrap_or_default()
}
