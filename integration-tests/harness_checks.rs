//! The harness's faults are real. If they were not, the tests that use them would pass for nothing.

use std::process::Command;

use crate::harness::{
    Azurite, Database, Fault, Nats, Postgres, Process, Proxy, Redis, get, listening, wait_for,
};

#[test]
fn a_lost_reply_has_committed_and_a_lost_request_has_not() {
    let direct = Postgres::shared().new_database();
    direct.query("create table t (n int)");
    let proxy = Proxy::to(Postgres::shared().port);
    for (n, fault) in [(1, Fault::LoseReply("commit")), (2, Fault::LoseRequest("commit"))] {
        let session = Database::at(&proxy.reroute(&direct.url));
        proxy.inject(fault, 1);
        session.query(&format!("begin; insert into t values ({n})"));
        assert!(session.try_query("COMMIT").is_err());
    }
    assert_eq!(direct.column("select n from t"), ["1"]);
}

#[test]
fn a_restart_of_postgres_keeps_only_what_was_committed() {
    let mut server = Postgres::start(&["fsync=off"]);
    let session = server.new_database();
    session.query("create table t as select 1 as n");
    session.query("begin; insert into t values (2)");
    server.restart();
    assert_eq!(session.column("select n from t"), ["1"]);
}

#[test]
fn azurite_takes_a_fresh_token_and_refuses_an_expired_one() {
    let container = Azurite::shared().new_container();
    container.put("a b/ü.csv", "id\n");
    let read = |hours| get(&format!("{}?{}", container.blob_url("a b/ü.csv"), container.sas("r", hours)));
    assert_eq!(read(1).body, "id\n");
    assert_eq!(read(-1).status, 403);
}

#[test]
fn redis_and_nats_come_back_on_their_ports() {
    let (mut redis, mut nats) = (Redis::start(), Nats::start(&[]));
    redis.call(&["set", "key", "value"]);
    redis.restart();
    nats.wipe();
    assert_eq!(redis.call(&["dbsize"]), "0");
    assert_eq!(get(&format!("http://127.0.0.1:{}/jsz", nats.monitor_port)).json()["streams"], 0);
}

#[test]
fn no_server_outlives_a_killed_test_binary() {
    const VICTIM: &str = "TEST_KILL_ME";
    if std::env::var_os(VICTIM).is_some() {
        println!("<{}>", Postgres::shared().port);
        loop {
            std::thread::park();
        }
    }
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim.args(["no_server_outlives_a_killed_test_binary", "--nocapture"]).env(VICTIM, "1");
    let mut victim = Process::start(&mut victim);
    wait_for("the victim's server", || victim.said().contains('>'));
    let port = victim.said().split(['<', '>']).nth(1).unwrap().parse().unwrap();
    assert!(listening(port));
    victim.kill();
    wait_for("the server to end", || !listening(port));
}
