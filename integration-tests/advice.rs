//! Refusals are in a user's words, and following their remedies works.

use serde_json::json;

use crate::harness::{Authority, Pipeline, Process, blobsluice, free_port, request};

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
        ("POST pipelines/test/skip", r#"{"file": null, "before": "x"}"#, "`before`", "2026-10-01T06:00:00Z"),
        ("POST pipelines/test/skip", r#"{"file": "a", "file": "b"}"#, "cannot be read", "only once"),
        ("POST drafts/browse", r#"{"draft": {"pipeline": {}, "edits": 5}}"#, "`draft.edits`", "text"),
        ("GET pipelines/%ff", "", "UTF-8", "UTF-8"),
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
fn a_coordinator_that_cannot_be_called_says_which_flag_to_change() {
    let p = Pipeline::sqlite();
    let (_plain, plain_url) = p.run();
    let identity = Authority::shared().issue("IP:127.0.0.1");
    let port = free_port();
    let mut command = p.command(&["run", "--listen", &format!("127.0.0.1:{port}")]);
    command.arg("--tls-cert").arg(&identity.certificate).arg("--tls-key").arg(&identity.key);
    let _secure = Process::serve(&mut command, port);
    let authority = Authority::shared().certificate.to_str().unwrap();
    let trusting = &["--tls-ca", authority][..];
    for (url, flags, status, expected) in [
        (format!("https://127.0.0.1:{port}"), &[][..], 1, "set `--tls-ca`"),
        (format!("https://localhost:{port}"), trusting, 1, "is for the name in `--coordinator`"),
        (format!("http://127.0.0.1:{port}"), &[], 1, "URL with https://"),
        (plain_url.replace("http:", "https:"), trusting, 1, "URL with http://"),
        // The word in this address must not be taken for the cause.
        (format!("http://127.0.0.1:{}/certificate", free_port()), &[], 1, "check that it is running"),
        (format!("{plain_url}/api/v1"), &[], 1, "without /api/v1"),
        (plain_url.clone(), &[], 2, "no such pipeline"),
    ] {
        let mut command = blobsluice();
        command.args(["status", "other", "--coordinator", &url]).args(flags);
        Process::start(&mut command).finish().expect(status).mentions(&[expected]);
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
