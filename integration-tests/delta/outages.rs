//! A load that is committed to the ledger reaches its table once, whatever befalls its publishing.

use super::stores::{PUBLISH, behind_proxy};
use crate::harness::{Fault, Pipeline, Process, Proxy};

/// A table with the row 1, and a file that is to replace it with 2 and 3.
fn about_to_replace() -> (Pipeline, Proxy) {
    let (p, proxy) = behind_proxy();
    p.load("a.csv", "id\n1\n");
    p.put("a.csv", "id\n2\n3\n");
    (p, proxy)
}

fn sync_held_at_publish(p: &Pipeline, proxy: &Proxy) -> Process {
    proxy.inject(Fault::HoldRequest(PUBLISH), 1);
    let mut sync = p.start(&["sync"]);
    sync.wait_until("the publish", || proxy.struck() == 1);
    sync
}

#[test]
fn sync_or_verify_publishes_what_a_killed_process_left() {
    for verb in ["sync", "verify"] {
        let (p, proxy) = about_to_replace();
        sync_held_at_publish(&p, &proxy).kill();
        proxy.cut_connections();
        proxy.heal();
        assert_eq!(p.table().values("id"), ["1"]);
        p.call(&[verb]).expect(0);
        assert_eq!(p.table().values("id"), ["2", "3"], "after {verb}");
    }
}

#[test]
fn a_sync_fails_while_it_cannot_publish() {
    let (p, proxy) = about_to_replace();
    let sync = sync_held_at_publish(&p, &proxy);
    proxy.cut_connections();
    proxy.inject(Fault::Refuse, usize::MAX);
    sync.finish().expect(1);
    assert_eq!(p.table().values("id"), ["1"]);
    proxy.heal();
    p.sync();
    assert_eq!(p.table().values("id"), ["2", "3"]);
}

/// The ledger already has the file as loaded, so this sync has nothing to read.
#[test]
fn a_later_sync_fails_too_while_a_load_is_unpublished() {
    let (p, proxy) = about_to_replace();
    sync_held_at_publish(&p, &proxy).kill();
    proxy.cut_connections();
    proxy.inject(Fault::LoseRequest(PUBLISH), usize::MAX);
    p.failing_sync();
    assert_eq!(p.table().values("id"), ["1"]);
}

#[test]
fn a_commit_whose_reply_is_lost_lands_once() {
    let (p, proxy) = about_to_replace();
    let before = p.delta().version();
    proxy.inject(Fault::LoseReply(PUBLISH), 1);
    p.sync();
    assert_eq!((proxy.struck(), p.delta().version()), (1, before + 1));
    assert_eq!(p.table().values("id"), ["2", "3"]);
}

#[test]
fn a_publisher_that_was_overtaken_takes_nothing_back() {
    let (p, proxy) = about_to_replace();
    let slow = sync_held_at_publish(&p, &proxy);
    p.load("a.csv", "id\n4\n");
    proxy.heal();
    slow.finish().expect(0);
    assert_eq!(p.table().values("id"), ["4"]);
    p.call(&["verify", "--deep"]).expect(0);
}

#[test]
fn a_publisher_finds_the_rows_again_after_an_optimize_moved_them() {
    let (p, proxy) = behind_proxy();
    p.load("a.csv", "id\n1\n");
    p.load("b.csv", "id\n2\n");
    p.put("a.csv", "id\n3\n");
    let sync = sync_held_at_publish(&p, &proxy);
    assert_eq!(p.delta().optimize(), 2);
    proxy.heal();
    sync.finish().expect(0);
    assert_eq!(p.table().values("id"), ["3", "2"]);
}
