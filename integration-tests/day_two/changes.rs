//! The ledger's table `changes`.

use std::collections::BTreeMap;

use serde_json::json;

use crate::harness::files::zipped;
use crate::harness::{Pipeline, Rows};

in_every_destination!(
    a_file_is_listed_whenever_its_rows_change,
    a_file_that_loses_keys_to_another_is_listed,
    the_versions_of_a_file_add_up,
    a_full_export_and_a_lost_table_empty_their_files,
);

/// A reader that remembers the last sequence.
#[derive(Default)]
pub struct Follower {
    last: u64,
}

impl Follower {
    /// The files that have changed since the last call, each as `file=rows`.
    pub fn news(&mut self, p: &Pipeline) -> Vec<String> {
        let rest = format!("where pipeline = 'test' and sequence > {} order by sequence", self.last);
        let rows = p.db.table("_blobsluice.changes").select("sequence, file, t.\"rows\"", &rest);
        self.last = rows.last().map_or(self.last, |row| row[0].parse().unwrap());
        let mut news: Vec<_> = rows.iter().map(|row| format!("{}={}", row[1], row[2])).collect();
        news.sort();
        news
    }
}

/// Every count in `changes` is that of the table, and no table's file is missing.
#[track_caller]
pub fn assert_changes_match(p: &Pipeline) {
    let by_file =
        |rows: Rows| BTreeMap::from_iter(rows.into_iter().map(|row| (row[0].clone(), row[1].clone())));
    let changes = p.db.table("_blobsluice.changes");
    for table in p.db.tables() {
        let listed =
            changes.select("file, t.\"rows\"", &format!("where table_name = '{table}' and t.\"rows\" > 0"));
        assert_eq!(
            by_file(listed),
            by_file(p.db.table(&table).select("__file, count(*)", "group by 1")),
            "{table}"
        );
    }
    let named = changes.select("distinct table_name", "where t.\"rows\" > 0").concat();
    assert!(named.iter().all(|table| p.db.tables().contains(table)), "{named:?}");
}

fn a_file_is_listed_whenever_its_rows_change(mut p: Pipeline) {
    p.config["deleted_files"] = json!("remove");
    let mut follower = Follower::default();
    p.put("z.zip", zipped(&[("m.csv", b"id\n1\n"), ("n.csv", b"id\n2\n")]));
    p.put("empty.csv", "id\n");
    p.load("a.csv", "id\n1\n2\n");
    assert_eq!(follower.news(&p), ["a.csv=2", "empty.csv=0", "z.zip!/m.csv=1", "z.zip!/n.csv=1"]);
    p.load("a.csv", "id\n1\n2\n");
    assert!(follower.news(&p).is_empty());
    p.remove("a.csv");
    p.load("z.zip", zipped(&[("m.csv", b"id\n1\n3\n")]));
    assert_eq!(follower.news(&p), ["a.csv=0", "z.zip!/m.csv=2", "z.zip!/n.csv=0"]);
    p.call(&["resync", "--rebuild"]).expect(0);
    assert!(follower.news(&p).contains(&"z.zip!/m.csv=2".to_owned()));
    assert_changes_match(&p);
}

fn a_file_that_loses_keys_to_another_is_listed(mut p: Pipeline) {
    p.rule(json!({"key": "id"}));
    let mut follower = Follower::default();
    p.put("c.csv", "id\n9\n");
    p.load("a.csv", "id\n1\n2\n");
    follower.news(&p);
    p.load("b.csv", "id\n2\n3\n");
    assert_eq!(follower.news(&p), ["a.csv=1", "b.csv=2"]);
    p.load("b.csv", "id\n4\n");
    assert_eq!(follower.news(&p), ["b.csv=3"]);
}

fn the_versions_of_a_file_add_up(mut p: Pipeline) {
    (p.config["updated_files"], p.config["deleted_files"]) = (json!("keep_every_version"), json!("remove"));
    let mut follower = Follower::default();
    p.load("z.zip", zipped(&[("old.csv", b"id\n1\n"), ("m.csv", b"id\n1\n")]));
    follower.news(&p);
    p.load("z.zip", zipped(&[("m.csv", b"id\n2\n3\n")]));
    assert!(follower.news(&p).contains(&"z.zip!/m.csv=3".to_owned()));
    assert_changes_match(&p);
    p.remove("z.zip");
    p.sync();
    assert_eq!(follower.news(&p), ["z.zip!/m.csv=0", "z.zip!/old.csv=0"]);
}

fn a_full_export_and_a_lost_table_empty_their_files(mut p: Pipeline) {
    p.config["rules"] = json!([{"folder": "d", "mapping": "datasets", "settle": "0s"}, {}]);
    let mut follower = Follower::default();
    p.put("a.csv", "id\n1\n");
    p.load("d/d_20260101000000_full.csv", "cp__id,v\n1,1\n2,2\n");
    follower.news(&p);
    p.remove("a.csv");
    p.table().drop_table();
    p.load("d/d_20260102000000_full.csv", "cp__id,v\n3,3\n");
    assert_eq!(
        follower.news(&p),
        ["a.csv=0", "d/d_20260101000000_full.csv=0", "d/d_20260102000000_full.csv=1"]
    );
}
