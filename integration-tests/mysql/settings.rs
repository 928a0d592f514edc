//! Servers whose settings are not the ones that a loader would choose.

use std::sync::LazyLock;

use serde_json::json;

use super::reasons;
use crate::conformance::types::every_type_comes_back_exactly;
use crate::harness::{MySql, Pipeline};

/// It has no LOAD DATA LOCAL, small packets, a binary log, and lax defaults.
fn awkward() -> Pipeline {
    static SERVER: LazyLock<MySql> = LazyLock::new(|| {
        MySql::start(&[
            "local-infile=0",
            "max-allowed-packet=1M",
            "log-bin=log",
            "server-id=1",
            "sql-mode=",
            "character-set-server=latin1",
            "default-time-zone=+05:30",
            "default-storage-engine=MyISAM",
            "transaction-isolation=SERIALIZABLE",
            "loose-sql-require-primary-key=on",
        ])
    });
    Pipeline::into_database(SERVER.new_database())
}

#[test]
fn every_type_comes_back_exactly_by_insert() {
    every_type_comes_back_exactly(awkward());
}

#[test]
fn rows_are_cut_into_packets_and_one_that_fits_none_is_a_bad_row() {
    let p = awkward();
    let (fits, quotes) = ("é".repeat(500_000), "'".repeat(600_000));
    let small: String = (3..50_000).map(|k| format!("{k},it's \\ 🦀\n")).collect();
    p.load("a.csv", format!("k,v\n0,{fits}\n1,{fits}{fits}\n2,{quotes}\n{small}50000,{fits}\n"));
    let found = p.table().select("char_length(v), count(*), sum(k)", "group by 1 order by 1");
    assert_eq!(found, [["8", "49997", "1249974997"], ["500000", "2", "50000"]]);
    assert_eq!(reasons(&p).iter().filter(|reason| reason.contains("`max_allowed_packet`")).count(), 2);
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn rejects_that_outgrow_a_packet_are_all_kept() {
    let p = awkward();
    let bad = format!("1,2,{}\n", "'".repeat(20_000));
    p.load("a.csv", format!("k,v\n{}{}", "1,a\n".repeat(2000), bad.repeat(100)));
    assert_eq!(p.rejects().len(), 100);
}

#[test]
fn a_keyed_table_widens_and_keeps_its_times_in_utc() {
    let mut p = awkward();
    p.rule(json!({"key": "k"}));
    p.load("a.csv", "k,at\n1,2026-10-01T09:00Z\n");
    p.load("b.csv", "k,at\nÁ,2026-10-01T09:00+01:00\na,2040-01-01T00:00Z\n");
    assert_eq!(p.table().values("at"), ["2026-10-01 09:00:00", "2026-10-01 08:00:00", "2040-01-01 00:00:00"]);
    p.call(&["resync", "--rebuild"]).expect(0);
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn a_running_loader_follows_the_server_through_changed_settings_and_a_crash() {
    let mut server = MySql::start(&["local-infile=1"]);
    let mut p = Pipeline::into_database(server.new_database());
    p.config["interval"] = json!("1s");
    let (mut process, _) = p.run();
    let loads = || p.db.query("show global status like 'Com_load'")[0][1].clone();
    let mut load = |count: u64| {
        p.put(&format!("{count}.csv"), "k\n1\n");
        process.wait_until("the row", || {
            p.db.try_query("select 1 from root__root_csv").is_ok_and(|rows| rows.len() as u64 == count)
        });
    };
    load(1);
    assert_eq!(loads(), "1");
    p.db.query("set global local_infile = off");
    load(2);
    server.restart();
    load(3);
    p.db.query("set global read_only = on");
    p.put("4.csv", "k\n1\n");
    process.wait_until("the refusal", {
        let output = || p.call(&["check"]).said();
        move || output().contains("read-only")
    });
    p.db.query("set global read_only = off");
    process.wait_until("the last row", || p.table().count() == 4);
}
