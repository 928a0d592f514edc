//! One Delta table, as other programs read and change it.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::store::Lake;
use crate::harness::Rows;

#[derive(Clone)]
pub struct DeltaTable<'a> {
    lake: &'a Lake,
    /// `schema/table`
    pub folder: String,
}

impl<'a> DeltaTable<'a> {
    /// The name is `schema.table`.
    pub fn new(lake: &'a Lake, name: &str) -> Self {
        Self { lake, folder: name.replacen('.', "/", 1) }
    }

    pub fn url(&self) -> String {
        format!("{}/{}", self.lake.url(), self.folder)
    }

    /// `select WHAT from TABLE REST` in DuckDB's SQL, over the rows on which all readers agree.
    #[track_caller]
    pub fn select_at(&self, version: Option<u64>, what: &str, rest: &str) -> Rows {
        self.call("select", json!({"sql": format!("select {what} from stored t {rest}"), "version": version}))
    }

    /// Readers may skip files by their statistics for this.
    #[track_caller]
    pub fn count_where(&self, condition: &str) -> u64 {
        self.call("count", json!({"condition": condition}))
    }

    /// Gives how many files were merged.
    #[track_caller]
    pub fn optimize(&self) -> u64 {
        self.call("optimize", json!({}))
    }

    /// Deletes the files that only versions before this one need, and gives their number.
    #[track_caller]
    pub fn vacuum(&self, version: u64) -> u64 {
        self.call("vacuum", json!({"version": version}))
    }

    /// Calls a function of `readers.py` or `other_writer.py` on this table.
    #[track_caller]
    pub fn call<T: DeserializeOwned>(&self, function: &str, mut arguments: Value) -> T {
        arguments["table"] = json!(self.url());
        match self.lake.tools().call(function, &arguments) {
            Ok(result) => serde_json::from_value(result).unwrap(),
            Err(traceback) => panic!("{function} {arguments}:\n{traceback}"),
        }
    }

    /// The files in the table's folder, by their paths from there.
    pub fn files(&self) -> Vec<String> {
        let prefix = format!("{}/", self.folder);
        self.lake.files(&prefix).iter().map(|path| path[prefix.len()..].to_owned()).collect()
    }

    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.lake.read(&format!("{}/{path}", self.folder))
    }

    pub fn remove(&self) {
        self.lake.remove_folder(&self.folder);
    }

    #[track_caller]
    pub fn version(&self) -> u64 {
        let number = |path: &String| path.strip_prefix("_delta_log/")?.strip_suffix(".json")?.parse().ok();
        self.files().iter().filter_map(number).max().expect("the table has no log")
    }

    /// The actions of one version, if it is there.
    pub fn commit(&self, version: u64) -> Option<Vec<Value>> {
        let text = String::from_utf8(self.read(&commit_path(version))?).unwrap();
        Some(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    /// Writes the next version by hand.
    pub fn add_commit(&self, action: &Value) {
        self.lake.put(&format!("{}/{}", self.folder, commit_path(self.version() + 1)), format!("{action}\n"));
    }

    /// Every action of one kind, such as `add`, from the first version on.
    pub fn actions(&self, kind: &str) -> Vec<Value> {
        let all = (0..).map_while(|version| self.commit(version)).flatten();
        all.filter_map(|action| action.get(kind).cloned()).collect()
    }

    /// The data files of the latest version.
    pub fn live_files(&self) -> BTreeSet<String> {
        let mut live = BTreeSet::new();
        for actions in (0..).map_while(|version| self.commit(version)) {
            paths(&actions, "remove").iter().for_each(|path| drop(live.take(path)));
            live.extend(paths(&actions, "add"));
        }
        live
    }
}

fn commit_path(version: u64) -> String {
    format!("_delta_log/{version:020}.json")
}

/// The files that the actions of one kind name.
pub(super) fn paths(actions: &[Value], kind: &str) -> Vec<String> {
    let encoded = actions.iter().filter_map(|action| action[kind]["path"].as_str());
    encoded
        .map(|path| percent_encoding::percent_decode_str(path).decode_utf8().unwrap().into_owned())
        .collect()
}
