//! Sources that come to be called otherwise.

use serde_json::{Value, json};

use super::changes::assert_changes_match;
use crate::harness::Pipeline;
use crate::harness::files::zipped;

in_every_destination!(a_second_source_doubles_nothing, tables_of_single_files_follow_them);

fn name_sources(p: &mut Pipeline, sources: Value) {
    p.config.as_object_mut().unwrap().remove("source");
    p.config["sources"] = sources;
}

fn local(path: &str) -> Value {
    json!({"type": "local", "path": path})
}

fn a_second_source_doubles_nothing(mut p: Pipeline) {
    p.config["rules"] = json!([{"folder": "k", "key": "id"}, {"nested": true}]);
    p.put("one/a.csv", "id\n1\n");
    p.put("k/a.csv", "id\n2\n");
    p.put("z.zip", zipped(&[("m.csv", b"id\n3\n")]));
    p.load("a.csv", "id\n4\n5,too,long\n");
    std::fs::create_dir(p.home().join("more")).unwrap();
    name_sources(&mut p, json!({"one": local("files"), "two": local("more")}));
    p.call(&["check"]).expect(0).mentions(&["would move"]);
    assert_eq!(p.sync()["files_loaded"], 0);
    assert_eq!(p.table().values("__file"), ["one/a.csv", "one/one/a.csv", "one/z.zip!/m.csv"]);
    assert_eq!(p.rejects()[0][0], "one/a.csv");

    // The source's folder moves too, so only a person can say that it is the same.
    std::fs::rename(p.files(), p.home().join("moved")).unwrap();
    name_sources(&mut p, json!({"uno": local("moved"), "two": local("more")}));
    for said in ["moved 4 files", "already"] {
        p.call(&["rename", "--source", "one", "--to", "uno"]).expect(0).mentions(&[said]);
    }
    p.sync();
    assert_eq!(p.table().values("__file"), ["uno/a.csv", "uno/one/a.csv", "uno/z.zip!/m.csv"]);
    p.call(&["verify", "--deep"]).expect(0);
    assert_changes_match(&p);
}

fn tables_of_single_files_follow_them(mut p: Pipeline) {
    p.rule(json!({"mapping": "files"}));
    p.load("a.csv", "id\n1\n");
    name_sources(&mut p, json!({"one": local("files")}));
    assert_eq!(p.sync()["files_loaded"], 0);
    p.load("a.csv", "id\n2\n");
    assert_eq!(p.db.tables(), ["root.a"]);
    assert_eq!(p.db.table("root.a").rows("id __file"), [["2", "one/a.csv"]]);
}

#[test]
fn the_step_to_several_containers_doubles_nothing() {
    let mut p = Pipeline::postgres().on_azure();
    p.load("a.csv", "id\n1\n");
    let name = p.config["source"].as_object_mut().unwrap().remove("container").unwrap();
    p.config["source"]["containers"] = json!({"prefix": name});
    assert_eq!(p.sync()["files_loaded"], 0);
    assert_eq!(p.table().values("__file"), [format!("{}/a.csv", name.as_str().unwrap())]);
}

#[test]
fn without_a_record_of_the_sources_the_files_show_where_they_are() {
    let mut p = Pipeline::sqlite();
    p.load("a.csv", "id\n1\n");
    p.db.query("delete from _blobsluice__properties where name = 'sources'");
    name_sources(&mut p, json!({"one": local("files"), "two": local("files")}));
    p.failing_sync().mentions(&["one and two", "rename --source ''"]);
    std::fs::create_dir(p.home().join("more")).unwrap();
    p.config["sources"]["two"] = local("more");
    p.sync();
    assert_eq!(p.table().values("__file"), ["one/a.csv"]);
}

#[test]
fn a_process_with_the_earlier_names_loads_no_more() {
    let mut p = Pipeline::postgres();
    p.config["interval"] = json!("100ms");
    p.put("a.csv", "id\n1\n");
    let (mut running, _) = p.run();
    running.wait_until("the first load", || p.table().count() == 1);
    name_sources(&mut p, json!({"one": local("files")}));
    p.sync();
    crate::harness::wait_for("the fault", || running.said().contains("renamed the pipeline's sources"));
    assert_eq!(p.table().values("__file"), ["one/a.csv"]);
}

#[test]
fn sources_may_swap_names_and_never_share_one() {
    let mut p = Pipeline::postgres();
    p.config["deleted_files"] = json!("remove");
    p.rule(json!({"nested": true}));
    p.put("e/a.csv", "id\n1\n");
    p.put("u/b.csv", "id\n2\n");
    name_sources(&mut p, json!({"eu": local("files/e"), "us": local("files/u")}));
    p.sync();
    name_sources(&mut p, json!({"us": local("files/e"), "eu": local("files/u")}));
    assert_eq!(p.sync()["files_loaded"], 0);
    p.call(&["rename", "--source", "eu", "--to", "us"]).expect(1).mentions(&["cannot be called `us`"]);
    p.config.as_object_mut().unwrap().remove("sources");
    p.config["source"] = local("files/e");
    for command in ["check", "sync"] {
        p.call(&[command]).expect(1).mentions(&["eu/b.csv", "keep `sources`"]);
    }
    assert_eq!(p.table().rows("id __file"), [["2", "eu/b.csv"], ["1", "us/a.csv"]]);
}

#[test]
fn a_single_source_that_gets_a_name_and_another_place_waits_for_a_person() {
    let mut p = Pipeline::sqlite();
    p.load("a.csv", "id\n1\n");
    p.put("copy/a.csv", "id\n1\n");
    name_sources(&mut p, json!({"one": local("files/copy")}));
    p.failing_sync().mentions(&["one/a.csv", "rename --source ''"]);
    p.call(&["rename", "--source", "", "--to", "one"]).expect(0);
    p.sync();
    assert_eq!(p.table().values("__file"), ["one/a.csv"]);
}
