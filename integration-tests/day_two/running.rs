//! The commands through a coordinator, and beside running loads.

use serde_json::json;

use super::alerts::{CUT, Inbox};
use super::changes::assert_changes_match;
use crate::harness::{Cluster, Pipeline, wait_for};

#[test]
fn a_cluster_announces_once_and_changes_tables_while_it_loads() {
    let mut p = Pipeline::postgres().on_azure();
    let inbox = Inbox::of(&mut p);
    let mut cluster = Cluster::new(&[]);
    cluster.set("ALLOW_NOTIFY", "127.0.0.1");
    cluster.add_all(2);
    p.config["interval"] = json!("200ms");
    p.put("cut.csv.gz", CUT);
    p.put("gone.csv", "n\n0\nN/A\n");
    cluster.apply(&p);
    wait_for("the first load and the alert", || p.table().count() == 2 && !inbox.events().is_empty());
    p.remove("gone.csv");
    cluster.call(&["check", "test"]).expect(1).mentions(&["cut.csv.gz"]).omits(&["notify"]);

    let put = |p: &Pipeline, numbers: std::ops::Range<u32>| {
        numbers.for_each(|n| p.put(&format!("{n}.csv"), format!("n\n{n}\n")))
    };
    p.rule(json!({"columns": {"n": "integer"}, "null_values": ["N/A"]}));
    cluster.apply(&p);
    std::thread::scope(|scope| {
        scope.spawn(|| put(&p, 1..40));
        cluster.call(&["retype", "test", "--table", "root_csv"]).expect(0);
    });
    let source = p.config.as_object_mut().unwrap().remove("source").unwrap();
    p.config["sources"] = json!({"one": source});
    std::thread::scope(|scope| {
        scope.spawn(|| put(&p, 40..80));
        cluster.apply(&p);
    });
    wait_for("every file under its new path", || {
        p.table().select("count(*)", "where __file like 'one/%'") == [["81"]]
    });

    cluster.call(&["pause", "test"]).expect(0);
    p.config["rules"][0]["table"] = json!("new");
    cluster.apply(&p);
    cluster.call(&["rename", "test", "--table", "root_csv", "--to", "new"]).expect(0);
    cluster.call(&["resume", "test"]).expect(0);
    p.remove("cut.csv.gz");
    wait_for("the recovery", || {
        inbox.bodies().iter().any(|body| body["event"] == "recovered" && !body["files"].is_null())
    });
    assert_eq!(p.db.table("root.new").select("count(*), sum(n)", ""), [["81", "3160"]]);
    assert_changes_match(&p);
    let tell_of_cut =
        |body: &serde_json::Value| body["event"] == "failed" && body["files"].to_string().contains("cut");
    assert_eq!(inbox.bodies().into_iter().filter(tell_of_cut).count(), 1, "{:?}", inbox.bodies());

    cluster.call(&["pause", "test"]).expect(0);
    cluster.call(&["drop", "test"]).expect(2).mentions(&["root.new"]);
    cluster.call(&["drop", "test", "--yes"]).expect(0);
    assert!(p.db.tables().is_empty());
}

#[test]
fn a_node_posts_only_to_the_hosts_that_it_allows() {
    let mut p = Pipeline::postgres().on_azure();
    let inbox = Inbox::of(&mut p);
    let cluster = Cluster::start(1);
    let draft = json!({"pipeline": p.config}).to_string();
    for route in ["drafts/check", "drafts/notify"] {
        let reply =
            cluster.nodes[0].send("POST", route, &[("content-type", "application/json")], &draft).json();
        assert!(reply.to_string().contains("--allow-notify"), "{reply}");
    }
    assert!(inbox.bodies().is_empty());
}

in_every_destination!(a_drop_beside_a_running_pipeline_leaves_it_exact);

fn a_drop_beside_a_running_pipeline_leaves_it_exact(mut p: Pipeline) {
    p.config["interval"] = json!("100ms");
    let (mut running, _) = p.run();
    for round in 0..3 {
        (0..20).for_each(|number| p.put(&format!("{round}_{number}.csv"), "id\n1\n"));
        running.wait_until("a table", || {
            p.call(&["drop", "--table", "root_csv", "--yes"]).said().contains("dropped table")
        });
    }
    running.wait_until("every file", || p.call(&["verify"]).said().contains("60 rows: 0 differences"));
    drop(running);
    p.sync();
    assert_changes_match(&p);
}
