//! The HTTP API: who may call it, and the routes that the command line does not use.

use serde_json::{Value, json};

use crate::harness::{Pipeline, Reply, TOKEN, get, request, wait_for};

const READ_ONLY: &str = "only-looks";

fn with_tokens() -> Pipeline {
    let mut p = Pipeline::sqlite();
    p.env = [("BLOBSLUICE_TOKEN", TOKEN), ("BLOBSLUICE_READ_ONLY_TOKEN", READ_ONLY)]
        .map(|(name, token)| (name.into(), token.into()))
        .into();
    p
}

fn with_bearer(token: &str, method: &str, url: &str) -> Reply {
    request(method, url, &[("authorization", &format!("Bearer {token}"))], "")
}

#[test]
fn every_route_needs_a_token_and_the_read_only_one_cannot_act() {
    let p = with_tokens();
    let (_running, url) = p.run();
    let document = with_bearer(READ_ONLY, "GET", &format!("{url}/api/v1/openapi.json")).json();
    let paths = document["paths"].as_object().unwrap();
    let routes = paths.iter().flat_map(|(path, it)| {
        it.as_object().unwrap().iter().map(move |(method, it)| (method.to_uppercase(), path, it))
    });
    let (open, guarded): (Vec<_>, Vec<_>) =
        routes.partition(|(.., operation)| operation.get("security").is_some());
    assert_eq!(
        open.iter().map(|(method, path, _)| format!("{method} {path}")).collect::<Vec<_>>(),
        ["POST /session", "DELETE /session"]
    );
    assert!(guarded.len() > 25);
    for (method, path, _) in guarded {
        let url = format!("{url}/api/v1{}", path.replace("{name}", "test"));
        let statuses = [
            request(&method, &url, &[], ""),
            with_bearer("wrong", &method, &url),
            with_bearer(READ_ONLY, &method, &url),
        ];
        assert_eq!(
            statuses.map(|reply| reply.status),
            [401, 401, if method == "GET" { 200 } else { 403 }],
            "{method} {path}"
        );
    }
    let text = document.to_string();
    for name in text.split("#/components/schemas/").skip(1).filter_map(|rest| rest.split('"').next()) {
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
}

#[test]
fn every_refusal_has_a_cause() {
    let p = Pipeline::sqlite();
    let (_running, url) = p.run();
    for (method, path, status) in
        [("GET", "pipelines/test/files?state=odd", 400), ("POST", "drafts/check", 415), ("GET", "none", 404)]
    {
        let reply = request(method, &format!("{url}/api/v1/{path}"), &[], "");
        assert_eq!((reply.status, reply.json()["cause"].is_string()), (status, true), "{path}");
    }
}

#[test]
fn an_edit_leaves_a_files_relative_paths_where_they_were() {
    let mut p = Pipeline::sqlite();
    let folders = format!("{},{}", p.files().display(), p.home().display());
    p.env.push(("BLOBSLUICE_ALLOW_FOLDER".into(), folders));
    let (_running, url) = p.run();
    p.config["rules"] = json!([{"table": "edited"}]);
    p.put("a.csv", "k\n1\n");
    assert_eq!(
        request("PUT", &format!("{url}/api/v1/pipelines/test"), &[], p.config.to_string()).status,
        200
    );
    wait_for("the new table", || p.db.table("root.edited").count() == 1);
}

#[test]
fn a_session_works_only_from_the_console_and_until_it_is_closed() {
    let p = with_tokens();
    let (_running, url) = p.run();
    let (session, pause) = (format!("{url}/api/v1/session"), format!("{url}/api/v1/pipelines/test/pause"));
    let sign_in = |token| {
        request(
            "POST",
            &session,
            &[("content-type", "application/json")],
            json!({"token": token}).to_string(),
        )
    };
    assert_eq!(sign_in("wrong").status, 401);
    let (full, read_only) = (sign_in(TOKEN), sign_in(READ_ONLY));
    let (cookie, flags) = full.header("set-cookie").split_once(';').unwrap();
    assert!(flags.contains("HttpOnly") && flags.contains("SameSite=Strict") && !cookie.contains(TOKEN));
    assert_eq!(request("POST", &pause, &[("cookie", read_only.header("set-cookie"))], "").status, 403);
    assert_eq!(request("POST", &pause, &[("cookie", cookie), ("origin", &url)], "").status, 200);

    let bearer = format!("Bearer {TOKEN}");
    for foreign in [
        ("host", "example.com"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
    ] {
        for proof in [("cookie", cookie), ("authorization", &bearer)] {
            assert_eq!(request("POST", &pause, &[proof, foreign], "").status, 403, "{foreign:?}");
        }
        assert_eq!(request("POST", &session, &[foreign], "").status, 403);
        assert_eq!(request("GET", &url, &[foreign], "").status, 403);
    }
    assert!(
        get(&url).header("content-security-policy").starts_with("default-src 'none'; script-src 'self';")
    );
    request("DELETE", &session, &[("cookie", cookie)], "");
    assert_eq!(request("POST", &pause, &[("cookie", cookie)], "").status, 401);
}

fn files_are_searched_filtered_and_paged(p: Pipeline) {
    for name in ["a_1.csv", "aX1.csv", "b%.csv", "c.csv", "d.csv.gz"] {
        p.put(name, "k\n1\n");
    }
    let (_running, url) = p.run();
    let api = |rest: &str| get(&format!("{url}/api/v1/pipelines/test/{rest}")).json();
    wait_for("the files", || api("counts") == json!({"loaded": 4, "failed": 1}));
    let names = |page: &Value| {
        page["files"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["file"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    for (query, found) in
        [("search=A_", "a_1.csv"), ("search=%25", "b%.csv"), ("search=%27", ""), ("state=failed", "d.csv.gz")]
    {
        assert_eq!(names(&api(&format!("files?{query}"))), found);
    }
    let first = api("files?limit=2&state=loaded");
    let second = api(&format!("files?limit=2&state=loaded&after={}", first["next"].as_str().unwrap()));
    assert_eq!(
        (names(&first), names(&second), &second["next"]),
        ("aX1.csv a_1.csv".into(), "b%.csv c.csv".into(), &Value::Null)
    );
}

on_both_engines!(files_are_searched_filtered_and_paged);
