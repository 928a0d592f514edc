//! Groups changed files into events, each of which becomes one load.

use std::collections::BTreeMap;

use blobsluice_config::Route;
use blobsluice_model::event::{EVENT_BYTES, EVENT_FILES, FileChange, SMALL_FILE_BYTES};

/// Small files of one table share an event, up to its limits. A large file has an event of its own. So does an
/// archive, whose tables are not known until it is opened.
pub fn gather(changes: impl IntoIterator<Item = (FileChange, Route)>) -> Vec<Vec<FileChange>> {
    let mut events = Vec::new();
    // For each table, the event that is being filled and the bytes of its files.
    let mut filling: BTreeMap<_, (u64, Vec<FileChange>)> = BTreeMap::new();
    for (change, route) in changes {
        let Some(target) = route.target.filter(|_| change.size <= SMALL_FILE_BYTES) else {
            events.push(vec![change]);
            continue;
        };
        let (bytes, files) = filling.entry(target.table).or_default();
        if files.len() == EVENT_FILES || *bytes + change.size > EVENT_BYTES {
            events.push(std::mem::take(files));
            *bytes = 0;
        }
        *bytes += change.size;
        files.push(change);
    }
    events.extend(filling.into_values().map(|(_, files)| files));
    events
}

#[cfg(test)]
mod tests {
    use blobsluice_config::Pipeline;
    use blobsluice_model::file::{ObjectName, Shard};

    use super::*;

    #[test]
    fn small_files_of_one_table_share_an_event() {
        let pipeline =
            Pipeline::parse("{name: t, source: {type: local, path: .}, rules: [{}, {format: tsv}]}").unwrap();
        let small = (0..=EVENT_FILES).map(|n| (format!("{n}.csv"), 1));
        let others = [("big.csv", SMALL_FILE_BYTES + 1), ("a.zip", 1), ("a.tsv", 1)]
            .map(|(name, size)| (name.to_owned(), size));
        let events = gather(small.chain(others).map(|(name, size)| {
            let route = pipeline.route(&Shard::default(), &name).unwrap();
            (FileChange { object: ObjectName::current(name), size, write: String::new() }, route)
        }));
        assert_eq!(events.iter().map(Vec::len).collect::<Vec<_>>(), [EVENT_FILES, 1, 1, 1, 1]);
    }
}
