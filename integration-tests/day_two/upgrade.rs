//! The migration from ledger format 1. The dumps are of what commit 9e3a872 wrote, for two pipelines.

use serde_json::json;

use super::changes::assert_changes_match;
use crate::harness::{Pipeline, unique_name};

fn with_first_rules(mut p: Pipeline) -> Pipeline {
    p.config["rules"] = json!([
        {"folder": "plain", "schema": "s", "table": "plain"},
        {"folder": "keyed", "schema": "s", "table": "keyed", "key": ["id"]},
    ]);
    p
}

fn released_postgres() -> Pipeline {
    let p = with_first_rules(Pipeline::postgres());
    p.db.query(include_str!("../released/ledger-1-postgres.sql"));
    p
}

fn it_opens_whole(mut p: Pipeline) {
    let format = |p: &Pipeline| p.db.table("_blobsluice.format").select("version", "").concat();
    let rows = |p: &Pipeline| {
        ["s.plain", "s.keyed", "s.kept"].map(|table| p.db.table(table).select("*", "order by id"))
    };
    let before = rows(&p);
    p.call(&["check"]).expect(0);
    assert_eq!(
        p.call(&["status", "--json"]).expect(0).json()["file_counts"],
        json!({"loaded": 5, "failed": 1})
    );
    assert_eq!(format(&p), ["1"], "reading migrates nothing");

    p.sync();
    assert_eq!((format(&p), rows(&p), p.rejects().len()), (vec!["2".to_owned()], before, 1));
    p.load("keyed/c.csv", "id\n3\n");
    p.call(&["verify"]).expect(0);
    (p.config["name"], p.config["updated_files"]) = (json!("other"), json!("keep_every_version"));
    p.rule(json!({"folder": "kept", "schema": "s", "table": "kept"}));
    p.sync();
    assert_changes_match(&p);
    assert_eq!(
        p.db.table("_blobsluice.changes").select("t.\"rows\"", "where file = 'keyed/lost.csv'"),
        [["0"]]
    );
}

#[test]
fn a_postgres_database_of_the_first_release_opens_whole() {
    let p = released_postgres();
    p.db.query("create publication everything for all tables");
    it_opens_whole(p);
}

#[test]
fn a_sqlite_file_of_the_first_release_opens_whole() {
    let p = with_first_rules(Pipeline::sqlite());
    let database = rusqlite::Connection::open(&p.db.url["sqlite:".len()..]).unwrap();
    database.execute_batch(include_str!("../released/ledger-1-sqlite.sql")).unwrap();
    it_opens_whole(p);
}

#[test]
fn whoever_could_use_the_ledger_can_use_its_new_tables() {
    let mut p = released_postgres();
    let user = unique_name();
    p.db.query(&format!(
        "create role {user} login password 'secret'; grant usage on schema _blobsluice, s to {user}; \
         grant select, insert, update, delete on all tables in schema _blobsluice, s to {user}"
    ));
    let own_url = json!(p.db.url.replace("postgres@", &format!("{user}:secret@")));
    let owner_url = std::mem::replace(&mut p.config["destination"]["url"], own_url.clone());
    p.call(&["check"]).expect(1).mentions(&["CREATE ON SCHEMA _blobsluice"]);
    p.failing_sync().mentions(&["format 2", "the user that owns the ledger"]);
    p.config["destination"]["url"] = owner_url;
    p.sync();
    p.config["destination"]["url"] = own_url;
    assert_eq!(p.load("plain/c.csv", "id\n9\n")["rows_loaded"], 1);
}
