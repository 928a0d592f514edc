//! From an empty console to loaded tables, on `run` and on a cluster.

use std::fs;

use serde_json::{Value, json};

use super::rig::{Console, run_empty, signed_in};
use crate::harness::{
    Azurite, Cluster, NULL, Pipeline, Process, TOKEN, blobsluice, free_port, run_in, wait_for,
};

const MARKUP: &str = "<img src=x onerror=alert(1)>.csv";

#[test]
fn an_azure_pipeline_is_created_tested_monitored_and_repaired() {
    let (p, port) = (Pipeline::postgres().on_azure(), free_port());
    p.put("orders/2026/a.csv", "id;price\n1;2,50\n2;3,75;<b>extra</b>\n3;4,00\n");
    p.put(&format!("orders/2026/{MARKUP}"), "id;price\n4;1,25 €\n");
    let (source, mut running) = (&p.config["source"], run_empty(&p, port));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (key, browser) =
        (text(&source["auth"]["key"]), signed_in(&format!("http://127.0.0.1:{port}/"), TOKEN));
    browser.sees(&["No pipelines yet"]);
    assert_eq!(browser.run("return document.cookie"), "");

    browser.press("New pipeline");
    browser.press("Next");
    browser.sees(&["This needs a value"]);
    browser.fill("name", "shop");
    for field in ["account", "container", "endpoint"] {
        browser.fill(&format!("source.{field}"), &text(&source[field]));
    }
    browser.fill("source.auth.key", &key);
    browser.press("Next");
    browser.fill("destination.url", "oracle://elsewhere");
    browser.press("Next");
    browser.click("//*[@data-path = 'destination.url']/*[@role = 'alert']");
    browser.fill("destination.url", &p.db.url);
    browser.press("Next");

    browser.fill("rules[0].folder", "nothing/");
    browser.press("Add rule");
    browser.click("//*[@id = 'rules[1].folder browse']");
    browser.press("orders/");
    browser.press("2026/");
    browser.sees(&[MARKUP]);
    browser.press("Choose");
    browser.fill("rules[1].table", "orders");
    browser.fill("rules[1].schema", "shop");
    browser.click("//*[@id = 'rules[1] more']");
    browser.fill("rules[1].columns", "price");
    browser.choose("rules[1].columns type 0", "decimal");
    browser.fill("rules[1].columns strip 0", "€");
    browser.click("//*[@id = 'rules Up 1']");
    browser.press("Next");
    browser.sees(&["Updated files"]);
    browser.press("Next");
    browser.sees(&["Add receiver"]);
    browser.press("Next");
    browser.sees(&[
        "Rule 1: csv in orders/2026/",
        "shop.orders",
        "decimal",
        "2.50",
        "This rule matches no file",
    ]);
    browser.press("Save and start");

    browser.sees(&["Files loaded\n2", "Rows: 3"]);
    let orders = p.db.table("shop.orders");
    assert_eq!(orders.select("id, price", "order by id"), [["1", "2.50"], ["3", "4.00"], ["4", "1.25"]]);
    browser.press("Tables");
    browser.click("//summary[@id = 'table shop.orders']");
    browser.sees(&["Schema shop", "price", "made table shop.orders"]);
    browser.press("Files");
    browser.sees(&[MARKUP]);
    assert_eq!(browser.run("return document.querySelectorAll('main img').length"), 0);

    p.db.query("delete from shop.orders where id = 3");
    browser.press("Verify");
    browser.press("Verify");
    browser.sees(&["1 difference"]);
    browser.press("Files");
    browser.click("//tr[contains(., 'a.csv')]//button[. = 'Resync']");
    wait_for("the row to come back", || orders.select("id", "where id = 3").len() == 1);
    browser.click("//tr[contains(., 'a.csv')]//a[. = '1']");
    browser.click("//summary[contains(., 'a.csv, line 3')]");
    browser.sees(&["2;3,75;<b>extra</b>"]);

    // An edit keeps the secrets that it never shows.
    browser.press("Edit");
    browser.press("4. Updates");
    browser.fill("interval", "1s");
    assert!(
        !browser
            .run("return [...document.querySelectorAll('input')].map(it => it.value)")
            .to_string()
            .contains(&key)
    );
    browser.press("6. Test and save");
    browser.press("Save");
    p.put("orders/2026/cut.csv.gz", "not gzip");
    browser.sees(&["Files failed\n1"]);
    browser.press("1");
    browser.sees(&["cut.csv.gz", "gzip"]);
    browser.press("Download");
    let downloaded = browser.home.path().join("shop.yaml");
    wait_for("the download", || {
        fs::read_to_string(&downloaded).is_ok_and(|text| text.contains("${BLOBSLUICE_VAR_SOURCE_AUTH_KEY}"))
    });
    let stored = fs::read_to_string(p.home().join("blobsluice-data/pipelines/shop.json")).unwrap();
    assert!(!stored.contains(&key) && !stored.contains(Azurite::ACCOUNT));
    let variables = [("BLOBSLUICE_VAR_SOURCE_AUTH_KEY", &key), ("BLOBSLUICE_VAR_DESTINATION_URL", &p.db.url)];
    Process::start(blobsluice().arg("status").arg(downloaded).envs(variables))
        .finish()
        .expect(0)
        .mentions(&["2 loaded"]);

    running.kill();
    let _running = run_empty(&p, port);
    // The session has outlived the restart.
    browser.press("Sign out");
    browser.fill("token", "only-looks");
    browser.press("Sign in");
    browser.sees(&["read-only", "cut.csv.gz"]);
    assert!(!browser.text().contains("Resync"));
    assert_eq!(browser.errors(), Vec::<Value>::new());
}

