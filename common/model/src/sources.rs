//! Where a pipeline's sources lie. `__file` starts with a source's name, and for several containers with a
//! container's, so rows have to move when the same files come to be called otherwise.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fault::{Fault, Result};
use crate::file::Shard;

/// The ledger's property that holds the [`Locations`] as JSON.
pub const SOURCES_PROPERTY: &str = "sources";

/// By the source's name, which is empty for a single `source`.
pub type Locations = BTreeMap<String, Location>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// A folder's path, a bucket or an account. It holds no secret.
    pub store: String,
    /// Empty for a folder or a bucket. `None` for a source with `containers`.
    pub container: Option<String>,
}

/// Every path that starts with `from` is to start with `to`. Each is empty, or ends in `/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileMove {
    pub from: String,
    pub to: String,
}

impl FileMove {
    pub fn moved(&self, path: &str) -> Option<String> {
        Some(format!("{}{}", self.to, path.strip_prefix(&self.from)?))
    }

    /// Where one of the two starts with the other: how the paths start that can stand in another's way.
    pub fn contested(&self) -> Option<String> {
        match self.from.strip_prefix(&self.to) {
            Some(removed) => Some(format!("{}{removed}", self.from)),
            None => self.to.starts_with(&self.from).then(|| self.to.clone()),
        }
    }

    /// The same move in two steps in which no path is contested. The first leads to paths that sort before all others.
    pub fn by_detour(&self) -> [Self; 2] {
        const DETOUR: &str = "\u{1}\u{1}moving/";
        [Self { to: DETOUR.to_owned(), ..self.clone() }, Self { from: DETOUR.to_owned(), ..self.clone() }]
    }
}

/// How the paths of a source start.
pub fn source_prefix(source: &str) -> String {
    Shard { source: source.to_owned(), container: String::new() }.path("")
}

impl Location {
    /// The move from the source `old_name` at this location to the source `name` at `new`, if they share files.
    fn move_to(&self, old_name: &str, name: &str, new: &Self) -> Option<FileMove> {
        let (old_container, container) = match (&self.container, &new.container) {
            _ if self.store != new.store => return None,
            (None, Some(one)) => (one.as_str(), ""),
            (Some(one), None) => ("", one.as_str()),
            (old, new) if old == new => ("", ""),
            _ => return None,
        };
        let prefix = |source: &str, container: &str| {
            Shard { source: source.to_owned(), container: container.to_owned() }.path("")
        };
        Some(FileMove { from: prefix(old_name, old_container), to: prefix(name, container) })
    }
}

/// The next move that brings the ledger's paths to those of the `current` sources, and the record after it.
pub fn next_move(recorded: &Locations, current: &Locations) -> Result<Option<(FileMove, Locations)>> {
    let mut moves = Vec::new();
    for (old_name, old) in recorded.iter().filter(|(name, old)| current.get(*name) != Some(old)) {
        let heirs = current.iter().filter(|(name, new)| recorded.get(*name) != Some(new));
        let mut heirs: Vec<_> =
            heirs.filter_map(|(name, new)| Some((name, old.move_to(old_name, name, new)?))).collect();
        if heirs.iter().any(|(name, _)| *name == old_name) {
            heirs.retain(|(name, _)| *name == old_name);
        }
        if heirs.len() > 1 {
            return Err(unclear_heir(old_name, heirs.into_iter().map(|(name, _)| name.as_str())));
        }
        moves.extend(heirs.pop().map(|(name, file_move)| (old_name, name, file_move)));
    }
    // In a chain of renames, a name is vacated before it is taken.
    let is_free =
        |(old_name, name, _): &&(&String, &String, _)| old_name == name || !recorded.contains_key(*name);
    let mut record = recorded.clone();
    if let Some((old_name, name, file_move)) = moves.iter().find(is_free) {
        record.remove(*old_name);
        record.insert((*name).clone(), current[*name].clone());
        return Ok(Some((file_move.clone(), record)));
    }
    let stays = |name: &String| moves.iter().all(|(old_name, ..)| *old_name != name);
    if let Some((old_name, name, _)) = moves.iter().find(|(_, name, _)| stays(name)) {
        return Err(name_taken(old_name, name));
    }
    // The sources swap their names, so one steps aside. No source can have a dot in its name.
    Ok(moves.first().map(|(old_name, ..)| {
        let aside = format!("{old_name}.aside");
        (renamed(&mut record, old_name, &aside, recorded[*old_name].clone()), record)
    }))
}

