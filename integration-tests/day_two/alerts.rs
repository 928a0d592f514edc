//! `notify` and `expect`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::harness::{Mock, Pipeline, Postgres, get, wait_for};

pub const CUT: &[u8] = b"\x1f\x8b\x08";

pub struct Inbox {
    mock: Mock,
    is_down: Arc<AtomicBool>,
    taken: Arc<std::sync::Mutex<Vec<Value>>>,
}

impl Inbox {
    pub fn of(p: &mut Pipeline) -> Self {
        let (is_down, taken) = (Arc::new(AtomicBool::new(false)), Arc::<std::sync::Mutex<Vec<_>>>::default());
        let (refuses, bodies) = (is_down.clone(), taken.clone());
        let mock = Mock::start(move |asked| {
            let refuses = refuses.load(Ordering::Relaxed);
            bodies.lock().unwrap().extend((!refuses).then(|| serde_json::from_str(&asked.body).unwrap()));
            (if refuses { 503 } else { 200 }, Vec::new(), String::new())
        });
        p.config["notify"] = json!([{"url": format!("{}/hunter2", mock.url)}]);
        p.env.push(("TMPDIR".into(), p.home().display().to_string()));
        Self { mock, is_down, taken }
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.taken.lock().unwrap().clone()
    }

    pub fn events(&self) -> Vec<String> {
        self.bodies().iter().map(|body| body["event"].as_str().unwrap().to_owned()).collect()
    }
}

pub fn make_old(p: &Pipeline, name: &str) {
    let file = std::fs::File::options().write(true).open(p.files().join(name)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(3 * 86_400)).unwrap();
}

#[test]
fn many_failures_are_one_message_from_syncs_side_by_side() {
    let mut p = Pipeline::postgres();
    let inbox = Inbox::of(&mut p);
    (0..1200).for_each(|number| p.put(&format!("{number}.csv.gz"), CUT));
    for sync in [p.start(&["sync"]), p.start(&["sync"])] {
        sync.finish().expect(1);
    }
    p.failing_sync();
    assert_eq!(inbox.events(), ["failed"]);
    let body = &inbox.bodies()[0];
    assert!(body["count"] == 1200 && body["text"].as_str().unwrap().ends_with("and 1190 more"), "{body}");
    assert_eq!(p.db.table("_blobsluice.alerts").count(), 0);
}

#[test]
fn a_receiver_that_is_down_stops_nothing_and_misses_nothing() {
    let mut p = Pipeline::sqlite();
    let (down, up) = (Inbox::of(&mut p), Inbox::of(&mut p));
    p.config["notify"] = json!([
        {"url": format!("{}/hunter2", down.mock.url), "on": ["loaded", "schema_change"]},
        {"url": up.mock.url, "on": "loaded"},
    ]);
    down.is_down.store(true, Ordering::Relaxed);
    p.put("a.csv", "id\n1\n");
    p.call(&["sync"]).expect(0).mentions(&["`notify[0].url`", "503"]).omits(&["hunter2"]);
    p.call(&["status"]).expect(0).mentions(&["`notify[0].url`"]);
    down.is_down.store(false, Ordering::Relaxed);
    assert_eq!(p.load("b.csv", "id\n2\n")["alert_faults"], json!([]));
    assert_eq!(
        (down.events(), up.events()),
        (vec!["schema_change".into(), "loaded".into()], vec!["loaded".to_owned(); 2])
    );
    assert_eq!(down.bodies()[1]["files"], json!(["a.csv", "b.csv"]));
    p.call(&["status"]).expect(0).omits(&["notify"]);
}

#[test]
fn no_masked_value_is_sent() {
    let mut p = Pipeline::sqlite();
    let inbox = Inbox::of(&mut p);
    p.config["mask_key"] = json!("a key that is long enough to be one");
    p.rule(json!({"columns": {"card": {"type": "integer", "mask": "hash"}}, "on_bad_row": "fail"}));
    p.put("a.csv", "id,card\n1,4111\n2,secret-4242\n");
    p.failing_sync();
    assert_eq!(inbox.events(), ["failed"]);
    assert!(!inbox.bodies()[0].to_string().contains("4242"), "{:?}", inbox.bodies());
}

#[test]
fn a_stop_is_announced_once_even_if_the_ledger_is_what_is_down() {
    let mut server = Postgres::start(&[]);
    let mut p = Pipeline::into_database(server.new_database());
    let inbox = Inbox::of(&mut p);
    p.load("a.csv", "id\n1\n");
    server.stop();
    (0..2).for_each(|_| drop(p.failing_sync()));
    server.resume();
    (0..2).for_each(|_| drop(p.sync()));
    assert_eq!(inbox.events(), ["stopped", "recovered"]);

    p.config["source"]["path"] = json!("missing");
    (0..2).for_each(|_| drop(p.failing_sync()));
    p.config["source"]["path"] = json!("files");
    p.sync();
    assert_eq!(inbox.events()[2..], ["stopped", "recovered"]);
}

#[test]
fn a_running_pipeline_shows_who_is_late_and_what_is_down() {
    let mut p = Pipeline::postgres();
    let inbox = Inbox::of(&mut p);
    inbox.is_down.store(true, Ordering::Relaxed);
    p.config["interval"] = json!("200ms");
    p.rule(json!({"path": "{partner}/*", "table": "t", "expect": {"every": "1d", "per": "partner"}}));
    p.put("acme/a.csv", "id\n1\n");
    p.put("bolt/a.csv", "id\n2\n");
    make_old(&p, "bolt/a.csv");
    let (mut running, url) = p.run();
    let view = || get(&format!("{url}/api/v1/pipelines/test")).json();
    running.wait_until("the late partner", || view()["late"][0]["value"] == "bolt");
    running.wait_until("the receiver's fault", || view()["faults"].to_string().contains("notify[0].url"));
    assert!(
        String::from_utf8(get(&format!("{url}/metrics")).found().unwrap())
            .unwrap()
            .contains("blobsluice_late{pipeline=\"test\"} 1")
    );
    p.call(&["status"]).expect(0).mentions(&["partner bolt of rules[0] is late"]).omits(&["partner acme"]);

    inbox.is_down.store(false, Ordering::Relaxed);
    p.put("bolt/b.csv", "id\n3\n");
    wait_for("both alerts", || inbox.events().len() == 2);
    running.wait_until("good health", || view()["health"] == "ok" && view()["late"] == json!([]));
    assert_eq!(inbox.events(), ["late", "recovered"]);
}

#[test]
fn an_edit_repeats_no_alert_and_a_further_fault_is_one() {
    let mut p = Pipeline::sqlite();
    let inbox = Inbox::of(&mut p);
    p.rule(json!({"folder": "silent", "expect": {"every": "1d"}}));
    p.sync();
    p.config["rules"].as_array_mut().unwrap().insert(0, json!({}));
    p.put("cut.csv.gz", CUT);
    p.failing_sync();
    p.config["rules"][0]["exclude"] = json!("cut*");
    p.sync();
    for path in ["missing", "missing", "missing too"] {
        p.config["source"]["path"] = json!(path);
        p.failing_sync();
    }
    assert_eq!(inbox.events(), ["late", "failed", "recovered", "stopped", "stopped"]);
}
