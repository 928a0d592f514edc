//! DDL commits by itself, so a process can die between a table's change and its record. The next one mends that.

use std::time::Duration;

use serde_json::json;

use super::{assert_nothing_is_pending, through_proxy};
use crate::harness::{Fault, NULL, Pipeline, Proxy, seeded, wait_for};

/// Each comes after the DDL that precedes the commit.
const RECORDING: &str = r#"insert into "_blobsluice__tables""#;
const SWAPPING: &str = "rename table";
const DROPPING_OLD: &str = r#"drop table "_blobsluice__draft"#;

/// Kills the command as it is about to send a statement with this text, which the server never gets.
#[track_caller]
fn kill_before(p: &Pipeline, proxy: &Proxy, words: &[&str], statement: &'static str) {
    let struck = proxy.struck();
    proxy.inject(Fault::HoldRequest(statement), 1);
    let mut process = p.start(words);
    process.wait_until(statement, || proxy.struck() > struck);
    process.kill();
    proxy.cut_connections();
    proxy.heal();
}

#[track_caller]
fn assert_mended(p: &Pipeline) {
    p.sync();
    p.call(&["verify", "--deep"]).expect(0);
    assert_nothing_is_pending(p);
}

#[test]
fn a_ledger_that_was_half_made_is_finished() {
    for statement in [r#"create table "_blobsluice__rejects""#, r#"insert into "_blobsluice__format""#] {
        let mut p = Pipeline::mysql();
        let proxy = through_proxy(&mut p);
        p.put("a.csv", "k\n1\n");
        kill_before(&p, &proxy, &["sync"], statement);
        assert!(p.db.table("_blobsluice.files").exists());
        assert_mended(&p);
        assert_eq!(p.table().values("k"), ["1"]);
    }
}

#[test]
fn a_table_that_was_made_and_never_recorded_is_made_again() {
    let mut p = Pipeline::mysql();
    let proxy = through_proxy(&mut p);
    p.put("a.csv", "first\n1\n");
    kill_before(&p, &proxy, &["sync"], RECORDING);
    assert_eq!(p.table().columns(), ["first"]);
    p.put("a.csv", "second\nx\n");
    assert_mended(&p);
    assert_eq!(p.table().columns(), ["second"]);
}

#[test]
fn a_column_that_was_added_and_never_recorded_goes_unless_it_has_been_filled() {
    let mut p = Pipeline::mysql();
    let proxy = through_proxy(&mut p);
    p.load("a.csv", "k\n1\n");
    p.put("b.csv", "k,added,filled\n2,3,4\n");
    kill_before(&p, &proxy, &["sync"], RECORDING);
    p.table().update("filled", "7", "added is null");
    p.put("b.csv", "k,added\n2,now text\n");
    assert_mended(&p);
    assert_eq!(p.table().rows("k added filled"), [["1", NULL, "7"], ["2", "now text", NULL]]);
}

#[test]
fn a_widening_ends_whole_wherever_it_is_cut_short() {
    for statement in [r#"alter table "_blobsluice__draft"#, RECORDING, SWAPPING, DROPPING_OLD] {
        let mut p = Pipeline::mysql();
        let proxy = through_proxy(&mut p);
        p.load("a.csv", "k,v\n1,10\n2,20\n");
        p.put("b.csv", "k,v\n3,2.5\n");
        kill_before(&p, &proxy, &["sync"], statement);
        assert_eq!(p.table().values("v"), ["10", "20"], "{statement}");
        assert_eq!(p.db.table("_blobsluice.pending").count(), 1, "{statement}");
        assert_mended(&p);
        assert_eq!(p.table().values("v"), ["10", "20", "2.5"], "{statement}");
    }
}

#[test]
fn a_rebuild_that_is_cut_short_never_shows_an_empty_table() {
    for (statement, is_committed) in [(RECORDING, false), (SWAPPING, true)] {
        let mut p = Pipeline::mysql();
        let proxy = through_proxy(&mut p);
        p.rule(json!({"key": "k"}));
        p.load("a.csv", "k,old\n1,x\n");
        p.load("a.csv", "k,new\n1,y\n");
        kill_before(&p, &proxy, &["resync", "--rebuild"], statement);
        assert_eq!(p.table().rows("k old new"), [["1", NULL, "y"]]);
        p.call(&["verify", "--deep"]).expect(0);
        assert_mended(&p);
        assert_eq!(p.table().columns().contains(&"old".to_owned()), !is_committed);
    }
}

#[test]
fn a_commit_that_is_reported_as_a_failure_adds_no_rows() {
    let mut p = Pipeline::mysql();
    let proxy = through_proxy(&mut p);
    p.config["updated_files"] = json!("keep_every_version");
    p.load("a.csv", "k\n1\n");
    // The byte before it is the command's, which tells it from `autocommit`.
    let faults =
        [Fault::LoseReply("\x03commit"), Fault::LoseRequest("\x03commit"), Fault::LoseReply(SWAPPING)];
    for (count, (fault, k)) in (2..).zip(faults.into_iter().zip(["2", "3", "4.5"])) {
        proxy.inject(fault, 1);
        p.load("a.csv", format!("k\n{k}\n"));
        assert_eq!((p.table().count(), proxy.struck() as u64), (count, count - 1));
    }
    assert_mended(&p);
}

#[test]
fn kill_9_during_any_change_of_columns_loses_nothing() {
    let (mut p, mut rng) = (Pipeline::mysql(), seeded());
    p.rule(json!({"key": "k"}));
    let header: Vec<_> = (0..12).map(|column| format!("c{column}")).collect();
    for round in 0..header.len() {
        // Each file widens the last column of the one before, and adds a column.
        let values = "1.5,".repeat(round) + "1";
        p.put(&format!("{round:02}.csv"), format!("k,{}\n{round},{values}\n", header[..=round].join(",")));
        let mut sync = p.start(&["sync"]);
        let is_changing =
            || p.db.try_query("select id from _blobsluice__pending").is_ok_and(|rows| !rows.is_empty());
        wait_for("a change", || is_changing() || !sync.is_running());
        std::thread::sleep(Duration::from_millis(rng.u64(..40)));
        sync.kill();
    }
    assert_mended(&p);
    assert_eq!(p.table().select("count(*), sum(c0), sum(c11)", ""), [["12", "17.5", "1"]]);
}

#[test]
fn a_retype_a_rename_and_a_drop_are_finished_after_their_commits() {
    let mut p = Pipeline::mysql();
    let proxy = through_proxy(&mut p);
    p.load("a.csv", "k\n007\n");
    p.remove("a.csv");

    p.rule(json!({"columns": {"k": "integer"}}));
    kill_before(&p, &proxy, &["retype", "--table", "root_csv"], SWAPPING);
    assert_eq!(p.table().values("k"), ["007"]);
    assert_mended(&p);
    assert_eq!(p.table().values("k"), ["7"]);

    p.rule(json!({"table": "new", "columns": {"k": "integer"}}));
    kill_before(&p, &proxy, &["rename", "--table", "root_csv", "--to", "new"], SWAPPING);
    assert_eq!(p.db.tables(), ["root.root_csv"]);
    assert_mended(&p);
    assert_eq!(
        (p.db.tables().concat(), p.db.table("root.new").values("k").concat()),
        ("root.new".into(), "7".into())
    );

    let drop = ["drop", "--yes"];
    kill_before(&p, &proxy, &drop, r#"drop table "root__new""#);
    assert_eq!(p.db.tables(), ["root.new"]);
    p.call(&drop).expect(0);
    assert_eq!(p.db.tables(), [""; 0]);
    assert_nothing_is_pending(&p);
}
