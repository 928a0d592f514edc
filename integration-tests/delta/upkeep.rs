//! Compaction, checkpoints and clean-up.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::stores::in_folder;
use crate::harness::{Pipeline, wait_for};

in_every_store!(small_files_are_compacted_and_the_log_gets_checkpoints, removed_files_go_after_the_retention);

const HOUR: Duration = Duration::from_secs(3600);

fn data_files(p: &Pipeline) -> BTreeSet<String> {
    let is_data = |path: &String| path.ends_with(".parquet") && !path.starts_with("_delta_log/");
    p.delta().files().into_iter().filter(is_data).collect()
}

fn small_files_are_compacted_and_the_log_gets_checkpoints(p: Pipeline) {
    let mut ids: Vec<_> = (10..31).map(|id| id.to_string()).collect();
    for id in &ids {
        p.load(&format!("{id}.csv"), format!("id\n{id}\n"));
    }
    assert!(p.delta().live_files().len() < 8, "{:?}", p.delta().live_files());
    let adds = p.delta().actions("add");
    assert_eq!(adds.iter().filter(|add| add["dataChange"] == true).count(), ids.len());
    assert!(p.delta().actions("remove").iter().all(|remove| remove["dataChange"] == false));

    let last: Value =
        serde_json::from_slice(&p.delta().read("_delta_log/_last_checkpoint").unwrap()).unwrap();
    let checkpoint = last["version"].as_u64().unwrap();
    assert!(p.delta().read(&format!("_delta_log/{checkpoint:020}.checkpoint.parquet")).is_some());
    // Readers and the loader now have only the checkpoint to tell them what came before.
    for version in 0..checkpoint {
        p.lake().remove(&format!("root/root_csv/_delta_log/{version:020}.json"));
    }
    p.load("11.csv", "id\n99\n");
    ids[1] = "99".to_owned();
    assert_eq!(p.table().values("id"), ids);
    p.call(&["verify", "--deep"]).expect(0);
}

fn removed_files_go_after_the_retention(mut p: Pipeline) {
    p.load("b.csv", "id\n9\n");
    p.load("a.csv", "id\n1\n");
    let before = p.delta().version();
    p.load("a.csv", "id\n2\n");
    p.sync();
    assert_eq!(p.delta().select_at(Some(before), "id", "order by id").concat(), ["1", "9"]);

    let live = p.delta().live_files();
    assert_ne!(data_files(&p), live);
    p.config["destination"]["retention"] = json!("1s");
    wait_for("a sync to delete the removed file", || {
        p.sync();
        data_files(&p) == live
    });
    assert_eq!(p.table().values("id"), ["2", "9"]);
}

fn age(path: &Path, by: Duration) {
    File::options().write(true).open(path).unwrap().set_modified(SystemTime::now() - by).unwrap();
}

#[test]
fn an_orphan_goes_once_it_is_older_than_the_retention_and_a_day() {
    let mut p = in_folder();
    p.load("a.csv", "id\n1\n");
    let (folder, live) =
        (Path::new(&p.delta().url()).to_owned(), p.delta().live_files().pop_first().unwrap());
    age(&folder.join(&live), 1000 * HOUR);
    let orphans = [23, 25, 24 * 8].map(|hours| {
        let path = folder.join(format!("_blobsluice/orphan-{hours}.parquet"));
        fs::copy(folder.join(&live), &path).unwrap();
        age(&path, hours * HOUR);
        path
    });
    p.sync();
    assert_eq!(orphans.each_ref().map(|path| path.exists()), [true, true, false]);
    p.config["destination"]["retention"] = json!("1s");
    p.sync();
    assert_eq!(orphans.each_ref().map(|path| path.exists()), [true, false, false]);
    assert_eq!(p.table().values("id"), ["1"]);
}

#[test]
fn the_retention_of_an_old_file_starts_when_it_is_removed() {
    let p = in_folder();
    p.load("a.csv", "id\n1\n");
    let before = p.delta().version();
    data_files(&p).iter().for_each(|path| age(&Path::new(&p.delta().url()).join(path), 1000 * HOUR));
    p.load("a.csv", "id\n2\n");
    p.sync();
    assert_eq!(p.delta().select_at(Some(before), "id", ""), [["1"]]);
}

#[test]
fn a_table_whose_ledger_is_in_postgres_is_compacted() {
    let p = Pipeline::postgres().into_local_lake();
    (0..8).for_each(|number| drop(p.load(&format!("{number}.csv"), "id\n1\n")));
    assert_eq!((p.delta().live_files().len(), p.table().count()), (1, 8));
}
