//! What new, changed and deleted files do, and where everything lies.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::stores::{in_azure, in_folder};
use crate::harness::{Database, Lake, Pipeline, Process, blobsluice, seeded};

in_every_store!(
    a_file_is_replaced_in_one_version_and_removed_with_its_rows,
    every_version_of_a_file_is_kept,
    a_deleted_table_is_loaded_again,
    a_large_file_arrives_whole,
);

fn a_file_is_replaced_in_one_version_and_removed_with_its_rows(mut p: Pipeline) {
    p.config["deleted_files"] = json!("remove");
    p.put("b ö%20.csv", "id\n3\n");
    p.load("a.csv", "id,v\n1,x\n2,x\na,bad,row\n");
    assert_eq!(p.rejects().concat().last().unwrap(), "a,bad,row");
    let first = p.delta().version();
    p.sync();
    assert_eq!(p.delta().version(), first, "a sync with nothing to do made a version");

    p.load("a.csv", "id\n4\n");
    assert_eq!(p.delta().version(), first + 1);
    assert_eq!(p.table().values("id"), ["4", "3"]);
    assert_eq!(p.rejects().len(), 0);
    p.remove("b ö%20.csv");
    p.sync();
    assert_eq!(p.table().rows("__file __line id"), [["a.csv", "2", "4"]]);
    assert_eq!(p.delta().select_at(Some(first), "id", "order by id").concat(), ["1", "2", "3"]);
    p.call(&["verify", "--deep"]).expect(0);
}

fn every_version_of_a_file_is_kept(mut p: Pipeline) {
    (p.config["updated_files"], p.config["deleted_files"]) = (json!("keep_every_version"), json!("remove"));
    p.put("b.csv", "id\n9\n");
    p.load("a.csv", "id\n1\n2\n");
    p.load("a.csv", "id\n3\n");
    p.call(&["resync"]).expect(0);
    assert_eq!(
        p.table().select("sum(id)", "group by __file, __version order by min(id)").concat(),
        ["3", "3", "9"]
    );
    p.remove("a.csv");
    p.sync();
    assert_eq!(p.table().values("id"), ["9"]);
}

fn a_deleted_table_is_loaded_again(p: Pipeline) {
    p.load("a.csv", "id\n1\n");
    p.table().drop_table();
    p.load("b.csv", "id\n2\n");
    assert_eq!(p.table().values("id"), ["1", "2"]);
    p.call(&["verify", "--deep"]).expect(0);
}

/// A cloud store takes it in several parts.
fn a_large_file_arrives_whole(p: Pipeline) {
    let mut rng = seeded();
    let mut noise = || {
        let mut bytes = [0; 3000];
        rng.fill(&mut bytes);
        BASE64_STANDARD.encode(bytes)
    };
    let values: Vec<_> = (0..4000).map(|_| noise()).collect();
    p.load("a.csv", format!("noise\n{}\n", values.join("\n")));
    let largest = p.delta().actions("add").iter().map(|add| add["size"].as_u64().unwrap()).max();
    assert!(largest > Some(8 << 20), "the largest data file has {largest:?} bytes");
    assert!(p.table().values("noise") == values, "the values have changed");
}

#[test]
fn two_flags_are_enough_and_the_ledger_lies_in_the_folder() {
    let p = in_folder();
    p.put("a.csv", "id\n1\n");
    let call = |verb| {
        let words = [verb, "--from", "files", "--to", "delta:lake"];
        Process::start(blobsluice().args(words).current_dir(p.home())).finish().expect(0)
    };
    call("sync");
    call("verify");
    call("status").mentions(&["1 loaded"]);
    assert_eq!(p.table().values("id"), ["1"]);
    let ledger = Database::at(&format!("sqlite:{}/_blobsluice/ledger.db", p.lake().url()));
    assert_eq!(ledger.table("_blobsluice.files").count(), 1);
}

#[test]
fn the_ledger_of_a_cloud_store_lies_beside_the_pipeline_file() {
    let mut p = in_azure();
    p.config["destination"] = p.lake().destination();
    p.load("a.csv", "id\n1\n");
    let ledger = Database::at(&format!("sqlite:{}/test.db", p.home().display()));
    assert_eq!(ledger.table("_blobsluice.files").count(), 1);
    // Fabric takes every folder there for a schema.
    assert_eq!(p.lake().files(""), p.lake().files("root/root_csv/"));
}

#[test]
fn check_writes_nothing() {
    let mut p = in_folder();
    p.config["destination"] = p.lake().destination();
    p.put("a.csv", "id\n1\n");
    p.call(&["check"]).expect(0).mentions(&["root.root_csv"]);
    assert_eq!(p.lake().files(""), [""; 0]);
}

#[test]
fn tables_inside_the_source_folder_are_not_read_back() {
    let p = Pipeline::sqlite();
    let folder = p.files().join("out/lake");
    fs::create_dir_all(&folder).unwrap();
    let mut p = p.into_lake(Lake::Folder(folder));
    p.config["destination"] = p.lake().destination();
    assert_not_read_back(&p);
}

#[test]
fn tables_inside_the_source_container_are_not_read_back() {
    let p = Pipeline::sqlite().on_azure();
    let lake = Lake::Azure(p.container.clone().unwrap());
    assert_not_read_back(&p.into_lake(lake));
}

/// Another program's OPTIMIZE leaves a Parquet file outside any folder that a scan skips by its name.
fn assert_not_read_back(p: &Pipeline) {
    p.load("a.csv", "id\n1\n");
    p.load("b.csv", "id\n2\n");
    assert_eq!(p.delta().optimize(), 2);
    let outcome = p.call(&["sync", "--json"]).expect(0);
    assert_eq!(outcome.omits(&["warning:"]).json()["files_loaded"], 0);
    assert_eq!(p.db.tables(), ["root.root_csv"]);
    assert_eq!(p.table().values("id"), ["1", "2"]);
}
