//! Reads YAML into the config types. Serde decides what is refused, and the JSON Schema gives the words for why.

mod expected;
mod misfit;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use serde_saphyr::Location;

use self::tree::Node;
use crate::Mistake;

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    let (mut key, mut steps) = (String::new(), Vec::new());
    let read = serde_saphyr::with_deserializer_from_str_with_options(text, options(), |yaml| {
        serde_path_to_error::deserialize(yaml).map_err(|error| {
            key = error.path().to_string().trim_matches(['.', '?']).to_owned();
            steps = error.path().iter().map_while(step).collect();
            error.into_inner()
        })
    });
    read.map_err(|refusal| match Node::read(text) {
        Ok(root) => misfit::explain(refusal.original_error(), &root, &steps),
        Err(broken) => {
            let line = |error: &serde_saphyr::Error| error.location().map(|at| at.line());
            // Otherwise serde stopped at an earlier mistake, under another key.
            let key = if line(&refusal) == line(&broken) { before_value(&key) } else { "" };
            syntax::explain(broken.original_error(), key, text)
        }
    })
}

/// Gives `mistake` the position of its key, or of the nearest parent that the file has.
pub fn locate(mistake: Mistake, text: &str) -> Mistake {
    let root = Node::read(text).unwrap_or(Node::Null);
    let position = root.find("", &mistake.key).and_then(position);
    Mistake { position, ..mistake }
}

/// Serde also reads a map's values from a list, such as `auth: [access_key, KEY]`.
pub fn refuse_lists_for_maps(text: &str) -> Result<(), Mistake> {
    Node::read(text).ok().and_then(|root| misfit::list_for_map(&root)).map_or(Ok(()), Err)
}

fn options() -> serde_saphyr::Options {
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

fn step(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } => Some(key.clone()),
        Segment::Enum { .. } | Segment::Unknown => None,
    }
}

fn position(location: Location) -> Option<(u64, u64)> {
    (location.line() > 0).then(|| (location.line(), location.column()))
}

/// `{key:s3cret}`, with no space, is one long key.
fn before_value(key: &str) -> &str {
    key.split([':', '=']).next().unwrap_or_default()
}
