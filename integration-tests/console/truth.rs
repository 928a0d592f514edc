//! What the pages say of repairs, files and nodes is so.

use serde_json::json;

use super::rig::{Console, signed_in};
use crate::harness::{Browser, Cluster, Pipeline, TOKEN, wait_for};

#[test]
fn a_refused_rebuild_shows_its_cause_and_the_box_that_overrides_it() {
    let p = Pipeline::postgres();
    p.put("a.csv", "id\n1\n");
    p.put("b.csv", "id\n2\n");
    let console = Console::running(&p);
    console.sees(&["Files loaded\n2"]);
    p.remove("b.csv");
    console.press("Tables");
    console.click("//summary[@id = 'table root.root_csv']");
    console.press("Resync table");
    console.click("//*[@name = 'rebuild']");
    console.press("Resync");
    console.notes("bad", "b.csv");
    console.notes("bad", "add Force");
    assert!(!console.text().contains("queued") && !console.text().contains("--force"));
    assert_eq!(p.table().count(), 2);

    console.press("Resync table");
    console.click("//*[@name = 'rebuild']");
    console.click("//*[@name = 'force']");
    console.press("Resync");
    console.notes("good", "Rebuilt from 1 file, with 1 row. 1 row dropped.");
    assert_eq!(p.table().values("id"), ["1"]);
}

#[test]
fn failed_and_held_files_are_not_ok_and_skipped_ones_are_counted_and_come_back() {
    let mut p = Pipeline::postgres();
    p.config["rules"] = json!([{"folder": "sets", "mapping": "datasets", "settle": "0s"}, {}]);
    p.put("a.csv", "id,v\n1,2\n3,4,5\n6,7\n");
    p.put("cut.csv.gz", "not gzip");
    let console = Console::running(&p);
    console.shows_health("files failed");
    console.sees(&["1 file failed", "Rows rejected\n1"]);
    console.press("Pipelines");
    console.shows_health("files failed");
    console.sees(&["1 failed", "1 row rejected"]);

    console.press("1 failed");
    console.click("//tr//button[. = 'Skip']");
    console.press("Skip");
    console.shows_health("ok");
    console.press("Verify");
    console.press("Verify");
    console.notes("warn", "No differences, but 1 file skipped");
    console.press("Overview");
    console.sees(&["Files skipped\n1"]);
    console.press("Resync");
    console.click("//*[@name = 'skipped']");
    console.press("Resync");
    console.sees(&["2 files queued", "Files failed\n1", "Files skipped\n0"]);

    p.remove("cut.csv.gz");
    p.put("sets/d_20260101000000_full.csv", "cp__id\n1\n");
    p.put("sets/d_20260102000000_inc_part1.csv", "cp__id\n2\n");
    p.put("sets/d_20260102000000_inc_part3.csv", "cp__id\n3\n");
    console.press("Sync now");
    console.shows_health("files held");
    console.notes("warn", "held back");
}

#[test]
fn a_back_fill_shows_the_files_and_bytes_left_and_then_a_time() {
    let mut p = Pipeline::postgres();
    p.load("first.csv", "id\n0\n");
    p.config["rules"] = json!([{}, {"folder": "quick"}]);
    (0..300).for_each(|n| p.put(&format!("{n}.csv"), format!("id\n{}\n", 100_000 + n)));
    p.db.query("begin");
    p.db.query("lock table root.root_csv");
    let console = Console::running(&p);
    console.sees(&["300 files and 3 kB left", "Files queued\n300"]);
    console.shows_health("loading");
    assert!(!console.text().contains("event") && !console.text().contains("never"));

    p.put("quick/a.csv", "id\n1\n");
    console.press("Sync now");
    console.awaits("/300 files and 3 kB left, (about|under)/.test(document.body.innerText)", true);
    p.db.query("commit");
    console.sees(&["Files loaded\n302", "Files queued\n0"]);
    console.shows_health("ok");
}

#[test]
fn a_cluster_names_its_coordinator_and_the_role_that_it_lacks() {
    let (mut cluster, p) = (Cluster::start(1), Pipeline::postgres().on_azure());
    p.put("a.csv", "k,v\n1,a\n1,2,3\n2,b\n");
    cluster.apply(&p);
    let browser = signed_in(&cluster.nodes[0].url, TOKEN);
    browser.press("1 row rejected");
    browser.sees(&["a.csv, line 3"]);
    browser.press("Edit");
    browser.press("3. Rules");
    browser.press("Suggest rules");
    browser.sees(&["1 file, such as a.csv"]);
    browser.press("Cancel");

    cluster.node("scanner").process.kill();
    browser.press("Nodes");
    browser.sees(&["No node is a scanner", &format!("{}\tcoordinator", cluster.nodes[0].url)]);
    browser.press("Pipelines");
    browser.press("test");
    browser.press("Sync now");
    browser.sees(&["Nothing can load now: no node is a scanner"]);
    assert!(!browser.text().contains("A scan is"));
}

#[test]
fn a_pipeline_from_a_file_says_that_it_will_come_back() {
    let p = Pipeline::sqlite();
    let (browser, (_running, url)) = (Browser::start(), p.run());
    browser.open(&format!("{url}/#/pipelines/test/edit"));
    browser.sees(&["pipeline.yaml, which replaces this edit"]);
    browser.press("Nodes");
    browser.sees(&["coordinator, scanner, decoder, loader"]);
    browser.press("Pipelines");
    browser.press("test");
    browser.press("Delete");
    browser.finds("//dialog[contains(., 'pipeline.yaml, and will run again')]");
    browser.press("Delete");
    browser.sees(&["No pipelines yet", "will run again"]);
}

#[test]
fn the_chart_and_the_last_load_outlast_a_restart() {
    let p = Pipeline::postgres();
    p.put("a.csv", "id\n1\n2\n3\n");
    let mut console = Console::running(&p);
    console.sees(&["Rows: 3", "Bytes: 9 B"]);
    let loaded_at = |console: &Console| console.api("GET", "pipelines/test", "").json()["loaded_at"].clone();
    let before = loaded_at(&console);
    wait_for("the record", || {
        p.db.table("_blobsluice.properties").select("name", "where name = 'activity'").len() == 1
    });
    console.restart(&p);
    console.reload();
    console.sees(&["Rows: 3", "Bytes: 9 B"]);
    console.finds("//dt[. = 'Last load']/../dd/time");
    assert_eq!(loaded_at(&console), before);
    p.put("b.csv", "id\n4\n");
    console.press("Sync now");
    console.sees(&["Rows: 4"]);
}
