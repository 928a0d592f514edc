//! Every page fits a phone and can be used by keyboard. With `TEST_SCREENSHOTS`, that folder gets a picture of each.

use std::path::Path;

use serde_json::json;

use super::rig::Console;
use crate::harness::{Browser, Pipeline};

/// The controls that have no name for a screen reader to say.
const NAMELESS: &str = "[...document.querySelectorAll('input, select, textarea, button, a')]
    .filter((it) => !(it.labels?.length || it.ariaLabel || it.matches('button, a') && it.textContent))
    .map((it) => it.outerHTML)";
/// What reaches past the window outside a box that scrolls, and messages that are squeezed into a column.
const MISFITS: &str = "[...document.querySelectorAll('body *:not(.scroll *, option)')].filter((it) => {
    const { right, width } = it.getBoundingClientRect();
    return right > innerWidth + 1 || (it.matches('.note') && width > 0 && width < 240);
}).map((it) => it.outerHTML.slice(0, 100))";

fn shop() -> Pipeline {
    let mut p = Pipeline::postgres().on_azure();
    p.config["triggers"] = json!([{"type": "event_grid", "key": "k"}]);
    p.config["notify"] = json!([{"url": "http://127.0.0.1:1/", "on": "stopped"}]);
    p.rule(json!({"folder": "orders", "path": "{partner}/*", "table": "orders", "schema": "shop", "columns": {"id": "integer"}}));
    p.put(
        "orders/acme/2026-06-01_a_rather_long_name_for_an_export.csv",
        "id,day,qty\n1,05/06/2026,2\n2,05/06/2026,3,4\n3,06/06/2026,N/A\n",
    );
    p.put("orders/zenith/2026-06-01.csv", "id;day;qty\n4;05.06.2026;1\n");
    p.put("orders/zenith/2026-06-02.csv.gz", "not gzip");
    p
}

#[track_caller]
fn judge(console: &Console, name: &str) {
    for (width, height) in [(390, 800), (1280, 800)] {
        console.resize(width, height);
        console.awaits(MISFITS, json!([]));
        let Some(folder) = std::env::var_os("TEST_SCREENSHOTS") else { continue };
        for theme in ["light", "dark"] {
            console.run(&format!("document.documentElement.dataset.theme = '{theme}'"));
            std::fs::write(
                Path::new(&folder).join(format!("{name}-{width}-{theme}.png")),
                console.screenshot(),
            )
            .unwrap();
        }
    }
    console.awaits(NAMELESS, json!([]));
}

#[test]
fn every_page_fits_a_phone_and_names_its_controls() {
    let p = shop();
    let console = Console::running(&p);
    console.sees(&["Files loaded\n2", "Files failed\n1", "Rows: 3"]);
    judge(&console, "overview");
    console.press("Resync");
    judge(&console, "resync");
    console.press("Cancel");
    console.press("Verify");
    console.press("Verify");
    console.sees(&["1 difference"]);
    judge(&console, "verification");
    for (name, page, words) in [
        ("pipelines", "", "1 failed"),
        ("nodes", "nodes", "decoder"),
        ("tables", "pipelines/test/tables", "3 rows"),
        ("files", "pipelines/test/files", "gzip"),
        ("rejects", "pipelines/test/rejects", "line 3"),
        ("missing", "pipelines/gone", "There is no pipeline"),
        ("source", "pipelines/test/edit", "Sign-in method"),
        ("destination", "pipelines/test/edit?step=destination", "Change"),
        ("rules", "pipelines/test/edit?step=rules", "Suggest rules"),
        ("updates", "pipelines/test/edit?step=updates", "/events/test"),
        ("alerts", "pipelines/test/edit?step=alerts", "Receiver 1"),
        ("test", "pipelines/test/edit?step=test", "The test failed"),
    ] {
        console.go(page);
        console.sees(&[words]);
        console.run("document.querySelectorAll('details').forEach((it) => (it.open = true))");
        judge(&console, name);
    }
    console.press("day");
    judge(&console, "heading");
}

/// Presses Tab until the control with this text or id has the focus.
#[track_caller]
fn tab_to(console: &Console, name: &str) {
    console.finds(&format!("//*[. = '{name}' or @id = '{name}']"));
    let has_focus =
        format!("return [document.activeElement.id, document.activeElement.textContent].includes('{name}')");
    for _ in 0..80 {
        if console.run(&has_focus) == true {
            return;
        }
        console.type_keys(&Browser::TAB.to_string());
    }
    panic!("Tab does not reach {name}");
}

#[test]
fn a_pipeline_is_made_by_keyboard_and_a_refresh_keeps_the_focus() {
    let p = Pipeline::sqlite();
    p.put("a.csv", "id\n1\n");
    let console = Console::empty(&p);
    let enter = |name| {
        tab_to(&console, name);
        console.type_keys(&Browser::ENTER.to_string());
    };
    let focuses = |id: &str| console.awaits("document.activeElement.id", id);
    enter("New pipeline");
    focuses("name");
    console.type_keys(&format!("test{0}L{0}{1}{2}", Browser::TAB, p.files().display(), Browser::ENTER));
    focuses("destination kind");
    console.type_keys(&format!("S{}{}{}", Browser::TAB, p.db.url, Browser::ENTER));
    focuses("rules[0].folder");
    enter("6. Test and save");
    enter("heading 0 a.csv 0");
    console.type_keys(&Browser::ESCAPE.to_string());
    focuses("heading 0 a.csv 0");
    enter("heading 0 a.csv 0");
    console.fill("asked-name", &format!("number{}", Browser::ENTER));
    console.finds("//*[not(@inert)]/section//th[button = 'number']");
    focuses("heading 0 a.csv 0");
    enter("Save and start");

    console.sees(&["Files loaded\n1"]);
    tab_to(&console, "test loaded");
    p.put("b.csv", "id\n2\n");
    console.api("POST", "pipelines/test/sync", "");
    console.sees(&["Files loaded\n2"]);
    focuses("test loaded");
    enter("Pause");
    console.shows_health("paused");
    focuses("pause");
}
