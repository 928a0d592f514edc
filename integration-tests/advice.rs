//! Refusals are in a user's words, and following their remedies works.

use serde_json::json;

use crate::harness::{Pipeline, Process, blobsluice, request};

#[test]
fn the_api_says_what_a_malformed_request_should_hold() {
    let p = Pipeline::sqlite();
    let (_running, url) = p.run();
    for (route, body, key, remedy) in [
        ("GET pipelines/test/files?limit=many", "", "`limit`", "whole number"),
        ("GET pipelines/test/files?limit=", "", "`limit`", "whole number"),
        ("GET pipelines/test/status?limit=99999999999", "", "`limit`", "whole number"),
        ("GET pipelines/test/files?state=odd", "", "`state`", "`failed`"),
        ("GET pipelines/test/files?limit=1&limit=2", "", "`limit` is there twice", "keep one"),
        ("GET pipelines/test/status?ledger_only=yes", "", "`ledger_only`", "`true` or `false`"),
        ("POST pipelines/test/verify", r#"{"deep": "hunter2"}"#, "`deep`", "`true` or `false`"),
        ("POST pipelines/test/verify", r#"{"depe": true}"#, "`depe`", "`deep`"),
        ("POST pipelines/test/verify", "{deep: hunter2}", "line 1, column 2", "JSON object"),
        ("POST pipelines/test/verify", "{} hunter2", "not JSON", "JSON object"),
        ("POST pipelines/test/resync", r#"{"since": "hunter2"}"#, "`since`", "2026-10-01T06:00:00Z"),
        ("POST pipelines/test/resync", r#"{"since": "2026-10-01"}"#, "`since`", "2026-10-01T06:00:00Z"),
        ("POST pipelines/test/skip", r#"{"before": 5}"#, "`before`", "2026-10-01T06:00:00Z"),
        ("POST pipelines/test/skip", r#"{"file": 5}"#, "`file`", "text"),
        ("POST session", r#""hunter2""#, "the body", "JSON object"),
        ("POST session", "[]", "the body", "JSON object"),
        ("POST session", "{}", "`token` is missing", "add it"),
        ("POST drafts/browse", r#"{"draft": "a: hunter2"}"#, "`draft`", "JSON object"),
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        let headers = [("content-type", "application/json")];
        let problem = request(method, &format!("{url}/api/v1/{path}"), &headers, body).json();
        let has = |part: &str, words: &str| problem[part].as_str().is_some_and(|text| text.contains(words));
        assert!(has("cause", key) && has("remedy", remedy), "{route} {body}: {problem}");
        for word in ["hunter2", "u32", "struct", "invalid", "variant", "field", "deserialize"] {
            assert!(!problem.to_string().contains(word), "{route} {body}: {problem}");
        }
    }
}

#[test]
fn a_wrong_flag_says_what_it_takes() {
    for (words, expected) in [
        ("status p --limit many", "whole number"),
        ("status p --state odd", "`failed`, `held`"),
        ("run --drain-timeout 5", "`30s`"),
        ("run --listen 7600", "`127.0.0.1:7600`"),
        ("coordinator --nats-replicas 9", "1 to 5"),
    ] {
        Process::start(blobsluice().args(words.split(' '))).finish().expect(2).mentions(&[expected]);
    }
}

#[test]
fn import_names_the_key_of_the_seed() {
    let p = Pipeline::sqlite();
    let file = p.home().join("seed.json");
    for (key, value, expected) in [
        ("threads", json!("many"), "whole number"),
        ("threads", json!(0), "1 to 1024"),
        ("retrieveTags", json!("yes"), "`true` or `false`"),
        ("blobNamePatterns", json!(["("]), "regular expression"),
        ("containerNamePatterns", json!([5]), "list of texts"),
        ("connectionTimeOut", json!(0), "milliseconds"),
    ] {
        std::fs::write(&file, json!({"seed": {key: value}}).to_string()).unwrap();
        let outcome = Process::start(blobsluice().arg("import").arg(&file)).finish().expect(2);
        outcome.mentions(&[&format!("seed.{key}"), expected]);
    }
}

#[test]
fn a_credential_under_the_wrong_key_is_sent_to_the_right_one() {
    let mut p = Pipeline::sqlite().on_azure();
    for (auth, right) in [
        (json!({"type": "access_key", "key": "AccountName=a;AccountKey=hunter2"}), "type: connection_string"),
        (json!({"type": "sas", "token": "http://127.0.0.1/a/b?sv=1&sig=hunter2"}), "url: ..."),
        (json!({"type": "sas", "url": "sv=1&sig=hunter2"}), "token: ..."),
    ] {
        p.config["source"]["account"] = json!("devstoreaccount1");
        p.config["source"]["auth"] = auth;
        p.failing_sync().mentions(&[right]).omits(&["hunter2"]);
    }
}
