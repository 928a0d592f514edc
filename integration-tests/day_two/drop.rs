//! `drop`.

use serde_json::json;

use super::changes::{Follower, assert_changes_match};
use crate::harness::Pipeline;
use crate::harness::files::zipped;

in_every_destination!(one_table_goes_and_the_others_stay, nothing_is_left_of_a_pipeline);

fn one_table_goes_and_the_others_stay(mut p: Pipeline) {
    p.rule(json!({"mapping": "pattern", "pattern": r"(\w)\d\.csv", "table": "$1"}));
    p.put("z.zip", zipped(&[("a1.csv", b"id\n1\n"), ("b1.csv", b"id\n2\n")]));
    p.load("a2.csv", "id\n3\n4,too,long\n");
    p.call(&["drop", "--table", "a"]).expect(2).mentions(&["root.a", "--yes"]).omits(&["root.b"]);
    p.call(&["drop", "--table", "c", "--yes"]).expect(1).mentions(&["no table c"]);
    for said in ["dropped table root.a", "gone already"] {
        p.call(&["drop", "--table", "a", "--yes"]).expect(0).mentions(&[said]);
    }
    assert_eq!((p.db.tables(), p.rejects().len()), (vec!["root.b".to_owned()], 0));
    assert_changes_match(&p);
    p.sync();
    assert_eq!([p.db.table("root.a").count(), p.db.table("root.b").count()], [2, 1]);
    p.call(&["verify", "--deep"]).expect(0);
}

fn nothing_is_left_of_a_pipeline(mut p: Pipeline) {
    p.call(&["drop", "--yes"]).expect(0).mentions(&["nothing changed"]);
    p.config["name"] = json!("other");
    p.rule(json!({"table": "theirs"}));
    p.load("a.csv", "id\n1\n2,too,long\n");
    p.config["name"] = json!("test");
    p.rule(json!({"key": "id"}));
    p.sync();
    let mut follower = Follower::default();
    follower.news(&p);
    for _ in 0..2 {
        p.call(&["drop", "--yes"]).expect(0);
    }
    assert_eq!(p.db.tables(), ["root.theirs"]);
    assert!(p.db.lake.iter().all(|lake| lake.files("root/root_csv/").is_empty()));
    for table in ["files", "tables", "rejects", "holdings", "history", "changes"] {
        assert_eq!(
            p.db.table(&format!("_blobsluice.{table}")).select("count(*)", "where pipeline = 'test'"),
            [["0"]]
        );
    }
    p.sync();
    assert_eq!(follower.news(&p), ["a.csv=1"], "sequences go on rising");
}

#[test]
fn a_table_that_someone_else_has_made_in_its_place_stays() {
    let p = Pipeline::postgres();
    p.load("a.csv", "id\n1\n");
    p.db.query("create view v as select * from root.root_csv");
    p.call(&["drop", "--yes"]).expect(1).mentions(&["view v"]);
    p.db.query("drop table root.root_csv cascade; create table root.root_csv as select 7 as id");
    p.call(&["drop", "--yes"]).expect(0).mentions(&["forgot"]);
    assert_eq!(p.table().count(), 1);
}

#[test]
fn the_next_command_deletes_what_an_interrupted_drop_left_in_a_lake() {
    let p = Pipeline::sqlite().into_local_lake();
    p.load("a.csv", "id\n1\n");
    // A name that is a link to itself stops the deletion after the ledger's commit.
    let obstacle = p.home().join("lake/root/root_csv/loop");
    std::os::unix::fs::symlink(&obstacle, &obstacle).unwrap();
    p.call(&["drop", "--table", "root_csv", "--yes"]).expect(1).mentions(&["cannot list"]);
    std::fs::remove_file(obstacle).unwrap();
    p.call(&["drop", "--table", "root_csv", "--yes"]).expect(0);
    assert!(!p.home().join("lake/root").exists());
}
