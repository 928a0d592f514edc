//! What an edit of a pipeline's text affects.

use std::collections::BTreeSet;

use blobsluice_model::event::FileEvent;
use blobsluice_model::ledger::Contents;
use serde_json::Value;

use crate::mistake::Mistake;
use crate::pipeline::Pipeline;
use crate::yaml;

/// The Destination's keys that say where and how its tables are written.
const PLACE_KEYS: [&str; 5] = ["url", "storage", "ledger", "deletion_vectors", "timestamp_ntz"];

/// The difference between two versions of one pipeline.
pub struct Edit {
    before: Pipeline,
    after: Pipeline,
    /// The Destination and `mask_key` are written the same in both.
    keeps_destination: bool,
    /// The names of the sources that are written the same in both.
    unchanged_sources: BTreeSet<String>,
}

impl Edit {
    pub fn between(before: &str, after: &str) -> Result<Self, Mistake> {
        let (old, new): (Value, Value) = (yaml::read(before)?, yaml::read(after)?);
        let (before, after) = (Pipeline::parse(before)?, Pipeline::parse(after)?);
        let is_unchanged = |name: &&String| match name.as_str() {
            "" => old["source"] == new["source"],
            name => old["sources"][name] == new["sources"][name],
        };
        Ok(Self {
            keeps_destination: PLACE_KEYS
                .iter()
                .all(|key| old["destination"][key] == new["destination"][key])
                && old["mask_key"] == new["mask_key"],
            unchanged_sources: before.sources.keys().filter(is_unchanged).cloned().collect(),
            before,
            after,
        })
    }

    /// Whether the edit changes where or how every file is written.
    pub fn affects_all(&self) -> bool {
        let policies = |it: &Pipeline| (it.updated_files, it.deleted_files, it.shared_layout());
        !self.keeps_destination || policies(&self.before) != policies(&self.after)
    }

    /// Whether a load of the event that began before the edit has to begin again.
    pub fn affects(&self, event: &FileEvent) -> bool {
        let treatment = |pipeline: &Pipeline, name: &str| {
            let route = pipeline.route(&event.shard, name)?;
            let on_deletion = pipeline.on_deletion(&event.shard, name, &route, &Contents::default());
            let marks = pipeline.marks_deletion(&event.shard, name, &route, &Contents::default());
            Some((route.fingerprint, route.marker, std::mem::discriminant(&on_deletion), marks))
        };
        // A marker's event names none of the files that it loads.
        let is_affected = |name: &String| {
            treatment(&self.before, name) != treatment(&self.after, name)
                || (self.before.is_marker(name) && self.before.settings() != self.after.settings())
        };
        let mut names = event.files.iter().map(|file| &file.object.name);
        self.affects_all() || !self.unchanged_sources.contains(&event.shard.source) || names.any(is_affected)
    }
}

#[cfg(test)]
mod tests {
    use blobsluice_model::event::FileChange;
    use blobsluice_model::file::{ObjectName, Shard};

    use super::*;

    const TEXT: &str = "{name: p, sources: {one: {type: local, path: x}, two: {type: local, path: y}}, \
        rules: [{folder: a}, {folder: b}], destination: {url: 'sqlite:w.db'}}";

    #[test]
    fn an_edit_affects_only_the_files_whose_source_or_rule_it_changes() {
        for (old, new, affected) in [
            ("name: p", "name: p, interval: 1h", ""),
            ("'sqlite:w.db'", "'sqlite:w.db', connections: 1", ""),
            ("{folder: b}", "{folder: b}, {folder: c}", ""),
            ("path: y}", "path: y}, three: {type: local, path: z}", ""),
            ("{folder: b}", "{folder: b, delimiter: ';'}", "one/b two/b"),
            (", {folder: b}", "", "one/b two/b"),
            ("path: y", "path: z", "two/a two/b"),
            ("w.db", "v.db", "one/a one/b two/a two/b"),
            ("name: p", "name: p, updated_files: keep_every_version", "one/a one/b two/a two/b"),
        ] {
            let edit = Edit::between(TEXT, &TEXT.replace(old, new)).unwrap();
            let found = ["one/a", "one/b", "two/a", "two/b"].into_iter().filter(|path| {
                let (source, folder) = path.split_once('/').unwrap();
                let object = ObjectName::current(format!("{folder}/1.csv"));
                edit.affects(&FileEvent {
                    shard: Shard { source: source.to_owned(), container: String::new() },
                    files: vec![FileChange { object, size: 1, write: String::new() }],
                })
            });
            assert_eq!(found.collect::<Vec<_>>().join(" "), affected, "{new}");
        }
    }
}
