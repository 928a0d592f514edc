//! Reads YAML into the config types. Serde decides what is refused, and the JSON Schema gives the words for why.

mod expected;
mod misfit;
mod parser;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use self::parser::{before_value, options, position};
use self::tree::Node;
use crate::mistake::Mistake;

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

fn step(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } => Some(key.clone()),
        Segment::Enum { .. } | Segment::Unknown => None,
    }
}