pub fn name_taken(old_name: &str, name: &str) -> Fault {
    Fault::needs_person(
        format!(
            "the source `{old_name}` cannot be called `{name}`, since the ledger has another's files under that name"
        ),
        "give it another name",
    )
}

/// Puts `to` at `location` in the place of `from`, and returns the move that this takes.
pub fn renamed(record: &mut Locations, from: &str, to: &str, location: Location) -> FileMove {
    let old = record.remove(from).map(|old| Location { store: location.store.clone(), ..old });
    let file_move = old.and_then(|old| old.move_to(from, to, &location));
    record.insert(to.to_owned(), location);
    file_move.unwrap_or_else(|| FileMove { from: source_prefix(from), to: source_prefix(to) })
}

/// The record once no move is due. A named source that has left the pipeline stays in it, since it may come back under
/// another name. The paths of a single `source` cannot be told from others, so it is never recorded beside any.
pub fn record_of(recorded: &Locations, current: Locations) -> Locations {
    let is_single = current.contains_key("");
    let mut record = recorded.clone();
    record.retain(|name, _| current.is_empty() || (!is_single && !name.is_empty()));
    record.extend(current);
    record
}

pub fn unclear_heir<'a>(old_name: &str, heirs: impl Iterator<Item = &'a str>) -> Fault {
    let heirs = heirs.collect::<Vec<_>>().join(" and ");
    Fault::needs_person(
        format!(
            "the files that are loaded could be those of {heirs}, and loading both would double their rows"
        ),
        format!("say whose they are with `rename --source '{old_name}' --to NAME`"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each source is `name=store/container`, with `*` for several containers.
    fn locations(sources: &str) -> Locations {
        let source = |text: &str| {
            let (name, place) = text.split_once('=').unwrap();
            let (store, container) = place.split_once('/').unwrap();
            let container = (container != "*").then(|| container.to_owned());
            (name.to_owned(), Location { store: store.to_owned(), container })
        };
        sources.split(' ').map(source).collect()
    }

    fn moves(recorded: &str, current: &str) -> Vec<String> {
        let (mut recorded, mut moves) = (locations(recorded), Vec::new());
        while let Some((FileMove { from, to }, record)) = next_move(&recorded, &locations(current)).unwrap() {
            moves.push(format!("{from}>{to}"));
            recorded = record;
        }
        moves
    }

    #[test]
    fn files_follow_their_location() {
        assert_eq!(moves("=a/x", "one=a/x two=b/x"), [">one/"]);
        assert_eq!(moves("=a/x", "=a/*"), [">x/"]);
        assert_eq!(moves("=a/x", "one=a/*"), [">one/x/"]);
        assert_eq!(moves("one=a/*", "=a/x"), ["one/x/>"]);
        assert_eq!(moves("one=a/x two=b/x", "two=a/x three=b/x"), ["two/>three/", "one/>two/"]);
        assert_eq!(moves("e=a/x u=b/x", "u=a/x e=b/x"), ["e/>e.aside/", "u/>e/", "e.aside/>u/"]);
    }

    #[test]
    fn a_new_location_or_a_second_name_moves_nothing() {
        assert!(moves("=a/x", "=a/y").is_empty());
        assert!(moves("one=a/x", "one=a/x two=a/x").is_empty());
    }

    #[test]
    fn the_name_of_a_source_that_has_left_is_not_free() {
        let fault = next_move(&locations("e=a/x u=b/x"), &locations("u=a/x")).unwrap_err();
        assert!(fault.cause.contains("cannot be called `u`"), "{fault}");
    }

    #[test]
    fn two_heirs_are_refused() {
        let fault = next_move(&locations("=a/x"), &locations("one=a/x two=a/*")).unwrap_err();
        assert!(fault.cause.contains("one and two"), "{fault}");
    }
}
