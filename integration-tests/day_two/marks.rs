//! `deleted_files: mark`.

use serde_json::json;

use super::changes::Follower;
use crate::harness::Pipeline;
use crate::harness::files::zipped;

in_every_destination!(
    rows_are_marked_until_their_file_is_back,
    keys_that_only_an_earlier_version_had_come_back_too
);

fn marked(p: &Pipeline) -> Vec<String> {
    p.table().select("id", "where __deleted_at is not null order by id").concat()
}

fn rows_are_marked_until_their_file_is_back(mut p: Pipeline) {
    p.put("z.zip", zipped(&[("m.csv", b"id\n3\n")]));
    p.put("b.csv", "id\n2\n");
    p.load("a.csv", "id\n1\n");
    p.remove("a.csv");
    p.sync();
    let mut follower = Follower::default();
    follower.news(&p);

    p.config["deleted_files"] = json!("mark");
    p.remove("z.zip");
    assert_eq!(p.sync()["files_deleted"], 2);
    assert_eq!(
        (marked(&p), follower.news(&p)),
        (vec!["1".into(), "3".into()], vec!["a.csv=1".into(), "z.zip!/m.csv=1".into()])
    );
    assert_eq!(p.sync()["files_deleted"], 0);
    p.call(&["verify", "--deep"]).expect(0);
    p.load("a.csv", "id\n1\n");
    assert_eq!(marked(&p), ["3"]);

    p.config["deleted_files"] = json!("remove");
    p.sync();
    assert_eq!(p.table().values("id"), ["1", "2"]);
}

fn keys_that_only_an_earlier_version_had_come_back_too(mut p: Pipeline) {
    p.rule(json!({"key": "id", "deleted_files": "mark"}));
    p.load("a.csv", "id\n1\n2\n");
    p.load("a.csv", "id\n3\n");
    p.remove("a.csv");
    p.sync();
    assert_eq!(marked(&p), ["1", "2", "3"]);
    p.load("b.csv", "id\n2\n");
    assert_eq!(marked(&p), ["1", "3"]);
    p.load("a.csv", "id\n3\n");
    assert!(marked(&p).is_empty());
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn a_table_that_is_named_after_its_file_gets_the_column_when_it_is_needed() {
    let mut p = Pipeline::postgres();
    p.rule(json!({"mapping": "files"}));
    p.load("a.csv", "id\n1\n");
    p.config["deleted_files"] = json!("mark");
    p.remove("a.csv");
    p.sync();
    assert_eq!(p.db.table("root.a").select("count(__deleted_at)", ""), [["1"]]);
}
