//! No work is lost, and no action strikes what the user did not mean.

use serde_json::json;

use super::rig::{Console, config_of};
use crate::harness::{Pipeline, TOKEN, wait_for};

#[test]
fn a_draft_outlasts_back_an_ended_session_and_a_reload_which_takes_only_its_secrets() {
    let mut p = Pipeline::postgres().on_azure();
    p.config["mask_key"] = json!("pasted-secret");
    let key = p.config["source"]["auth"]["key"].as_str().unwrap().to_owned();
    let console = Console::drafting(&p);
    console.fill("source.auth.key", &key);
    console.press("2. Destination");
    console.press("Change");
    console.fill("destination.url", "postgres://loader:typed@secret@db/warehouse");
    console.press("3. Rules");
    console.fill("rules[0].table", "orders");
    let stored =
        console.run("return JSON.stringify([sessionStorage, localStorage, location.href])").to_string();
    assert!(
        stored.contains("orders") && !stored.contains("secret") && !stored.contains(&key[..20]),
        "{stored}"
    );

    console.back();
    console.holds("destination.url password", "typed@secret");
    console.press("Nodes");
    console.sees(&["decoder"]);
    console.back();
    console.holds("destination.url", "postgres://loader@db/warehouse");

    console.run("return fetch('api/v1/session', {method: 'DELETE'}).then(() => null)");
    console.press("3. Rules");
    console.sees(&["Your session has ended"]);
    console.fill("token", TOKEN);
    console.press("Sign in");
    console.holds("destination.url password", "typed@secret");

    console.reload();
    console.holds("destination.url", "postgres://loader@db/warehouse");
    console.holds("destination.url password", "");
    console.sees(&["Type this again", "These are your unsaved changes"]);
    console.go("new?step=rules");
    console.holds("rules[0].table", "orders");
    console.press("Discard them");
    console.press("Discard");
    console.holds("name", "");
    assert_eq!(console.run("return sessionStorage.length"), 0);
}

#[test]
fn the_later_of_two_edits_keeps_the_others_rule() {
    let p = Pipeline::sqlite();
    let console = Console::running(&p);
    console.press("Edit");
    console.press("3. Rules");
    console.press("Add rule");
    console.fill("rules[1].folder", "mine");
    console.press("4. Updates");
    console.fill("interval", "2m");
    let mut theirs = config_of(&p);
    (theirs["rules"], theirs["interval"]) = (json!([{}, {"folder": "theirs"}]), json!("3m"));
    console.apply(&theirs);

    console.press("6. Test and save");
    console.press("Save");
    console.sees(&["Someone else has changed test", "You both changed interval"]);
    assert_eq!(console.saved()["rules"], theirs["rules"]);
    console.press("Join both edits");
    console.sees(&["Rule 3"]);
    console.test_and_save();
    assert_eq!(console.saved()["rules"], json!([{}, {"folder": "theirs"}, {"folder": "mine"}]));
}

#[test]
fn adding_a_source_doubles_no_row() {
    let p = Pipeline::postgres().on_azure();
    p.put("a.csv", "id\n1\n");
    std::fs::write(p.files().join("b.csv"), "id\n2\n").unwrap();
    let console = Console::running(&p);
    console.sees(&["Files loaded\n1"]);
    console.press("Edit");
    console.press("Add source");
    console.fill("added", "disk");
    console.press("Add");
    console.choose("sources.disk", "local");
    console.fill("sources.disk.path", p.files().to_str().unwrap());
    console.test_and_save();
    console.sees(&["Files loaded\n2"]);
    wait_for("the second row", || p.table().values("id").contains(&"2".to_owned()));
    console.shows_health("ok");
    assert_eq!(p.table().rows("__file id"), [["disk/b.csv", "2"], ["main/a.csv", "1"]]);
}

#[test]
fn a_change_of_type_erases_nothing_and_an_emptied_url_moves_no_table() {
    let p = Pipeline::postgres().on_azure();
    let console = Console::running(&p);
    let before = console.saved();
    console.press("Edit");
    console.choose("source", "s3");
    console.fill("source.bucket", "other");
    console.choose("source", "azure");
    console.holds("source.container", p.config["source"]["container"].as_str().unwrap());
    console.press("2. Destination");
    console.choose("destination kind", "sqlite");
    console.notes("warn", "every file is loaded into the new place");
    console.choose("destination kind", "postgres");
    console.test_and_save();
    assert_eq!(console.saved(), before);

    console.press("Edit");
    console.press("2. Destination");
    console.press("Change");
    console.fill("destination.url", " ");
    console.press("6. Test and save");
    console.marks("destination.url", "This needs a value");
    console.reload();
    console.press("Next");
    console.marks("destination.url", "This needs a value");
}

#[test]
fn a_double_click_acts_once_and_a_dialog_ends_with_its_page() {
    let p = Pipeline::sqlite();
    let console = Console::running(&p);
    console.shows_health("ok");
    console.double_click("pause");
    assert_eq!(console.api("GET", "pipelines/test", "").json()["health"], "paused");

    console.press("Edit");
    console.double_click("next");
    console.awaits("location.hash", "#/pipelines/test/edit?step=destination");

    console.press("Pipelines");
    console.press("test");
    console.press("Delete");
    console.finds("//dialog");
    console.back();
    console.awaits("document.querySelectorAll('dialog').length", 0);
    console.shows_health("paused");

    console.press("test");
    console.api("DELETE", "pipelines/test", "");
    console.sees(&["There is no pipeline test"]);
    console.reload();
    console.sees(&["There is no pipeline test", "Nodes"]);
    console.press("Show all pipelines");
    console.sees(&["No pipelines yet"]);
}
