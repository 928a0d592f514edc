//! One container, listed by prefixes. A mock has short pages, since an emulator takes minutes to fill many of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::azure::{blob, content, page};
use crate::harness::{Answer, Asked, Aws, Cluster, Mock, Pipeline, wait_for};

const PAGE: usize = 4;

#[derive(Default)]
struct Container {
    names: BTreeSet<String>,
    /// A listing of exactly this prefix is refused.
    broken: Option<String>,
}

impl Container {
    fn fill(&mut self, folder: &str, files: usize) {
        self.names.extend((0..files).map(|number| format!("{folder}{number}.csv")));
    }

    fn answer(&self, asked: &Asked) -> Answer {
        let refusal =
            |status, code: &str| (status, vec![("x-ms-error-code", code.to_owned())], String::new());
        if asked.field("comp") != "list" {
            let exists = self.names.contains(asked.path.trim_start_matches("/c/"));
            return if exists { content("1") } else { refusal(404, "BlobNotFound") };
        }
        let prefix = asked.field("prefix");
        if self.broken.as_deref() == Some(prefix) {
            return refusal(403, "AuthorizationFailure");
        }
        let entry = |name: &String| {
            let slash = name.strip_prefix(prefix)?.find('/').filter(|_| asked.field("delimiter") == "/");
            Some(name[..slash.map_or(name.len(), |at| prefix.len() + at + 1)].to_owned())
        };
        let entries: BTreeSet<_> = self.names.iter().filter_map(entry).collect();
        let rest: Vec<_> = entries.iter().filter(|name| name.as_str() >= asked.field("marker")).collect();
        let element = |name: &&String| {
            if name.ends_with('/') {
                format!("<BlobPrefix><Name>{name}</Name></BlobPrefix>")
            } else {
                blob(name, "")
            }
        };
        page(&rest.iter().take(PAGE).map(element).collect::<String>(), rest.get(PAGE).map_or("", |name| name))
    }
}

/// Thirty folders, and a file beside them.
fn mocked() -> (Pipeline, Arc<Mutex<Container>>) {
    let container = Arc::new(Mutex::new(Container::default()));
    (10..40).for_each(|folder| container.lock().unwrap().fill(&format!("{folder}/"), PAGE + 1));
    container.lock().unwrap().fill("", 1);
    let (mut p, served) = (Pipeline::postgres(), container.clone());
    let mock = Mock::start(move |asked| served.lock().unwrap().answer(asked));
    p.config["source"] = json!({"type": "azure", "account": "a", "container": "c", "endpoint": mock.url, "auth": {"type": "anonymous"}});
    (p.config["deleted_files"], p.config["interval"]) = (json!("remove"), json!("500ms"));
    p.rule(json!({"nested": true}));
    (p, container)
}

/// By the scanner's URL, what it lists of a shard that another holds.
fn given_prefixes(cluster: &Cluster) -> BTreeMap<String, Vec<String>> {
    let nodes = cluster.api("GET", "nodes").json();
    let given = nodes.as_array().unwrap().iter().filter_map(|node| {
        let prefixes: Vec<String> = serde_json::from_value(node["prefixes"]["test"].clone()).ok()?;
        (!prefixes.is_empty()).then(|| (node["url"].as_str().unwrap().to_owned(), prefixes))
    });
    given.collect()
}

#[test]
fn prefixes_that_appear_vanish_and_move_lose_no_file_and_remove_no_other_row() {
    let (mut cluster, (p, container)) = (Cluster::start(1), mocked());
    (0..2).for_each(|_| cluster.add("scanner"));
    wait_for("the scanners", || cluster.api("GET", "nodes").json().as_array().unwrap().len() == 5);
    cluster.apply(&p);
    let catches_up = |what| {
        wait_for(what, || {
            let names = Vec::from_iter(container.lock().unwrap().names.clone());
            p.table().count() as usize == names.len()
                && p.table().select("__file", "order by 1").concat() == names
        });
    };
    catches_up("the first files");
    wait_for("two scanners to be given prefixes", || given_prefixes(&cluster).len() == 2);
    let loads = || BTreeSet::from_iter(p.table().select("__file, __loaded_at", ""));
    let mut untouched = loads();

    let (scanner, prefixes) = given_prefixes(&cluster).pop_first().unwrap();
    container.lock().unwrap().names.retain(|name| !name.starts_with(&prefixes[0]));
    untouched.retain(|row| !row[0].starts_with(&prefixes[0]));
    container.lock().unwrap().fill("new/", PAGE + 1);
    catches_up("a prefix that vanished, and one that appeared");

    let fill_all =
        |name| (10..40).for_each(|folder| container.lock().unwrap().fill(&format!("{folder}/{name}"), 1));
    cluster.nodes.iter_mut().find(|node| node.url == scanner).unwrap().process.kill();
    fill_all("a");
    catches_up("the prefixes of a lost scanner");

    let nodes = cluster.api("GET", "nodes").json();
    let holder = nodes.as_array().unwrap().iter().find(|node| node["shards"]["test"][0].is_object()).unwrap();
    cluster.add("scanner");
    cluster.nodes.iter_mut().find(|node| node.url == holder["url"]).unwrap().process.kill();
    fill_all("b");
    container.lock().unwrap().names.retain(|name| !name.ends_with("a0.csv"));
    catches_up("the shard of a lost scanner");
    assert!(loads().is_superset(&untouched), "a file that never changed was removed, or loaded again");
}

#[test]
fn a_prefix_that_cannot_be_listed_fails_the_sync_and_removes_nothing() {
    let (p, container) = mocked();
    assert_eq!(p.sync()["files_loaded"], 151);
    container.lock().unwrap().broken = Some("25/".to_owned());
    container.lock().unwrap().names.remove("25/0.csv");
    p.failing_sync().mentions(&["AuthorizationFailure"]);
    assert_eq!(p.table().count(), 151);
    container.lock().unwrap().broken = None;
    assert_eq!(p.sync()["files_deleted"], 1);
}

#[test]
fn a_bucket_of_several_pages_gives_each_file_once() {
    let mut p = Pipeline::sqlite().on_s3(Aws::moto());
    p.rule(json!({"nested": true, "format": "csv"}));
    (0..1001).for_each(|number| p.put(&format!("a/{number}.bin"), ""));
    let files = ["a.csv", "a/z.csv", "b c/é/d.csv", "z.csv"];
    files.iter().for_each(|name| p.put(name, "k\n1\n"));
    let summary = p.sync();
    assert_eq!([&summary["files_loaded"], &summary["files_unmatched"]], [4, 1001]);
    assert_eq!(p.table().values("__file"), files);
}
