//! The command line.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Outcome, Pipeline, Process, Signal, blobsluice, get, request, wait_for};

fn call(words: &[&str]) -> Outcome {
    Process::start(blobsluice().args(words)).finish()
}

fn in_project(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path).display().to_string()
}

#[test]
fn from_and_to_load_the_examples_into_a_table_for_each_folder() {
    let p = Pipeline::sqlite();
    let words = ["sync", "--from", &in_project("examples/files"), "--to", &p.db.url];
    call(&words).expect(0).mentions(&["4 files loaded (12 rows)", "rows/s"]).omits(&["warning"]);
    assert_eq!(p.db.tables(), ["customers.customers_xml", "events.events_jsonl", "orders.orders_csv"]);
    assert_eq!(
        p.db.table("orders.orders_csv").rows("zip total ordered_on")[4],
        ["01067", "310", "2026-10-02"]
    );
    call(&words).expect(0).mentions(&["4 unchanged"]);
    call(&["check", &in_project("examples/shop.yaml")]).expect(0).mentions(&["shop.orders"]);
}

#[test]
fn from_takes_a_sas_url_with_a_folder() {
    let p = Pipeline::sqlite().on_azure();
    ["in/a-b/x.csv", "in/a_b/x.csv", "out/x.csv"].iter().for_each(|name| p.put(name, "k\n1\n"));
    let container = p.container.as_ref().unwrap();
    call(&[
        "sync",
        "--from",
        &format!("{}/in?{}", container.url(), container.sas("rl", 1)),
        "--to",
        &p.db.url,
    ])
    .expect(0);
    assert_eq!((p.db.tables().len(), p.db.table("in_a_b.a_b_csv").count()), (2, 1));
}

#[test]
fn check_shows_what_it_found_and_writes_nothing() {
    let mut p = Pipeline::sqlite();
    p.config["rules"] = json!([{}, {"folder": "empty"}]);
    p.put("a.csv.gz", crate::harness::gzip("Prices\nsku;price\nA\x1b[2J;1,50\nB;2;3\n"));
    let found = [
        "format: csv",
        "compression: gzip",
        "\";\"",
        "UTF-8",
        "title lines skipped: 1",
        "(decimal)",
        "1.50",
        "B;2;3",
        "empty matches no file",
    ];
    p.call(&["check"]).expect(0).mentions(&found).omits(&["\x1b"]);
    assert!(!p.home().join("warehouse.db").exists());
}

#[test]
fn check_claims_no_count_after_a_listing_failed() {
    let mut p = Pipeline::sqlite();
    p.put("a.csv", "k\n1\n");
    p.config["source"]["path"] = json!("missing");
    p.call(&["check"]).expect(1).mentions(&["not counted"]).omits(&["0 files", "matches no file"]);
    assert_eq!(p.call(&["check", "--json"]).expect(1).json()["listing_failed"], true);

    let missing = p.config.as_object_mut().unwrap().remove("source");
    p.config["sources"] = json!({"bad": missing, "good": {"type": "local", "path": "files"}});
    p.call(&["check"]).expect(1).mentions(&["1 file or more"]);
}

const FORGING_NAME: &str = "a\nerror: forged\x1b[2J.csv.gz";

/// What `run` has logged by the time that it has failed a file called [`FORGING_NAME`].
fn server_log(format: &str) -> String {
    let mut p = Pipeline::sqlite();
    p.env.push(("BLOBSLUICE_LOG_FORMAT".into(), format.into()));
    p.put(FORGING_NAME, "not gzip");
    let (running, _) = p.run();
    wait_for("the failure", || running.said().contains("forged") && running.said().contains("1 failed"));
    running.said()
}

#[test]
fn a_file_name_cannot_forge_a_line_of_the_log() {
    let p = Pipeline::sqlite();
    p.put(FORGING_NAME, "not gzip");
    for log in [p.call(&["sync"]).expect(1).stderr, server_log("text")] {
        assert!(log.contains(r"a\nerror: forged\u{1b}[2J.csv.gz"), "{log}");
        assert!(!log.contains("\nerror: forged") && !log.contains('\x1b'), "{log}");
    }
}

