//! Several coordinators on one store.

use std::thread;

use serde_json::{Value, json};

use crate::harness::{
    Cluster, Database, Node, Pipeline, Postgres, Proxy, Reply, Signal, TOKEN, get, request, wait_for,
};

/// Two coordinators, which are the first two nodes, and one of each worker.
fn cluster_on(store: &Database) -> Cluster {
    let mut cluster = Cluster::new(&[]);
    cluster.share_store(&store.url);
    cluster.add_all(1);
    cluster
}

fn pipeline() -> Pipeline {
    let mut p = Pipeline::postgres().on_azure();
    p.config["interval"] = json!("200ms");
    p
}

#[track_caller]
fn arrives(p: &Pipeline, name: &str) {
    let before = p.table().count();
    p.put(name, "k\n1\n");
    wait_for(name, || p.table().count() > before);
}

fn with_interval(p: &Pipeline, seconds: usize) -> String {
    let mut config = p.config.clone();
    config["interval"] = json!(format!("{seconds}s"));
    config.to_string()
}

fn names(coordinator: &Node) -> Vec<Value> {
    coordinator
        .api("GET", "pipelines")
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].clone())
        .collect()
}

fn session(method: &str, coordinator: &Node, header: (&str, &str), body: &str) -> Reply {
    request(method, &format!("{}/api/v1/session", coordinator.url), &[header], body)
}

fn sign_in(coordinator: &Node) -> String {
    let token = json!({"token": TOKEN}).to_string();
    let reply = session("POST", coordinator, ("content-type", "application/json"), &token);
    reply.header("set-cookie").split_once(';').unwrap().0.to_owned()
}

#[test]
fn the_api_a_session_and_a_new_node_outlive_either_coordinator() {
    let (mut cluster, p) = (cluster_on(&Postgres::shared().new_database()), pipeline());
    cluster.apply(&p);
    let cookie = sign_in(&cluster.nodes[0]);
    let cookie = ("cookie", cookie.as_str());

    for (lost, other, signal) in [(0, 1, Signal::KILL), (1, 0, Signal::KILL), (1, 0, Signal::STOP)] {
        cluster.nodes[lost].process.signal(signal);
        assert_eq!(session("GET", &cluster.nodes[other], cookie, "").status, 200);
        (2..cluster.nodes.len()).for_each(|worker| cluster.restart(worker));
        arrives(&p, &format!("{lost} {}.csv", signal.as_raw()));
        cluster.call(&["pause", "test"]).expect(0);
        cluster.restart(lost);
        assert_eq!(cluster.nodes[lost].api("GET", "pipelines/test").json()["health"], "paused");
        cluster.call(&["resume", "test"]).expect(0);
    }

    assert_eq!(session("DELETE", &cluster.nodes[0], cookie, "").status, 204);
    wait_for("the other to refuse the session", || {
        session("GET", &cluster.nodes[1], cookie, "").status == 401
    });
    cluster.restart(0);
    assert_eq!(session("GET", &cluster.nodes[0], cookie, "").status, 401);
}

#[test]
fn a_node_that_was_given_one_coordinator_learns_of_the_other() {
    let (mut cluster, p) = (cluster_on(&Postgres::shared().new_database()), pipeline());
    cluster.set("COORDINATOR", &cluster.nodes[0].url.clone());
    cluster.add("scanner");
    let scanner = cluster.nodes.last().unwrap().url.clone();
    wait_for("a heartbeat", || cluster.nodes[1].api("GET", "nodes").body.contains(&scanner));
    cluster.nodes[0].process.kill();
    cluster.node("scanner").process.kill();
    assert_eq!(cluster.nodes[1].send("PUT", "pipelines/test", &[], &p.config.to_string()).status, 200);
    arrives(&p, "a.csv");
}

#[test]
fn of_edits_to_one_generation_only_one_is_applied() {
    let (cluster, p) = (cluster_on(&Postgres::shared().new_database()), pipeline());
    let put = |edit: usize, header: (&str, &str)| {
        cluster.nodes[edit % 2].send("PUT", "pipelines/test", &[header], &with_interval(&p, edit)).status
    };
    assert_eq!([1, 2].map(|edit| put(edit, ("if-none-match", "*"))), [200, 412]);
    let mut etag = String::new();
    for round in 1..=5 {
        etag = cluster.nodes[round % 2].api("GET", "pipelines/test/file").header("etag").to_owned();
        let (put, etag) = (&put, &etag);
        let answers = thread::scope(|scope| {
            let edits = [0, 1, 2, 3].map(|edit| 10 * round + edit);
            edits
                .map(|edit| scope.spawn(move || (put(edit, ("if-match", etag)), edit)))
                .map(|it| it.join().unwrap())
        });
        let (applied, refused): (Vec<_>, Vec<_>) =
            answers.into_iter().partition(|(status, _)| *status == 200);
        assert!(applied.len() == 1 && refused.iter().all(|(status, _)| *status == 412), "{answers:?}");
        for coordinator in cluster.coordinators() {
            assert!(
                coordinator.api("GET", "pipelines/test/file").body.contains(&format!("{}s", applied[0].1))
            );
        }
    }

    assert_eq!(cluster.nodes[0].send("DELETE", "pipelines/test", &[("if-match", &etag)], "").status, 412);
    let file = p.save();
    let apply =
        |generation: &str| cluster.call(&["apply", file.to_str().unwrap(), "--if-generation", generation]);
    apply(etag.trim_matches('"')).expect(1).mentions(&["someone else has changed"]);
    apply(&cluster.call(&["list", "--json"]).json()["pipelines"][0]["generation"].to_string()).expect(0);
}

