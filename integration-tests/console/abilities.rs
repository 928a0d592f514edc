//! Lakes, MySQL, PGP, alerts, expected arrivals and changes to tables, all without YAML.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::rig::{Console, config_of};
use crate::harness::{Azurite, Gpg, Lake, Mock, Pipeline, wait_for};

#[test]
fn the_form_sets_up_a_lake_in_azure_for_files_under_pgp() {
    let (gpg, container) = (Gpg::new("future-default"), Azurite::shared().new_container());
    let storage = container.source();
    let mut p = Pipeline::postgres();
    p.put("a.csv.pgp", gpg.encrypt("", "id\n1\n"));
    fs::write(p.home().join("key"), gpg.secret_key()).unwrap();
    let console = Console::drafting(&p);
    console.click("//*[@id = 'source.pgp']");
    console.fill("source.pgp.private_key file", p.home().join("key").to_str().unwrap());
    console.finds("//*[@placeholder = 'A file is attached']");
    console.fill("source.pgp.passphrase", Gpg::PASSPHRASE);
    console.press("Next");

    p = p.into_lake(Lake::Azure(container));
    console.choose("destination kind", "azure");
    console.fill("destination.url", &format!("delta:{}", p.lake().url()));
    console.fill("destination.ledger", &p.db.url);
    for (key, pointer) in [("account", "/account"), ("endpoint", "/endpoint"), ("auth.key", "/auth/key")] {
        console
            .fill(&format!("destination.storage.{key}"), storage.pointer(pointer).unwrap().as_str().unwrap());
    }
    console.press("Next");
    console.sees(&["Suggest rules"]);
    console.test_and_save();
    console.sees(&["Files loaded\n1"]);
    wait_for("the lake's row", || p.table().count() == 1);
}

#[test]
fn the_form_sets_up_mysql_and_its_pages_count_rows_and_search_rejects() {
    let p = Pipeline::mysql();
    p.put("a.csv", "id\n1\n2\n3,Öl\n4,tea\n");
    let console = Console::empty(&p);
    let mut config = config_of(&p);
    config["destination"] = json!({});
    console.go("new");
    console.paste(&config.to_string());
    console.holds("name", "test");
    console.press("Next");
    console.choose("destination kind", "mysql");
    console.fill("destination.url", &p.db.url.replace(":hunter2", ""));
    console.fill("destination.url password", "wrong");
    console.press("Next");
    console.marks("destination.url", "denied");
    console.fill("destination.url password", "hunter2");
    console.test_and_save();
    console.sees(&["Files loaded\n1"]);
    assert_eq!(p.table().count(), 2);
    console.press("Tables");
    console.sees(&["2 rows"]);
    let found = console.api("GET", "pipelines/test/rejects?search=%C3%B6l", "").json();
    assert_eq!(
        (found["rejects"].as_array().unwrap().len(), &found["rejects"][0]["raw"]),
        (1, &json!("3,Öl"))
    );
}

#[test]
fn the_form_sets_up_alerts_and_the_first_page_shows_late_partners_and_held_deletions() {
    let mut p = Pipeline::sqlite();
    p.rule(json!({"path": "{partner}/*", "deleted_files": "remove", "max_deleted": 1}));
    ["acme/1.csv", "acme/2.csv", "acme/3.csv", "zenith/1.csv"].iter().for_each(|name| p.put(name, "id\n1\n"));
    let old = fs::File::options().write(true).open(p.files().join("zenith/1.csv")).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_secs(30 * 3600)).unwrap();
    let receiver =
        Mock::start(|asked| (if asked.path == "/hook" { 200 } else { 404 }, Vec::new(), String::new()));
    let console = Console::drafting(&p);
    console.press("3. Rules");
    console.click("//*[@id = 'rules[0].expect']");
    console.fill("rules[0].expect.every", "26h");
    console.fill("rules[0].expect.per", "partner");
    console.press("5. Alerts");
    console.press("Add receiver");
    console.fill("notify[0].url", &format!("{}/wrong", receiver.url));
    console.press("Send a test message");
    console.notes("bad", "404");
    console.fill("notify[0].url", &format!("{}/hook", receiver.url));
    console.click("//*[@id = 'notify[0].on stopped']");
    console.press("Send a test message");
    console.notes("good", "took the test message");
    let taken = || receiver.requests().iter().filter(|asked| asked.path == "/hook").count();
    assert_eq!(taken(), 1);
    console.test_and_save();
    assert_eq!(console.saved()["notify"][0]["on"], json!(["failed", "recovered", "late"]));

    console.sees(&["Files loaded\n4"]);
    console.press("Pipelines");
    console.shows_health("late");
    console.sees(&["partner zenith is late: its last file came 30 h ago"]);
    wait_for("the alert", || taken() > 1);
    ["acme/1.csv", "acme/2.csv"].iter().for_each(|name| p.remove(name));
    console.api("POST", "pipelines/test/sync", "");
    console.sees(&["2 deletions held"]);
}

