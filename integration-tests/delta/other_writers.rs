//! Another program may tidy our tables, and is noticed if it changes them.

use serde_json::json;

use super::stores::in_folder;
use crate::harness::{NULL, Pipeline};

in_every_store!(files_are_replaced_and_widened_after_optimize_and_vacuum);

fn files_are_replaced_and_widened_after_optimize_and_vacuum(p: Pipeline) {
    for n in 0..3 {
        p.load(&format!("{n}.csv"), format!("id,day,empty\n{n},2026-10-01,\n"));
    }
    assert_eq!(p.delta().optimize(), 3);
    p.load("1.csv", "id,day,empty\n9,2026-10-01,\n");
    assert_eq!(p.table().values("id"), ["0", "9", "2"]);

    // The merged file has the empty column as a string, which ours leave out.
    assert!(p.delta().optimize() > 1);
    assert!(p.delta().vacuum(p.delta().version()) > 0);
    p.load("3.csv", "id,day,empty\nx,2026-10-02 09:30:00,7\n");
    let midnight = "2026-10-01 00:00:00";
    assert_eq!(
        p.table().rows("id day empty"),
        [
            ["0", midnight, NULL],
            ["9", midnight, NULL],
            ["2", midnight, NULL],
            ["x", "2026-10-02 09:30:00", "7"]
        ]
    );
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn an_empty_column_gets_its_type_after_optimize() {
    let p = in_folder();
    p.load("a.csv", "id,empty\n1,\n");
    p.load("b.csv", "id,empty\n2,\n");
    assert_eq!(p.delta().optimize(), 2);
    p.load("c.csv", "id,empty\n3,2026-10-01\n");
    assert_eq!(p.table().values("empty"), [NULL, NULL, "2026-10-01"]);
}

#[test]
fn verify_finds_changed_rows_and_resync_mends_them() {
    let p = in_folder();
    p.put("a.csv", "id\n1\n2\n");
    p.load("b.csv", "id\n3\n");
    p.table().update("id", "7", "id = 3");
    p.call(&["verify"]).expect(0);
    p.call(&["verify", "--deep"]).expect(1).mentions(&["b.csv"]).omits(&["a.csv"]);
    p.table().delete("id = 1");
    p.call(&["verify"]).expect(1).mentions(&["a.csv"]);
    p.call(&["resync"]).expect(0);
    assert_eq!(p.table().values("id"), ["1", "2", "3"]);
}

#[test]
fn a_dropped_or_retyped_column_needs_a_rebuild() {
    for change in ["* exclude (v)", "* replace (v::text as v)"] {
        let p = in_folder();
        p.load("a.csv", "id,v\n1,10\n");
        p.delta().call::<()>("overwrite", json!({"query": format!("select {change} from stored")}));
        assert_refused_until(&p, &["resync", "--rebuild"]);
    }
}

#[test]
fn an_added_column_needs_a_rebuild_with_force() {
    let p = in_folder();
    p.load("a.csv", "id,v\n1,10\n");
    p.delta().call::<()>("add_column", json!({"name": "mine"}));
    p.table().update("mine", "'kept'", "id = 1");
    p.call(&["resync", "--rebuild"]).expect(1).mentions(&["mine", "--force"]);
    assert_eq!(p.table().values("mine"), ["kept"]);
    assert_refused_until(&p, &["resync", "--rebuild", "--force"]);
}

fn assert_refused_until(p: &Pipeline, remedy: &[&str]) {
    let version = p.delta().version();
    p.put("b.csv", "id,v\n2,20\n");
    p.failing_sync().mentions(&["someone changed table", "--rebuild"]);
    assert_eq!(p.delta().version(), version);
    p.call(remedy).expect(0);
    p.sync();
    assert_eq!(p.table().types(), [["id", "long"], ["v", "long"]]);
    assert_eq!(p.table().rows("id v"), [["1", "10"], ["2", "20"]]);
    p.call(&["verify", "--deep"]).expect(0);
}
