//! The pages while the database, the storage or blobsluice itself is down or hangs.

use std::time::{Duration, Instant};

use serde_json::json;

use super::rig::{Console, config_of};
use crate::harness::{Azurite, Fault, Mock, Pipeline, Postgres, Proxy, wait_for};

/// On Azure, through a proxy.
fn behind_proxy(p: Pipeline) -> (Pipeline, Proxy) {
    let (mut p, proxy) = (p.on_azure(), Proxy::to(Azurite::shared().port));
    p.config["source"]["endpoint"] = json!(proxy.reroute(p.config["source"]["endpoint"].as_str().unwrap()));
    (p, proxy)
}

#[test]
fn a_stopped_database_shows_its_cause_until_it_is_back() {
    let mut server = Postgres::start(&[]);
    let p = Pipeline::into_database(server.new_database());
    p.put("a.csv", "id\n1\n");
    let console = Console::running(&p);
    console.press("Pipelines");
    console.shows_health("ok");
    server.stop();
    console.shows_health("retrying");
    console.sees(&["Cannot reach the Destination", "unknown"]);
    server.resume();
    console.shows_health("ok");
    console.sees(&["1 loaded"]);
}

#[test]
fn storage_that_hangs_is_not_ok() {
    let (p, proxy) = behind_proxy(Pipeline::postgres());
    proxy.inject(Fault::HoldRequest("comp=list"), usize::MAX);
    let console = Console::running(&p);
    console.sees(&["Last scan\nunder way"]);
    proxy.heal();
    console.shows_health("ok");
    proxy.silence();
    console.shows_health("retrying");
    console.press("Sync now");
    console.notes("bad", "A scan is requested, but");
    proxy.heal();
    proxy.cut_connections();
    console.shows_health("ok");
}

#[test]
fn nine_pipelines_on_a_hung_database_hold_up_neither_a_tenth_nor_the_navigation() {
    let (p, proxy) = (Pipeline::postgres(), Proxy::to(Postgres::shared().port));
    let console = Console::empty(&p);
    let mut config = config_of(&p);
    console.apply(&config);
    config["destination"]["url"] = json!(proxy.reroute(&p.db.url));
    for number in 1..=9 {
        config["name"] = json!(format!("hung{number}"));
        console.apply(&config);
    }
    let with_health = |word| {
        format!(
            "[...document.querySelectorAll('[data-health]')].filter((it) => it.innerText === '{word}').length"
        )
    };
    console.awaits(&with_health("ok"), 10);
    proxy.silence();
    console.awaits(&with_health("retrying"), 9);
    console.shows_health("ok");

    let start = Instant::now();
    for number in 1..=4 {
        console.go(&format!("pipelines/hung{number}/tables"));
        console.finds(&format!("//h1[. = 'hung{number}']"));
    }
    console.press("Nodes");
    console.sees(&["decoder"]);
    // A request that kept its connection would hold it for 20 seconds.
    assert!(start.elapsed() < Duration::from_secs(15), "{:?}", start.elapsed());
    console.go("pipelines/hung1/files");
    console.finds("//section//*[contains(@class, 'note bad')]");
}

#[test]
fn a_page_comes_back_with_its_server_and_a_proxys_page_is_never_shown() {
    let p = Pipeline::sqlite();
    let mut console = Console::running(&p);
    console.shows_health("ok");
    console.node.kill();
    console.press("Nodes");
    console.sees(&["does not answer"]);
    console.restart(&p);
    console.sees(&["decoder"]);

    console.node.kill();
    console.go("pipelines/test/edit");
    console.sees(&["does not answer"]);
    console.restart(&p);
    console.holds("name", "test");

    console.node.kill();
    let page = "<html><h1>Bad Gateway</h1></html>";
    let _proxy =
        Mock::start_on(console.port, move |_| (502, vec![("content-type", "text/html".into())], page.into()));
    console.press("Pipelines");
    console.sees(&["with status 502"]);
    assert!(!console.text().contains("<html>"));
}

#[test]
fn a_test_of_hung_storage_ends_and_an_old_result_replaces_no_newer_one() {
    let (mut p, proxy) = behind_proxy(Pipeline::sqlite());
    p.put("slow/a.csv", "id\n1\n");
    p.put("quick/b.csv", "id\n1\n");
    p.rule(json!({"folder": "slow"}));
    let console = Console::drafting(&p);
    proxy.inject(Fault::HoldRequest("slow/a.csv"), 1);
    console.press("6. Test and save");
    wait_for("the first test to hang", || proxy.struck() == 1);
    console.press("3. Rules");
    console.fill("rules[0].folder", "quick");
    console.press("6. Test and save");
    console.sees(&["quick/b.csv"]);
    proxy.heal();
    std::thread::sleep(Duration::from_secs(2));
    assert!(console.text().contains("quick/b.csv") && !console.text().contains("slow/"));

    proxy.silence();
    console.press("Test again");
    console.notes("bad", "The test failed");
}

#[test]
fn verifying_shows_for_as_long_as_it_runs() {
    let (p, proxy) = behind_proxy(Pipeline::sqlite());
    p.put("a.csv", "id\n1\n");
    let console = Console::running(&p);
    console.sees(&["Files loaded\n1"]);
    proxy.inject(Fault::HoldRequest("a.csv"), usize::MAX);
    console.press("Verify");
    console.click("//*[@name = 'deep']");
    console.press("Verify");
    console.notes("busy", "It started");
    console.press("Nodes");
    // Other notices go after eight seconds.
    std::thread::sleep(Duration::from_secs(9));
    assert!(console.text().contains("Verifying test…"));
    proxy.heal();
    console.notes("good", "test: Everything agrees");
    console.no_longer_sees("Verifying");
}
