//! What the loader refuses to write to. It says why, and writes nothing.

use serde_json::json;

use super::stores::{behind_proxy, in_azure, in_folder};
use crate::harness::{Cluster, Fault, Lake, Pipeline, run_in};

in_every_store!(a_table_of_another_writer_is_left_alone, a_lost_ledger_is_refused_until_a_rebuild);

const ADVICE: &str = "resync --rebuild --force";

#[track_caller]
fn assert_refused(p: &Pipeline, words: &[&str]) {
    let before = p.lake().files("");
    p.put("refused.csv", "id\n9\n");
    p.failing_sync().mentions(words);
    assert_eq!(p.lake().files(""), before);
}

fn a_table_of_another_writer_is_left_alone(p: Pipeline) {
    p.table().create("select 7 as id");
    assert_refused(&p, &["root.root_csv", "not made by this pipeline"]);
    // Not even force makes it ours.
    p.call(&["resync", "--rebuild", "--force"]);
    assert_refused(&p, &["not made by this pipeline"]);
    assert_eq!((p.delta().version(), p.table().select("*", "").concat()), (0, vec!["7".to_owned()]));
}

fn a_lost_ledger_is_refused_until_a_rebuild(mut p: Pipeline) {
    p.put("a.csv", "id\n1\n");
    p.load("gone.csv", "id\n2\n");
    p.remove("gone.csv");
    p.config["destination"]["ledger"] = json!("sqlite:another.db");
    assert_refused(&p, &["ledger", ADVICE]);
    assert_restored_by_the_advice(&p, &["1", "9"]);
}

#[test]
fn an_older_ledger_is_refused_until_a_rebuild() {
    let mut p = in_folder();
    p.load("a.csv", "id\n1\n");
    let backup = p.home().join("backup.db");
    p.db.query(&format!("vacuum into '{}'", backup.display()));
    p.put("a.csv", "id\n2\n");
    p.load("b.csv", "id\n3\n");

    p.config["destination"]["ledger"] = json!("sqlite:backup.db");
    assert_refused(&p, &["ledger", ADVICE]);
    // The ledger must not catch up by failing.
    assert_refused(&p, &["ledger", ADVICE]);
    assert_restored_by_the_advice(&p, &["2", "3", "9"]);
}

#[test]
fn a_table_that_is_older_than_its_ledger_fails_every_sync_until_a_rebuild() {
    for later_loads in 1..=2 {
        let p = in_folder();
        p.load("a.csv", "id\n1\n");
        let Lake::Folder(lake) = p.lake() else { unreachable!() };
        run_in(lake, "cp -r root ../backup").expect(0);
        (0..later_loads).for_each(|number| drop(p.load(&format!("{number}.csv"), "id\n2\n")));
        run_in(lake, "rm -r root").expect(0);
        run_in(lake, "mv ../backup root").expect(0);

        p.failing_sync().mentions(&["someone changed table", "resync --rebuild"]);
        assert_eq!(p.table().values("id"), ["1"]);
        p.call(&["resync", "--rebuild"]).expect(0);
        p.sync();
        assert_eq!(p.table().count(), 1 + later_loads);
    }
}

#[test]
fn check_reaches_the_store() {
    let mut p = in_azure();
    p.put("a.csv", "id\n1\n");
    p.call(&["check"]).expect(0);
    p.config["destination"]["url"] = json!("delta:az://absent/lake");
    p.call(&["check"]).expect(1).mentions(&["container"]);
}

#[track_caller]
fn assert_restored_by_the_advice(p: &Pipeline, ids: &[&str]) {
    p.call(&ADVICE.split(' ').collect::<Vec<_>>()).expect(0);
    p.sync();
    assert_eq!(p.table().values("id"), ids);
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn a_store_that_ignores_put_if_absent_is_refused() {
    let (mut p, proxy) = behind_proxy();
    let Lake::Azure(container) = p.lake() else { unreachable!() };
    // An account key would sign the header that the proxy spoils.
    p.config["destination"]["storage"]["auth"] = json!({"type": "sas", "token": container.sas("racwdl", 1)});
    proxy.inject(Fault::Spoil("if-none-match"), usize::MAX);
    assert_refused(&p, &["If-None-Match"]);
    assert!(proxy.struck() > 1);

    proxy.heal();
    p.sync();
    assert_eq!(p.table().values("id"), ["9"]);
}

#[test]
fn an_unknown_writer_feature_is_refused() {
    let p = in_folder();
    p.load("a.csv", "id\n1\n");
    p.delta().add_commit(&json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["fromTheFuture"]}}));
    assert_refused(&p, &["root.root_csv", "fromTheFuture"]);
    assert_eq!(p.table().values("id"), ["1"]);
}

#[test]
fn an_append_only_table_is_refused_until_that_is_undone() {
    let p = in_folder();
    p.load("a.csv", "id\n1\n");
    let set =
        |value| p.delta().call::<()>("set_property", json!({"name": "delta.appendOnly", "value": value}));
    set("true");
    assert_refused(&p, &["root.root_csv", "delta.appendOnly"]);
    set("false");
    p.sync();
    assert_eq!(p.table().values("id"), ["1", "9"]);
}

#[test]
fn a_cluster_needs_a_postgres_ledger() {
    let (mut p, mut cluster) = (in_azure().on_azure(), Cluster::new(&[]));
    cluster.add("coordinator");
    p.put("a.csv", "id\n1\n");
    for destination in [p.config["destination"].clone(), p.lake().destination()] {
        p.config["destination"] = destination;
        let outcome = cluster.call(&["apply", p.save().to_str().unwrap()]);
        assert_ne!(outcome.mentions(&["ledger", "PostgreSQL"]).status, Some(0));
    }
    assert_eq!(cluster.api("GET", "pipelines").json(), json!([]));
    assert_eq!(p.lake().files(""), [""; 0]);
}
