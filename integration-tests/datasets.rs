//! Ordered loads, against a model in memory.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Pipeline, Rows, seeded, setting};

on_both_engines!(
    a_full_replaces_every_client_and_leaves_views_alone,
    a_replay_that_lacks_a_file_changes_nothing,
    more_files_than_an_event_holds_apply_in_order,
    a_part_that_is_deleted_still_holds_the_others_back,
    a_dropped_table_does_not_come_back_in_part,
    only_a_full_changes_the_key,
    any_history_ends_as_the_model_says,
);

fn dataset(mut p: Pipeline) -> Pipeline {
    p.rule(json!({"mapping": "datasets", "nested": true, "settle": "0s"}));
    p
}

fn name(minute: usize, ending: &str) -> String {
    format!("d_20260101{:02}{:02}00_{ending}.csv", minute / 60, minute % 60)
}

fn rows(p: &Pipeline, table: &str) -> Rows {
    if p.db.table(table).exists() {
        p.db.table(table).select("cp__id, v", "order by cp__id")
    } else {
        Vec::new()
    }
}

fn a_full_replaces_every_client_and_leaves_views_alone(p: Pipeline) {
    let mut p = dataset(p);
    p.put("d_20261399000000_full.csv", "");
    p.put(&name(1, "full"), "cp__id,v,x__client_id\n1,10,north\n1,11,south\n2,12,\n");
    p.call(&["sync"]).expect(0).mentions(&["d_20261399000000_full.csv", "nearly fits", "1 row rejected"]);
    p.db.query(&format!("create view totals as select sum(v) from {}", p.db.table("root_north.d").quoted));
    p.load(&name(2, "full"), "x__client_id,cp__id,v\nnorth,3,30\n");
    assert_eq!(
        (p.db.number("select * from totals"), rows(&p, "root_south.d").len(), p.rejects().len()),
        (30, 0, 0)
    );
    p.call(&["verify", "--deep"]).expect(0);
    p.config["limits"] = json!({"clients": 1});
    p.put(&name(3, "inc"), "x__client_id,cp__id,v\na,1,1\nb,1,1\n");
    p.failing_sync().mentions(&["limits.clients"]);
}

fn a_replay_that_lacks_a_file_changes_nothing(p: Pipeline) {
    let p = dataset(p);
    p.put(&name(1, "full"), "cp__id,v\n1,10\n");
    p.load(&name(3, "inc"), "cp__id,v\n2,30\n");
    p.remove(&name(1, "full"));
    p.put(&name(2, "inc"), "cp__id,v\n1,20\n");
    p.put(&name(4, "inc"), "cp__id,v\n3,40\n");
    p.failing_sync().mentions(&[&name(2, "inc"), &name(1, "full"), "gone"]);
    assert_eq!(rows(&p, "root.d"), [["1", "10"], ["2", "30"]]);
    p.call(&["status", "--state", "held"]).expect(0).mentions(&["2 held"]);
    p.call(&["skip", "--file", &name(2, "inc")]).expect(0);
    p.sync();
    assert_eq!(rows(&p, "root.d").len(), 3);
}

fn more_files_than_an_event_holds_apply_in_order(p: Pipeline) {
    let p = dataset(p);
    p.put(&name(0, "full"), "not \"read");
    (1..=300).for_each(|part| p.put(&name(1, &format!("full_part{part}")), format!("cp__id,v\n1,{part}\n")));
    let report = p.sync();
    assert_eq!((&report["files_loaded"], &report["files_superseded"]), (&json!(300), &json!(1)));
    assert_eq!(rows(&p, "root.d"), [["1", "300"]]);
}

fn a_part_that_is_deleted_still_holds_the_others_back(p: Pipeline) {
    let p = dataset(p);
    p.load(&name(1, "full"), "cp__id,v\n1,10\n");
    p.put(&name(2, "full_part1"), "cp__id,v\n2,20\n");
    p.put(&name(2, "full_part2"), b"\xff");
    p.failing_sync();
    p.remove(&name(2, "full_part2"));
    for _ in 0..2 {
        p.failing_sync().mentions(&["_part2.csv is missing"]);
    }
    assert_eq!(rows(&p, "root.d"), [["1", "10"]]);
    p.call(&["skip", "--file", &name(2, "full_part2")]).expect(0);
    p.sync();
    assert_eq!(rows(&p, "root.d"), [["2", "20"]]);
}

fn a_dropped_table_does_not_come_back_in_part(p: Pipeline) {
    let p = dataset(p);
    p.load(&name(1, "full"), "cp__id,v\n1,10\n");
    p.remove(&name(1, "full"));
    p.sync();
    p.call(&["verify", "--deep"]).expect(0).mentions(&["1 file not checked"]);
    p.db.query(&format!("drop table {}", p.db.table("root.d").quoted));
    p.put(&name(2, "inc"), "cp__id,v\n2,20\n");
    p.failing_sync().mentions(&["dropped", &name(1, "full")]);
    p.load(&name(1, "full"), "cp__id,v\n1,10\n");
    assert_eq!(rows(&p, "root.d"), [["1", "10"], ["2", "20"]]);
}

