//! One process, and everything that can cut it short.

use std::time::Duration;

use serde_json::json;

use crate::harness::{Azurite, Fault, Pipeline, Postgres, Proxy, Signal, seeded, wait_for};

on_both_engines!(kill_9_at_any_moment_leaves_whole_files, two_syncs_at_once_both_succeed);

const ROWS: u64 = 20_000;

/// Each is too large to share a load.
fn put_files(p: &Pipeline, count: u64, version: u64) {
    let padding = "x".repeat(110);
    for file in 0..count {
        p.put(
            &format!("{file}.csv"),
            format!("version,pad{}\n{}", file % 2, format!("{version},{padding}\n").repeat(ROWS as usize)),
        );
    }
}

fn kill_9_at_any_moment_leaves_whole_files(p: Pipeline) {
    let mut rng = seeded();
    for version in 0..8 {
        put_files(&p, 4, version);
        let mut sync = p.start(&["sync"]);
        std::thread::sleep(Duration::from_millis(rng.u64(..200 * (version + 1))));
        sync.kill();
        if p.table().exists() {
            let mixed = format!("group by __file having count(*) <> {ROWS} or min(version) <> max(version)");
            assert_eq!(p.table().select("__file", &mixed).len(), 0);
        }
    }
    p.sync();
    assert_eq!(p.table().select("count(*), min(version)", ""), [[(4 * ROWS).to_string(), "7".to_owned()]]);
}

fn two_syncs_at_once_both_succeed(p: Pipeline) {
    put_files(&p, 4, 1);
    (0..300).for_each(|n| p.put(&format!("small{n}.csv"), format!("version,c{}\n1.5,x\n", n % 7)));
    let reports = [(); 2].map(|()| p.start(&["sync", "--json"])).map(|sync| sync.finish().expect(0).json());
    assert_eq!(reports.iter().map(|report| report["files_loaded"].as_u64().unwrap()).sum::<u64>(), 304);
    assert_eq!(p.table().count(), 4 * ROWS + 300);
}

fn through_proxy(p: &mut Pipeline) -> Proxy {
    let proxy = Proxy::to(Postgres::shared().port);
    p.config["destination"]["url"] = json!(proxy.reroute(&p.db.url));
    proxy
}

#[test]
fn a_commit_that_is_reported_as_a_failure_adds_no_rows() {
    let mut p = Pipeline::postgres();
    let proxy = through_proxy(&mut p);
    p.config["updated_files"] = json!("keep_every_version");
    p.load("a.csv", "k\n1\n");
    for (k, fault) in [(2, Fault::LoseReply("select; commit")), (3, Fault::LoseRequest("select; commit"))] {
        proxy.inject(fault, 1);
        p.load("a.csv", format!("k\n{k}\n"));
        assert_eq!((p.table().count(), proxy.struck() as u64), (k, k - 1));
    }
}

#[test]
fn ctrl_c_rolls_back_and_says_so() {
    let mut p = Pipeline::postgres();
    let proxy = through_proxy(&mut p);
    proxy.inject(Fault::HoldRequest("PGCOPY"), 1);
    p.put("a.csv", "k\n1\n");
    let mut sync = p.start(&["sync", "--json"]);
    wait_for("the load", || proxy.struck() == 1);
    sync.signal(Signal::INT);
    assert_eq!(sync.finish().expect(130).mentions(&["interrupted"]).json()["files_loaded"], 0);
    proxy.heal();
    assert_eq!(p.sync()["rows_loaded"], 1);
}

#[test]
fn a_download_survives_any_number_of_resets_and_never_mixes_versions() {
    let mut p = Pipeline::sqlite().on_azure();
    let proxy = Proxy::to(Azurite::shared().port);
    p.config["source"]["endpoint"] = json!(proxy.reroute(&Azurite::shared().endpoint));
    put_files(&p, 1, 1);
    proxy.inject(Fault::CutAfter(150_000), usize::MAX);
    assert_eq!(p.sync()["rows_loaded"], ROWS);
    assert!(proxy.struck() > 10);

    put_files(&p, 1, 22);
    let struck = proxy.struck();
    proxy.inject(Fault::HoldAfter(1_000_000), 1);
    let sync = p.start(&["sync"]);
    wait_for("the download", || proxy.struck() > struck);
    put_files(&p, 1, 33);
    proxy.heal();
    sync.finish().expect(0);
    assert_eq!(p.table().select("version, count(*)", "group by 1"), [["33".to_owned(), ROWS.to_string()]]);
}
