//! Nobody waits for ever on a loader or a connection that has gone silent, and nobody gives up on a busy server.

use serde_json::json;

use super::through_proxy;
use crate::conformance::fake_decoder::FakeDecoder;
use crate::conformance::files::{file, needs};
use crate::harness::{Fault, Pipeline, Signal};

#[test]
fn the_server_ends_a_frozen_load_and_frees_its_locks() {
    // The first is inside the rows, and the second between two statements.
    for statement in ["frozen row", "\x03commit"] {
        let mut p = Pipeline::mysql();
        let proxy = through_proxy(&mut p);
        p.config["destination"]["stall_timeout"] = json!("3s");
        p.load("a.csv", "k\nfirst\n");
        p.put("a.csv", "k\nfrozen row\n");
        proxy.inject(Fault::HoldRequest(statement), 1);
        let mut frozen = p.start(&["sync"]);
        frozen.wait_until("its load", || proxy.struck() == 1);
        frozen.signal(Signal::STOP);
        p.load("a.csv", "k,more\nlast,1\n");
        proxy.heal();
        frozen.signal(Signal::CONT);
        frozen.finish().expect(0);
        assert_eq!(p.table().values("k"), ["last"]);
    }
}

#[test]
fn a_silent_connection_is_given_up_and_a_slow_statement_is_not() {
    let mut p = Pipeline::mysql();
    let proxy = through_proxy(&mut p);
    p.config["destination"]["stall_timeout"] = json!("3s");
    p.load("a.csv", "k\n1\n");
    p.db.query(
        "create trigger slow before insert on root__root_csv for each row do sleep(if(new.k = 2, 9, 0))",
    );
    p.put("a.csv", "k\n2\n");
    p.call(&["sync"]).expect(0).omits(&["gave up"]);

    p.put("a.csv", "k\n3\n");
    proxy.inject(Fault::HoldRequest("\x03commit"), 1);
    let mut sync = p.start(&["sync"]);
    sync.wait_until("its commit", || proxy.struck() == 1);
    proxy.silence_connections();
    sync.finish().expect(0).mentions(&["gave up waiting"]);
    assert_eq!(p.table().values("k"), ["3"]);
}

#[test]
fn a_load_waits_for_no_open_load_of_a_neighbouring_file() {
    let p = Pipeline::mysql();
    let mut versioned = needs("k integer");
    versioned.layout.version = true;
    let (decoder, table) = FakeDecoder::with_table(&p, versioned);
    let archive = |name: &str, k| [file(name, &[k]).in_member("x").with_version("v").rejecting(&["bad"])];
    ["a.zip", "c.zip"].iter().for_each(|name| decoder.load(&table, &archive(name, "1")));
    let other = FakeDecoder::new(&p, None);
    let open = other.open(other.decode(&table, &archive("b.zip", "2")));
    ["a.zip", "c.zip"].iter().for_each(|name| decoder.load(&table, &archive(name, "3")));
    open.commit().unwrap();
    assert_eq!(p.table().values("k"), ["3", "2", "3"]);
}