fn only_a_full_changes_the_key(p: Pipeline) {
    let p = dataset(p);
    p.load(&name(1, "full"), "cp__id,v\n01/31/2026,a\n");
    p.put(&name(2, "inc"), "cp__id,v\n01/31/2026,b\nx,b\n");
    p.failing_sync().mentions(&["cp__id", "--rebuild"]);
    assert_eq!(rows(&p, "root.d"), [["2026-01-31", "a"]]);
    p.load(&name(3, "full"), "cp__id,cp__k,v\nx,1,c\nx,2,c\n");
    assert_eq!(rows(&p, "root.d"), [["x", "c"], ["x", "c"]]);
    p.call(&["verify", "--deep"]).expect(0);
}

/// Keys with their values. `None` deletes.
type Changes = Vec<(u8, Option<u32>)>;

/// By minute: whether it is a `full`, and its parts by number.
pub type History = BTreeMap<usize, (bool, BTreeMap<usize, Changes>)>;

pub fn random_changes(rng: &mut fastrand::Rng) -> Changes {
    (0..rng.usize(1..5)).map(|_| (rng.u8(..8), (rng.u8(..4) > 0).then(|| rng.u32(..1000)))).collect()
}

pub fn put_part(
    p: &Pipeline,
    folder: &str,
    history: &mut History,
    (minute, part): (usize, usize),
    changes: Changes,
) {
    let (is_full, parts) = history.entry(minute).or_insert((minute % 5 == 0, BTreeMap::new()));
    let lines: String = changes
        .iter()
        .map(|(key, value)| format!("{key},{},{}\n", value.unwrap_or(0), value.is_none()))
        .collect();
    p.put(
        &(folder.to_owned()
            + &name(minute, &format!("{}_part{part}", if *is_full { "full" } else { "inc" }))),
        format!("cp__id,v,x__delete\n{lines}"),
    );
    parts.insert(part, changes);
}

pub fn modelled(history: &History) -> Rows {
    let mut table = BTreeMap::new();
    for (is_full, parts) in history.values() {
        table.retain(|_, _| !is_full);
        for (key, value) in parts.values().flatten() {
            match value {
                Some(value) => table.insert(key, value),
                None if *is_full => None,
                None => table.remove(key),
            };
        }
    }
    table.into_iter().map(|(key, value)| vec![key.to_string(), value.to_string()]).collect()
}

/// Uploads, rewrites, deletions, late parts and crashes, for a dataset and for a plain table.
fn any_history_ends_as_the_model_says(mut p: Pipeline) {
    p.config["deleted_files"] = json!("remove");
    p.config["rules"] = json!([{"mapping": "datasets", "settle": "0s"}, {"folder": "plain"}]);
    let (mut rng, mut history, mut plain) = (seeded(), History::new(), BTreeMap::new());
    for round in 0..setting("TEST_ROUNDS", 8) as usize {
        for _ in 0..10 {
            let file = format!("plain/{}.csv", rng.u8(..4));
            match rng.u8(..6) {
                0..=2 => put_part(
                    &p,
                    "",
                    &mut history,
                    (rng.usize(round..2 * round + 4), rng.usize(1..4)),
                    random_changes(&mut rng),
                ),
                3 if plain.remove(&file).is_some() => p.remove(&file),
                3 | 4 => {
                    let values: Vec<_> = (0..rng.u8(1..4)).map(|_| rng.u16(..).to_string()).collect();
                    p.put(&file, format!("v\n{}\n", values.join("\n")));
                    plain.insert(file, values);
                }
                _ => {
                    let _killed = p.start(&["sync"]);
                    std::thread::sleep(Duration::from_millis(rng.u64(..300)));
                }
            }
        }
        let gaps = history.iter().flat_map(|(minute, (_, parts))| {
            (1..*parts.keys().last().unwrap())
                .filter(|part| !parts.contains_key(part))
                .map(|part| (*minute, part))
        });
        for gap in gaps.collect::<Vec<_>>() {
            put_part(&p, "", &mut history, gap, random_changes(&mut rng));
        }
        p.sync();
        assert_eq!(rows(&p, "root.d"), modelled(&history), "round {round}");
        let table = p.db.table("plain.plain_csv");
        assert_eq!(
            if table.exists() { table.values("v") } else { Vec::new() },
            plain.values().flatten().cloned().collect::<Vec<_>>()
        );
    }
    p.call(&["verify", "--deep"]).expect(0);
}
