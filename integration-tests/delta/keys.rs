//! Upserts, datasets and deletion vectors.

use std::fmt::Write;

use serde_json::json;

use super::stores::in_folder;
use crate::harness::{NULL, Pipeline};

in_every_store!(
    the_greatest_order_by_wins,
    a_dataset_upserts_deletes_and_starts_afresh,
    deletion_vectors_take_rows_out_and_leave_the_file,
);

fn rows(p: &Pipeline) -> Vec<String> {
    p.table().select("k || '=' || v", "order by k").concat()
}

fn csv(keys: impl Iterator<Item = u32>, value: &str) -> String {
    keys.fold("k,v\n".to_owned(), |mut text, key| {
        writeln!(text, "{key},{value}").unwrap();
        text
    })
}

fn the_greatest_order_by_wins(mut p: Pipeline) {
    p.rule(json!({"key": "k", "order_by": "n"}));
    p.load("a.csv", "k,n,v\n1,10,first\n1,9,less\n2,5,a\n3,,null\n4,1,a\n5,-2,a\n");
    p.load("b.csv", "k,n,v\n1,2,less\n2,5,tied\n3,-1,b\n4,,null\n5,-1.5,b\n6,,new\n");
    assert_eq!(rows(&p), ["1=first", "2=tied", "3=b", "4=a", "5=b", "6=new"]);
    p.call(&["verify", "--deep"]).expect(0);
}

fn a_dataset_upserts_deletes_and_starts_afresh(mut p: Pipeline) {
    p.rule(json!({"mapping": "datasets", "settle": "0s"}));
    let rows = |columns| p.db.table("root.d").select(columns, "order by cp__id");
    p.load("d_20260101000000_full.csv", "cp__id,v\n1,a\n2,a\n3,a\n");
    p.load("d_20260103000000_inc.csv", "cp__id,v,x__delete\n1,late,false\n2,,true\n");
    // It belongs before the last one.
    p.load("d_20260102000000_inc.csv", "cp__id,v,more\n1,b,x\n2,b,x\n4,b,x\n");
    assert_eq!(rows("cp__id, v, more"), [["1", "late", NULL], ["3", "a", NULL], ["4", "b", "x"]]);
    p.load("d_20260104000000_full.csv", "cp__id,v\n9,c\n");
    assert_eq!(rows("cp__id, v"), [["9", "c"]]);
    p.call(&["verify", "--deep"]).expect(0);
}

fn deletion_vectors_take_rows_out_and_leave_the_file(mut p: Pipeline) {
    p.config["destination"]["deletion_vectors"] = json!(true);
    p.rule(json!({"key": "k"}));
    p.load("a.csv", csv(0..1000, "1"));
    let first = p.delta().live_files();
    p.load("b.csv", csv([0, 500].into_iter(), "2"));
    // The second vector has to include the first.
    p.load("c.csv", csv([500, 999, 1000].into_iter(), "3"));
    assert!(p.delta().live_files().is_superset(&first), "the first file was written again");
    let adds = p.delta().actions("add");
    let of_first = adds.iter().filter(|add| first.contains(add["path"].as_str().unwrap()));
    assert_eq!(
        of_first.filter_map(|add| add["deletionVector"]["cardinality"].as_u64()).collect::<Vec<_>>(),
        [2, 3]
    );
    let summary = || p.table().select("v, count(*), min(k), max(k)", "group by v order by v");
    let expected = [["1", "997", "1", "998"], ["2", "1", "0", "0"], ["3", "3", "500", "1000"]];
    assert_eq!(summary(), expected);

    // Writing the files again for a new type brings no row back.
    p.load("d.csv", "k,v\n-1,x\n");
    assert_eq!(summary()[..3], expected);
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn deletion_vectors_can_be_turned_on_later_and_serve_replaced_files_too() {
    let mut p = in_folder();
    p.put("a.csv", csv(0..2, "a"));
    p.load("b.csv", csv(2..1000, "b"));
    p.config["destination"]["deletion_vectors"] = json!(true);
    p.load("c.csv", csv(1000..1001, "c"));
    assert!(p.delta().optimize() > 1);
    p.load("a.csv", csv(0..1, "new"));
    assert!(p.delta().actions("add").iter().any(|add| add["deletionVector"]["cardinality"] == 2));
    assert_eq!(
        p.table().select("v, count(*)", "group by v order by v"),
        [["b", "998"], ["c", "1"], ["new", "1"]]
    );
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn a_key_stays_one_key_when_its_column_widens() {
    let mut p = in_folder();
    p.rule(json!({"key": "k"}));
    p.load("a.csv", "k,v\n1,a\n2,a\n");
    p.load("b.csv", "k,v\n1.0,b\n2.5,b\n");
    p.load("c.csv", "k,v\n2.50,c\n3.00001,c\n");
    assert_eq!(
        p.table().select("k, v", "order by k"),
        [["1", "b"], ["2", "a"], ["2.5", "c"], ["3.00001", "c"]]
    );
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn a_merge_that_spills_to_disk_keeps_the_last_row_of_each_key() {
    let mut p = in_folder();
    p.rule(json!({"key": "k"}));
    p.load("a.csv", csv((0..500_000).step_by(10), "a"));
    // The keys are scattered, and some come again at the other end of the file.
    let scattered = csv((0..400_000u64).map(|n| (n * 7919 % 400_000) as u32), "b");
    p.load("b.csv", scattered + &csv((0..400_000).step_by(1000), "c")["k,v\n".len()..]);
    assert_eq!(
        p.table().select(
            "v, count(*), count(distinct k), min(k), max(k), count(distinct k % 1000)",
            "group by v order by v"
        ),
        [
            ["a", "10000", "10000", "400000", "499990", "100"],
            ["b", "399600", "399600", "1", "399999", "999"],
            ["c", "400", "400", "0", "399000", "1"],
        ]
    );
    p.call(&["verify"]).expect(0);
}