#[test]
fn a_pasted_pipeline_runs_on_a_cluster_and_is_deleted_only_when_confirmed() {
    let (cluster, p) = (Cluster::start(1), Pipeline::postgres().on_azure());
    p.put("a.csv", "k\n1\n");
    let browser = signed_in(&cluster.nodes[0].url, TOKEN);
    browser.press("New pipeline");
    browser.press("Paste a pipeline file");
    browser.fill("text", "name: test\nrulez: []");
    browser.press("Fill the form");
    browser.sees(&["Line 2", "Did you mean rules?"]);
    browser.fill("text", &p.config.to_string());
    browser.press("Fill the form");
    browser.click("//*[@id = 'name' and not(//dialog)]");

    browser.click("//*[@id = 'source.ssh']");
    browser.press("Make a key");
    browser.sees(&["ssh-ed25519 AAAA"]);
    run_in(p.home(), "ssh-keygen -q -N  -t ecdsa -f user").expect(0);
    browser.fill("source.ssh.private_key file", p.home().join("user").to_str().unwrap());
    browser.click("//*[@placeholder = 'A file is attached' and not(//pre)]");
    browser.press("Show the public key");
    browser.sees(&[fs::read_to_string(p.home().join("user.pub")).unwrap().split(' ').nth(1).unwrap()]);
    browser.click("//*[@id = 'source.ssh']");

    browser.press("6. Test and save");
    browser.sees(&["both answer", "root.root_csv"]);
    browser.press("Save and start");
    browser.sees(&["Files loaded\n1"]);
    browser.press("Pause");
    browser.press("Resume");
    browser.press("Nodes");
    browser.sees(&["loader", "test: 1 shard"]);
    browser.press("Pipelines");
    browser.sees(&["1 loaded"]);
    browser.press("test");
    browser.press("Delete");
    browser.press("Cancel");
    assert_eq!(cluster.api("GET", "pipelines").json()[0]["name"], "test");
    browser.press("Delete");
    browser.press("Delete");
    browser.sees(&["No pipelines yet"]);
    assert_eq!((cluster.api("GET", "pipelines").json(), browser.errors()), (json!([]), Vec::new()));
}

#[test]
fn an_edit_keeps_a_rules_shaping_and_held_deletions_can_be_allowed() {
    let (mut p, port) = (Pipeline::sqlite(), free_port());
    p.config["source"]["path"] = json!(p.files());
    p.config["mask_key"] = json!("the key");
    p.rule(json!({
        "path": "{partner}/*", "exclude": "**/x*", "format": ["csv", "jsonl"], "flatten": 1, "table": "root_csv",
        "columns": {"id": {"from": "No", "required": true}, "email": {"mask": "hash"}}, "where": "id > 0",
        "max_rejected": "1%", "deleted_files": "remove", "max_deleted": 1,
    }));
    (1..=3).for_each(|n| p.put(&format!("acme/{n}.csv"), format!("No,email,card\n{n},a,b\n0,a,b\n")));
    let _running = run_empty(&p, port);
    let browser = signed_in(&format!("http://127.0.0.1:{port}/"), TOKEN);
    browser.press("New pipeline");
    browser.press("Paste a pipeline file");
    browser.fill("text", &p.config.to_string());
    browser.press("Fill the form");
    browser.click("//*[@id = 'name' and not(//dialog)]");
    browser.press("6. Test and save");
    browser.press("Save and start");
    browser.sees(&["Files loaded\n3"]);
    let before = p.table().rows("partner id email");

    browser.press("Edit");
    browser.press("3. Rules");
    browser.click("//*[@id = 'rules[0] more']");
    browser.fill("rules[0].columns 2", "card");
    browser.choose("rules[0].columns stored 2", "drop");
    browser.press("6. Test and save");
    browser.press("Save");
    wait_for("the drop", || p.table().values("card") == [NULL; 3]);
    assert_eq!((before.len(), p.table().rows("partner id email")), (3, before));

    (1..=2).for_each(|n| p.remove(&format!("acme/{n}.csv")));
    browser.press("Sync now");
    browser.sees(&["max_deleted"]);
    browser.press("Allow deletes");
    browser.press("Remove the rows");
    wait_for("the rows to go", || p.table().values("id") == ["3"]);
    assert_eq!(browser.errors(), Vec::<Value>::new());
}

#[test]
fn a_mysql_pipeline_is_created_verified_and_repaired() {
    let p = Pipeline::mysql();
    p.put("a.csv", "id\n1\n2\n");
    let console = Console::drafting(&p);
    console.press("2. Destination");
    console.press("Change");
    console.fill("destination.url", &p.db.url);
    console.click("//*[@id = 'destination.url password']");
    console.holds("destination kind", "mysql");
    console.test_and_save();
    console.sees(&["Files loaded\n1", &format!("Rows go to {}.", p.db.url.replace(":hunter2", ""))]);

    p.table().delete("id = 2");
    console.press("Verify");
    console.press("Verify");
    console.sees(&["1 difference"]);
    console.press("Files");
    console.click("//tr[contains(., 'a.csv')]//button[. = 'Resync']");
    wait_for("the row to come back", || p.table().count() == 2);
}
