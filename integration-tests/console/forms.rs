//! The form says what is wrong where it is wrong, and how to put it right.

use serde_json::json;

use super::rig::{Console, config_of};
use crate::harness::{Pipeline, blob_event, request, unique_name, wait_for};

#[test]
fn each_mistake_shows_at_its_own_field_on_its_own_step() {
    let p = Pipeline::postgres().on_azure();
    p.put("a.csv", "id,region\n1,north\n1,south\n");
    let source = |pointer| p.config["source"].pointer(pointer).unwrap().as_str().unwrap();
    let console = Console::empty(&p);
    console.press("New pipeline");
    console.fill("name", " test ");
    console.press("Next");
    console.marks("source.account", "This needs a value. For example: contoso");
    console.fill("source.account", &format!(" {} ", source("/account")));
    console.fill("source.container", "absent");
    console.fill("source.endpoint", source("/endpoint"));
    console.fill("source.auth.key", "d3Jvbmc=");
    console.press("Next");
    console.marks("source.auth.key", "refuses the credentials");
    console.fill("source.auth.key", source("/auth/key"));
    console.press("Next");
    console.marks("source.container", "does not exist");
    console.fill("source.container", source("/container"));
    console.click("//*[@id = 'source more']");
    console.fill("source.read_timeout", "soon");
    console.press("Next");
    console.marks("source.read_timeout", "For example: 30s");
    console.fill("source.read_timeout", "40s");
    console.press("Next");

    console.fill("destination.url", &format!("{}x", p.db.url));
    console.press("Next");
    console.marks("destination.url", "does not exist");
    console.press("Go on anyway");
    console.choose("rules[0].mapping", "pattern");
    console.fill("rules[0].pattern", "*.csv");
    console.press("Move it to Path");
    console.holds("rules[0].path", "*.csv");
    console.fill("rules[0].key", "id, region");
    console.press("6. Test and save");
    console.notes("bad", "The test failed");
    console.finds("//button[@id = 'save' and . = 'Save anyway' and not(@class)]");
    console.press("Go to Destination");
    console.marks("destination.url", "For example: postgres://");
    console.fill("destination.url", &p.db.url);
    console.test_and_save();
    console.sees(&["Files loaded\n1"]);
    assert_eq!(p.table().primary_key(), ["id", "region"]);
}

#[test]
fn a_destination_shows_where_rows_go_and_takes_any_password() {
    let p = Pipeline::postgres();
    p.put("a.csv", "id\n1\n");
    let (user, password) = (unique_name(), "p@ss#w/rd?%$");
    p.db.query(&format!("create role {user} login superuser password '{password}'"));
    let place = format!("postgres://{user}@{}", p.db.url.rsplit_once('@').unwrap().1);
    let console = Console::drafting(&p);
    console.press("2. Destination");
    console.press("Change");
    console.fill("destination.url", &place.replace('@', &format!(":{password}@")));
    console.click("//*[@id = 'destination.url password']");
    console.holds("destination.url", &place);
    console.holds("destination.url password", password);
    console.test_and_save();
    console.sees(&["Files loaded\n1", &format!("Rows go to {place}.")]);
    console.press("Edit");
    console.press("2. Destination");
    console.holds("destination.url", &place);
    let replies = [console.api("GET", "standings", "").json(), console.run("return document.body.innerHTML")];
    assert!(replies.iter().all(|it| !it.to_string().contains("p%40ss") && !it.to_string().contains("p@ss")));
}

#[test]
fn the_address_for_event_grid_is_shown_whole_and_takes_events() {
    let mut p = Pipeline::sqlite().on_azure();
    p.config["interval"] = json!("1h");
    let console = Console::drafting(&p);
    console.press("4. Updates");
    console.press("Add trigger");
    console.press("Make a key");
    console.sees(&[&format!("http://127.0.0.1:{}/events/test?key=", console.port)]);
    let address = console.run("return document.getElementById('triggers[0] address').innerText");
    console.test_and_save();
    console.shows_health("ok");

    // A new key leaves the subscription working.
    console.press("Edit");
    console.press("4. Updates");
    console.sees(&["?key=KEY"]);
    console.press("Make a new key");
    console.test_and_save();
    console.shows_health("ok");
    p.put("a.csv", "id\n1\n");
    let event = json!([blob_event(p.container.as_ref().unwrap(), "a.csv")]).to_string();
    assert_eq!(request("POST", address.as_str().unwrap(), &[], event).status, 200);
    wait_for("the announced file", || p.table().count() == 1);
}

#[test]
fn a_pasted_file_claims_only_the_secrets_that_exist_and_may_have_another_name() {
    let p = Pipeline::sqlite().on_azure();
    let console = Console::running(&p);
    let mut download = console.saved();
    download["name"] = json!("copy");
    download["interval"] = json!("7m");
    console.press("Edit");
    console.sees(&["This stands for the stored secret"]);
    console.paste(&download.to_string());
    console.press("Use its settings for test");
    console.sees(&["This stands for the stored secret"]);
    console.test_and_save();
    assert_eq!(console.saved()["interval"], "7m");

    console.press("Edit");
    console.paste(&download.to_string());
    console.press("Make a new pipeline copy");
    console.holds("name", "copy");
    console.sees(&["No secret is stored for this"]);
    console.press("Next");
    console.marks("source.auth.key", "is not set");
    console.paste(&config_of(&p).to_string());
    console.sees(&["the secret in the pasted file"]);
}