#[test]
fn a_data_folder_is_imported_once_and_still_works_alone() {
    let (mut cluster, store, p) = (Cluster::start(1), Postgres::shared().new_database(), pipeline());
    cluster.apply(&p);
    arrives(&p, "a.csv");
    let (alone, cookie) = (cluster.env.clone(), sign_in(&cluster.nodes[0]));
    assert_eq!(session("DELETE", &cluster.nodes[0], ("cookie", &cookie), "").status, 204);
    cluster.share_store(&store.url);
    cluster.set("DATA_DIR", &cluster.data.path().display().to_string());
    cluster.restart(0);
    (1..cluster.nodes.len()).for_each(|worker| cluster.restart(worker));
    arrives(&p, "b.csv");
    assert_eq!(session("GET", &cluster.nodes[0], ("cookie", &cookie), "").status, 401);
    let stored = store.column("select content from _blobsluice_coordinators.records").concat();
    assert!(stored.contains("test") && !stored.contains(&p.db.url));

    assert_eq!(cluster.api("DELETE", "pipelines/test").status, 200);
    cluster.restart(0);
    assert!(names(&cluster.nodes[0]).is_empty());
    cluster.env = alone;
    cluster.restart(0);
    assert_eq!(names(&cluster.nodes[0]), ["test"]);
}

#[test]
fn a_store_is_refused_with_another_key_or_a_newer_format() {
    let store = Postgres::shared().new_database();
    let cluster = cluster_on(&store);
    let start = |flags: &[&str]| cluster.call(&[&["coordinator", "--listen", "127.0.0.1:0"], flags].concat());
    start(&["--store-key", &format!("{}=", "A".repeat(43))]).expect(1).mentions(&["does not decrypt"]);
    start(&["--store-key", "short"]).expect(2).mentions(&["openssl rand"]);
    start(&["--store", "sqlite:a.db"]).expect(2).mentions(&["postgres://"]);
    store.query(
        r#"update _blobsluice_coordinators.records set content = '{"format": 2}' where name = 'header'"#,
    );
    start(&[]).expect(1).mentions(&["format 2", "upgrade"]);
}

#[test]
fn without_the_store_loads_go_on_and_edits_are_refused() {
    let mut postgres = Postgres::start(&["fsync=off"]);
    let (cluster, p) = (cluster_on(&postgres.new_database()), pipeline());
    cluster.apply(&p);
    arrives(&p, "a.csv");
    assert!(cluster.coordinators().all(|it| names(it) == ["test"]));
    postgres.stop();
    let shows_fault = |coordinator: &Node| coordinator.api("GET", "pipelines/test").body.contains("--store");
    wait_for("the fault", || cluster.coordinators().all(shows_fault));
    cluster.call(&["pause", "test"]).expect(1).mentions(&["--store"]);
    arrives(&p, "b.csv");
    postgres.resume();
    wait_for("the fault to go", || !cluster.coordinators().any(shows_fault));
    cluster.call(&["pause", "test"]).expect(0);
}

#[test]
fn a_coordinator_that_is_cut_off_from_the_store_gets_no_requests_and_stores_its_sign_outs_later() {
    let (store, proxy) = (Postgres::shared().new_database(), Proxy::to(Postgres::shared().port));
    let (mut cluster, p) = (cluster_on(&store), pipeline());
    cluster.set("STORE", &proxy.reroute(&store.url));
    cluster.restart(0);
    cluster.apply(&p);
    let cookie = sign_in(&cluster.nodes[0]);
    let cookie = ("cookie", cookie.as_str());
    let readiness = || [0, 1].map(|place| get(&format!("{}/readyz", cluster.nodes[place].url)).status);
    wait_for("both to be ready", || readiness() == [200, 200]);
    proxy.silence();
    wait_for("one to be unready", || readiness() == [503, 200]);
    (0..5).for_each(|_| drop(cluster.call(&["resume", "test"]).expect(0)));
    assert_eq!(session("DELETE", &cluster.nodes[0], cookie, "").status, 503);
    proxy.heal();
    proxy.cut_connections();
    wait_for("the sign-out", || session("GET", &cluster.nodes[1], cookie, "").status == 401);
    wait_for("both to be ready", || readiness() == [200, 200]);
}
