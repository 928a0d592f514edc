//! The test of a draft is green only if a load would be, and its preview shapes the tables.

use serde_json::json;

use super::rig::{Console, config_of};
use crate::harness::{Pipeline, Process, blobsluice, unique_name};

#[test]
fn a_test_fails_on_a_missing_right_another_pipelines_table_and_an_unset_key() {
    let mut p = Pipeline::postgres();
    p.load("a.csv", "id\n1\n");
    let console = Console::empty(&p);
    let fails_with = |config: &serde_json::Value, words| {
        console.go("new");
        console.paste(&config.to_string());
        console.holds("name", config["name"].as_str().unwrap());
        console.press("6. Test and save");
        console.notes("bad", "The test failed");
        console.notes("bad", words);
        console.press("1. Source");
    };
    p.config["name"] = json!("other");
    fails_with(&config_of(&p), "root.root_csv");

    p.config["name"] = json!("hooked");
    p.rule(json!({"schema": "fresh"}));
    let mut hooked = config_of(&p);
    hooked["triggers"] = json!([{"type": "event_grid", "key": "${BLOBSLUICE_VAR_UNSET}"}]);
    fails_with(&hooked, "BLOBSLUICE_VAR_UNSET is not set");
    console.go("new?step=test");
    console.press("Go to Updates");
    console.marks("triggers[0].key", "is not set");

    let (fresh, user) = (Pipeline::postgres(), unique_name());
    p.db.query(&format!("create role {user} login password 'x'"));
    p.config["name"] = json!("weak");
    p.config["destination"]["url"] =
        json!(format!("postgres://{user}:x@{}", fresh.db.url.rsplit_once('@').unwrap().1));
    fails_with(&config_of(&p), "CREATE");
}

#[test]
fn a_preview_has_the_tables_types_says_what_it_sampled_and_shows_no_deletion_as_a_row() {
    let mut p = Pipeline::postgres();
    p.config["rules"] = json!([{}, {"folder": "sets", "mapping": "datasets", "settle": "0s"}]);
    p.load("z.csv", "code\nabc\n");
    (1..=4).for_each(|n| p.put(&format!("{n}.csv"), format!("code\n{n}\n")));
    p.put("sets/d_20260102000000_inc.csv", "cp__id,v,x__delete\nkept,1,false\ngone,,true\n");
    let console = Console::drafting(&p);
    console.press("6. Test and save");
    console.sees(&["It read the start of 4 of 6 files", "kept", "1 deletion by key"]);
    console.finds("//*[@data-file]//th[button = 'code' and div = 'text']");
    assert!(!console.text().contains("gone"));
}

#[test]
fn a_german_and_an_american_price_list_get_a_rule_each() {
    let mut p = Pipeline::postgres();
    p.put("prices_de_01.csv", b"item;since;price\nM\xfcsli;05.06.2026;2,50\n");
    p.put("prices_us_01.csv", "item,since,price\nOats,06/05/2026,2.50\n");
    p.rule(json!({}));
    let console = Console::drafting(&p);
    console.press("6. Test and save");
    console.notes("warn", "Split the rule");
    console.press("Set encoding: windows-1252");
    console.holds("asked-glob", "prices_de_*.csv");
    assert!(!console.text().contains("Set it for all"));
    console.press("Split the rule");
    console.sees(&["Rule 2", "Müsli"]);
    console.press("Set date_order: mdy");
    console.notes("good", "The test passed");
    console.test_and_save();
    console.sees(&["Files loaded\n2"]);
    assert_eq!(p.table().rows("item since"), [["Müsli", "2026-06-05"], ["Oats", "2026-06-05"]]);

    // Someone has followed both warnings for the whole rule.
    console.press("Edit");
    p.rule(json!({"encoding": "windows-1252", "date_order": "mdy"}));
    console.paste(&config_of(&p).to_string());
    console.awaits("sessionStorage.length", 1);
    console.press("6. Test and save");
    console.notes("warn", "differ in their delimiter and date order");
    console.finds("//*[@class = 'report' and not(*[contains(@class, 'good')])]");
}

#[test]
fn a_heading_renames_types_masks_and_drops_and_a_warning_applies_its_fix() {
    let p = Pipeline::postgres();
    p.put(
        "a.csv",
        "Order No,zip,email,card,qty,cost\n1,123,a@b.c,41,5,$2\n2,456,d@e.f,42,N/A,$3\n3,789,g@h.i,43,6,$4\n",
    );
    let console = Console::drafting(&p);
    console.press("6. Test and save");
    let heading = |name: &str, kind: &str| {
        console.finds(&format!("//*[not(@inert)]/section//th[button = '{name}' and div = '{kind}']"))
    };
    console.press("order_no");
    console.fill("asked-name", "id");
    console.press("Apply");
    heading("id", "integer");
    console.press("zip");
    console.choose("type", "text");
    console.press("Apply");
    heading("zip", "text");
    console.press("Set null_values: [N/A]");
    heading("qty", "integer");
    console.press("Declare cost as {type: decimal, strip: \"$\"}");
    heading("cost", "decimal");
    for (name, stored) in [("email", "mask"), ("card", "drop"), ("zip", "drop")] {
        console.press(name);
        console.choose("stored", stored);
        console.press("Apply");
    }
    console.press("Bring back zip");
    heading("zip", "text");
    assert!(!console.text().contains("a@b.c"));
    console.test_and_save();
    console.sees(&["Files loaded\n1"]);
    assert_eq!(p.table().columns(), ["id", "zip", "email", "qty", "cost"]);
    assert!(p.table().values("email").iter().all(|hash| hash.len() == 64));
}

#[test]
fn suggested_rules_are_those_of_init() {
    let p = Pipeline::postgres();
    for partner in ["acme", "zenith"] {
        p.put(&format!("orders/{partner}/2026-01.csv"), "id;day;price\n1;27.06.2026;2,50\n");
    }
    p.put("customers/all.json", r#"{"data": [{"id": 1}, {"id": 2}]}"#);
    let console = Console::drafting(&p);
    console.press("3. Rules");
    console.press("Suggest rules");
    console.sees(&["2 rules for the source", "records: \"/data\""]);
    console.press("Use these rules");
    console.finds("//h2[. = 'Rule 2']");
    console.test_and_save();
    console.sees(&["Files loaded\n3"]);

    let mut init = blobsluice();
    init.args(["init", "--to", &p.db.url, "--json", "--from"]).arg(p.files());
    let text = Process::start(&mut init).finish().expect(0).json()["pipeline"].take();
    assert_eq!(console.saved()["rules"], console.keys_of(text.as_str().unwrap())["rules"]);
}