#[test]
fn a_table_is_retyped_renamed_and_dropped() {
    let mut p = Pipeline::postgres();
    p.rule(json!({"columns": {"zip": "text"}}));
    p.put("a.csv", "zip\n123\n");
    let console = Console::running(&p);
    console.sees(&["Files loaded\n1"]);
    let open = |table: &str| {
        console.press("Tables");
        console.click(&format!("//summary[@id = 'table {table}']"));
    };
    open("root.root_csv");
    console.press("Retype");
    console.click("//dialog//a");
    console.press("zip");
    console.choose("type", "integer");
    console.press("Apply");
    console.notes("bad", "Retype");
    console.press("Save anyway");
    console.press("Save anyway");
    open("root.root_csv");
    console.press("Retype");
    console.press("Retype");
    console.notes("good", "zip");
    assert_eq!(p.table().types(), [["zip", "bigint"]]);

    // A refusal leaves the rules as they were, and the pipeline running.
    let before = console.saved();
    p.db.query("create table root.taken (id int)");
    console.press("Rename");
    console.fill("to", "taken");
    console.press("Rename");
    console.notes("bad", "root.taken already");
    console.shows_health("ok");
    assert_eq!(console.saved(), before);
    p.db.query("drop table root.taken");
    console.run("document.getElementById('notices').replaceChildren()");

    console.press("Rename");
    console.fill("to", "shop.places");
    console.press("Rename");
    console.sees(&["Schema shop"]);
    console.shows_health("ok");
    p.put("b.csv", "zip\n456\n");
    console.press("Sync now");
    wait_for("the next file", || p.db.table("shop.places").count() == 2);
    assert_eq!(p.db.tables(), ["shop.places"]);

    console.press("Pause");
    console.click("//summary[@id = 'table shop.places']");
    console.press("Drop");
    console.press("Cancel");
    assert_eq!(p.db.tables(), ["shop.places"]);
    console.press("Drop");
    console.press("Drop for good");
    console.sees(&["No tables"]);
    assert_eq!(p.db.tables(), [""; 0]);
}

#[test]
fn a_rename_reaches_a_rule_that_has_no_file_and_says_beforehand_when_it_cannot() {
    let mut p = Pipeline::sqlite();
    let shared = |folder| json!({"folder": folder, "format": "csv", "schema": "s", "table": "t"});
    p.config["rules"] = json!([shared("a/"), shared("b/"), {"folder": "c/", "format": "csv", "schema": "s", "mapping": "files"}]);
    ["a/1.csv", "c/x.csv"].iter().for_each(|name| p.put(name, "id\n1\n"));
    let console = Console::running(&p);
    console.sees(&["Files loaded\n2"]);
    console.press("Tables");
    console.click("//summary[@id = 'table s.t']");
    console.click("//button[@id = 'Rename s.t']");
    console.fill("to", "s.u");
    console.click("//dialog//button[. = 'Rename']");
    console.notes("good", "s.u");
    p.put("b/1.csv", "id\n2\n");
    console.press("Sync now");
    wait_for("the other rule's file", || p.db.table("s.u").count() == 2);

    console.click("//summary[@id = 'table s.x']");
    console.click("//button[@id = 'Rename s.x']");
    console.notes("warn", "will be left paused");
    console.fill("to", "s.y");
    console.click("//dialog//button[. = 'Rename']");
    console.notes("warn", "ahead of any rule that feeds several tables");
    console.shows_health("paused");
}

#[test]
fn rows_that_a_new_mask_cannot_reach_are_shown_as_a_warning() {
    let p = Pipeline::sqlite();
    ["1.csv", "2.csv"].iter().for_each(|name| p.put(name, "id,email\n1,a@b.c\n"));
    let console = Console::running(&p);
    console.sees(&["Files loaded\n2"]);
    p.remove("1.csv");
    console.press("Edit");
    console.press("6. Test and save");
    console.press("email");
    console.notes("warn", "They keep their clear values");
    console.choose("stored", "mask");
    console.press("Apply");
    console.finds("//*[not(@inert)]/section//table[@class = 'sample' and not(contains(., 'a@b.c'))]");
    console.test_and_save();
    console.shows_health("warnings");
    console.notes("warn", "1.csv: column email is now masked or dropped");
}
