//! Keys, deletions, `verify`, `resync`, `skip` and `status`, on every Destination.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use crate::harness::Pipeline;

on_both_engines!(
    the_latest_file_wins_a_key_in_any_order,
    a_renamed_file_leaves_no_duplicates,
    a_narrowed_rule_removes_nothing,
    verify_names_each_difference,
    resync_takes_just_what_it_is_asked_for,
    a_rebuild_keeps_rows_that_it_cannot_read,
    a_rebuild_changes_the_key,
    a_key_outlives_its_file_and_follows_a_new_time,
    a_key_becomes_text_only_by_a_rebuild,
    status_shows_what_waits_and_what_was_skipped,
);

fn put_at(p: &Pipeline, name: &str, content: &str, seconds: u64) {
    p.put(name, content);
    File::open(p.files().join(name))
        .unwrap()
        .set_modified(UNIX_EPOCH + Duration::from_secs(seconds))
        .unwrap();
}

fn the_latest_file_wins_a_key_in_any_order(mut p: Pipeline) {
    p.rule(json!({"key": "ID"}));
    for (name, content, seconds) in [
        ("b.csv", "id,v\n1,b\n2,x\n2,b\n,none\n", 20),
        ("c.csv", "id,v\n1,c\n3,c\n", 10),
        ("a.csv", "v,id\na,2\na,3\n", 20),
    ] {
        put_at(&p, name, content, seconds);
        p.sync();
    }
    assert_eq!(p.table().select("id, v", "order by id"), [["1", "b"], ["2", "b"], ["3", "a"]]);
    assert_eq!((p.table().primary_key(), p.rejects().len()), (vec!["id".to_owned()], 1));
    p.config["deleted_files"] = json!("remove");
    p.remove("b.csv");
    p.sync();
    p.call(&["verify", "--deep"]).expect(0).mentions(&["3 rows"]);
    p.db.query(&format!("delete from {} where id = 3", p.table().quoted));
    p.call(&["verify"]).expect(1).mentions(&["a.csv"]);
}

fn a_renamed_file_leaves_no_duplicates(mut p: Pipeline) {
    p.load("a.csv", "k,v\n1,a\n2,b,c\n");
    p.remove("a.csv");
    assert_eq!(p.load("b.csv", "k\n1\n")["files_deleted"], 1);
    assert_eq!(p.table().count(), 2);
    p.config["deleted_files"] = json!("remove");
    p.sync();
    assert_eq!((p.table().values("__file"), p.rejects().len()), (vec!["b.csv".to_owned()], 0));
    assert_eq!(p.sync()["files_deleted"], 0);
    p.load("a.csv", "k\n1\n");
    assert_eq!(p.table().count(), 2);
}

fn a_narrowed_rule_removes_nothing(mut p: Pipeline) {
    p.config["deleted_files"] = json!("remove");
    p.rule(json!({"nested": true}));
    p.put("deep/a.csv", "k\n1\n");
    p.load("b.csv", "k\n2\n");
    p.rule(json!({}));
    p.config["source"]["blob_prefix"] = json!("z");
    p.remove("deep/a.csv");
    p.remove("b.csv");
    p.call(&["sync"]).expect(0).mentions(&["no rule takes any file"]);
    assert_eq!(p.table().count(), 2);
    p.call(&["verify"]).expect(0).mentions(&["deep/a.csv", "no source or rule takes it"]);
}

fn verify_names_each_difference(p: Pipeline) {
    ["short", "altered", "rewritten", "gone", "fine"]
        .iter()
        .for_each(|name| p.put(&format!("{name}.csv"), "k\n1\n2\n"));
    p.sync();
    let table = p.table().quoted;
    p.db.query(&format!("delete from {table} where __file = 'short.csv' and k = 1"));
    p.db.query(&format!("update {table} set k = 9 where __file = 'altered.csv' and k = 1"));
    p.put("rewritten.csv", "k\n3\n");
    p.put("new.csv", "k\n4\n");
    p.remove("gone.csv");
    p.call(&["verify"])
        .expect(1)
        .mentions(&["short.csv", "rewritten.csv", "new.csv", "gone.csv"])
        .omits(&["altered", "fine"]);
    p.call(&["verify", "--deep"]).expect(1).mentions(&["altered.csv: 1 row"]).omits(&["fine"]);
    p.call(&["resync"]).expect(0);
    p.call(&["verify", "--deep"]).expect(0);
}