#[test]
fn a_servers_log_names_the_pipeline_through_its_span() {
    let text = server_log("text");
    assert!(text.contains(r#"INFO running{pipeline="test"}: 0 files loaded"#), "{text}");

    let lines: Vec<Value> =
        server_log("json").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let failure = lines.iter().find(|line| line["file"] == FORGING_NAME).unwrap();
    assert_eq!((&failure["level"], &failure["pipeline"]), (&json!("error"), &json!("test")));
    assert!(["time", "message", "remedy"].iter().all(|field| failure[field].is_string()), "{failure}");
    let summary = lines.iter().find(|line| line["message"] == "0 files loaded (0 rows), 1 failed").unwrap();
    assert_eq!((&summary["level"], &summary["pipeline"]), (&json!("info"), &json!("test")));
    assert_eq!(summary["spans"][0], json!({"name": "running", "pipeline": "test"}));
}

#[test]
fn a_mistake_reads_like_a_compilers() {
    let mut p = Pipeline::sqlite();
    p.rule(json!({"delimeter": ";"}));
    let text = std::fs::read_to_string(p.save()).unwrap();
    let line = 1 + text.lines().position(|line| line.contains("delimeter")).unwrap();
    p.call(&["sync"]).expect(2).mentions(&[
        "error: unknown key `delimeter`",
        &format!("pipeline.yaml:{line}:"),
        "help: did you mean `delimiter`?",
    ]);
    call(&["sync", "nowhere.yaml"]).expect(2).mentions(&["nowhere.yaml"]);
    p.rule(json!({}));
    p.call(&["run", "--listen", "0.0.0.0:0"]).expect(2).mentions(&["BLOBSLUICE_TOKEN"]);
}

#[test]
fn the_schema_in_the_docs_is_the_generated_one() {
    let stored = std::fs::read_to_string(in_project("docs/pipeline.schema.json")).unwrap();
    assert!(
        call(&["schema"]).expect(0).stdout == stored,
        "run `cargo run -- schema > docs/pipeline.schema.json`"
    );
    call(&["completions", "bash"]).expect(0).mentions(&["resync"]);
}

#[test]
fn run_scans_on_its_interval_and_answers_only_this_machine() {
    let mut p = Pipeline::sqlite();
    p.config["interval"] = json!("50ms");
    let (mut running, url) = p.run();
    for n in 1..=2 {
        p.put(&format!("{n}.csv"), "k\n1\n");
        wait_for("the file", || {
            get(&format!("{url}/metrics"))
                .body
                .contains(&format!("blobsluice_rows_total{{pipeline=\"test\"}} {n}"))
        });
    }
    call(&["status", "test", "--coordinator", &url]).expect(0).mentions(&["2 loaded"]);
    for header in [("host", "example.com"), ("origin", "https://example.com")] {
        assert_eq!(request("POST", &format!("{url}/api/v1/pipelines/test/pause"), &[header], "").status, 403);
    }
    running.signal(Signal::TERM);
    running.finish().expect(0);
}

#[test]
fn an_imported_seed_loads_the_blobs_that_it_names() {
    let mut p = Pipeline::sqlite().on_azure();
    ["a1.pdf", "a1.txt", "b1.pdf"].iter().for_each(|name| p.put(name, "%PDF"));
    let seed = json!({"name": "My scans", "seed": {
        "containerNamePrefix": p.container.as_ref().unwrap().name, "blobNamePrefix": "a", "blobNamePatterns": [r".*\.pdf"],
        "retrieveMetadata": "true", "timeout": 9000,
    }});
    let file = p.home().join("seed.json");
    std::fs::write(&file, seed.to_string()).unwrap();
    let imported = call(&["import", file.to_str().unwrap()]).expect(0);
    std::fs::write(&file, &imported.mentions(&["9000ms", "downloads: 5", "30000ms"]).stdout).unwrap();
    let mut sync = blobsluice();
    sync.arg("sync")
        .arg(&file)
        .env("AZURE_STORAGE_CONNECTION_STRING", crate::harness::Azurite::shared().connection_string());
    Process::start(&mut sync).finish().expect(0);
    p.db = crate::harness::Database::at(&format!("sqlite:{}/My-scans.db", p.home().display()));
    assert_eq!(
        p.db.table("root.root_blob").rows("size content_md5 __metadata"),
        [["4", "v6SxCnYySxZs/a1eAqY3MA==", "{}"]]
    );
}