fn resync_takes_just_what_it_is_asked_for(mut p: Pipeline) {
    p.config["rules"] = json!([{}, {"folder": "x"}]);
    [("a.csv", 100), ("b.csv", 200_000), ("x/c.csv", 300_000)]
        .iter()
        .for_each(|(name, seconds)| put_at(&p, name, "k\n1\n", *seconds));
    p.sync();
    for (flag, value, files) in
        [("--file", "a.csv", 1), ("--table", "root.root_csv", 2), ("--since", "1970-01-04", 1)]
    {
        assert_eq!(
            p.call(&["resync", "--json", flag, value]).expect(0).json()["files_loaded"],
            files,
            "{flag}"
        );
    }
    p.call(&["resync", "--table", "nothing"]).expect(1).mentions(&["no table nothing"]);
}

fn a_rebuild_keeps_rows_that_it_cannot_read(p: Pipeline) {
    p.put("a.csv", "n,old\nn/a,x\n");
    p.load("b.csv", "n\n2\n");
    p.remove("a.csv");
    p.call(&["resync", "--rebuild"]).expect(1).mentions(&["a.csv", "--force"]);
    assert_eq!(p.table().count(), 2);
    p.call(&["resync", "--rebuild", "--force"]).expect(0);
    assert_eq!(
        (p.table().columns(), p.table().select("n + 1", "").concat()),
        (vec!["n".to_owned()], vec!["3".to_owned()])
    );
    p.call(&["verify", "--deep"]).expect(0);
}

fn a_key_outlives_its_file_and_follows_a_new_time(mut p: Pipeline) {
    p.rule(json!({"key": "id"}));
    for (name, content, seconds) in [
        ("a.csv", "id,v\n1,a\n", 10),
        ("b.csv", "id,v\n1,b\n2,b\n", 20),
        ("b.csv", "id,v\n1,b\n", 21),
        ("a.csv", "id,v\n1,a\n", 30),
    ] {
        put_at(&p, name, content, seconds);
        p.sync();
    }
    p.call(&["verify", "--deep"]).expect(0);
    p.call(&["resync", "--rebuild"]).expect(1).mentions(&["--force"]);
    assert_eq!(p.table().select("id, v", "order by id"), [["1", "a"], ["2", "b"]]);
    p.call(&["resync", "--rebuild", "--force"]).expect(0);
    assert_eq!(p.table().rows("id v"), [["1", "a"]]);
}

fn a_key_becomes_text_only_by_a_rebuild(mut p: Pipeline) {
    p.rule(json!({"key": "id"}));
    put_at(&p, "a.csv", "id,v\n1.50,a\n", 10);
    p.sync();
    put_at(&p, "b.csv", "id,v\n1.50,b\nx,b\n", 20);
    p.failing_sync().mentions(&["b.csv", "`columns`", "--rebuild"]);
    p.rule(json!({"key": "id", "columns": {"id": "text"}}));
    p.call(&["resync", "--rebuild"]).expect(0);
    assert_eq!(p.table().select("id, v", "order by id"), [["1.50", "b"], ["x", "b"]]);
}

fn a_rebuild_changes_the_key(mut p: Pipeline) {
    p.load("a.csv", "id,v\n1,a\n1,b\n,c\n");
    p.rule(json!({"key": ["id"]}));
    p.failing_sync().mentions(&["--rebuild"]);
    p.call(&["resync", "--rebuild"]).expect(0);
    assert_eq!(p.table().values("v"), ["b"]);
    p.rule(json!({}));
    p.call(&["resync", "--rebuild"]).expect(0);
    assert_eq!(p.table().values("v"), ["a", "b", "c"]);
}

fn status_shows_what_waits_and_what_was_skipped(mut p: Pipeline) {
    p.rule(json!({"settle": "1h"}));
    [("history.csv", 100), ("wanted.csv", 200_000)]
        .iter()
        .for_each(|(name, seconds)| put_at(&p, name, "k\n1\n", *seconds));
    p.put("fresh.csv", "k\n2\n");
    let counts = |p: &Pipeline| p.call(&["status", "--json"]).expect(0).json()["file_counts"].take();
    assert_eq!(counts(&p), json!({"deferred": 1, "queued": 2}));
    p.call(&["skip", "--before", "1970-01-02"]).expect(0);
    assert_eq!(p.sync()["files_deferred"], 1);
    assert_eq!(counts(&p), json!({"deferred": 1, "loaded": 1, "skipped": 1}));
    p.call(&["status"]).expect(0).mentions(&["made table root.root_csv", "sync: 1 file loaded"]);
    p.call(&["resync", "--file", "history.csv"]).expect(0);
    assert_eq!(p.table().count(), 2);
}
